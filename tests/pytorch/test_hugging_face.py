"""Hugging Face's models: one that is pretrained, and small ones with random weights."""

from functools import partial

import pytest
import torch
import transformers as hf
from kernalign.torch import activations, compare_models
from networks import VOCABULARY, assert_rows, assert_scores, collate, padded, sentences
from torch.utils.data import DataLoader, TensorDataset

SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}


def alone(model, rows):
    """The mean of each hidden state, and then any pooled output, of each unpadded sentence."""
    runs = []
    for row in rows:
        out = model.eval()(row[None], output_hidden_states=True)
        runs.append([x[0].mean(0) for x in out.hidden_states] + [*out.get("pooler_output", ())])
    return [torch.stack(layer) for layer in zip(*runs, strict=True)]


def test_a_pretrained_model_with_its_tokenizer():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenizer = hf.AutoModel.from_pretrained(name), hf.AutoTokenizer.from_pretrained(name)
    texts = [
        f"{who} {what}{where}."
        for who in ("A cat", "The old professor of chemistry", "Nobody")
        for what in ("sleeps", "paid for the tickets", "is reading a long novel")
        for where in ("", " at the station in the rain")
    ]
    tokenize = partial(tokenizer, padding=True, return_tensors="pt")
    result = compare_models(model, model, DataLoader(texts, 4, collate_fn=tokenize))
    assert result.rows == ("embeddings", *(f"encoder.layer.{i}" for i in range(6)), "pooler")
    assert result.names == ("all-MiniLM-L6-v2",) * 2
    expected = alone(model, map(torch.tensor, tokenizer(texts)["input_ids"]))
    assert_scores(result, expected, expected)

    kinds = set()
    activations(model, [tokenize(texts)], forward=lambda m, b: (kinds.add(type(b)), m(**b)))
    assert kinds == {hf.BatchEncoding}


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "gpt2", "llama"])
def test_padding_on_either_side_changes_nothing(kind, left):
    model, rows = hf.AutoModel.from_config(hf.AutoConfig.for_model(kind, **SMALL)), sentences(12)
    # RoBERTa pads with token 1, and counts positions from 2.
    rows = [row.clamp(min=2) for row in rows]
    found = activations(model, DataLoader(rows, 5, collate_fn=partial(collate, pad=1, left=left)))
    if kind in ("gpt2", "llama"):
        # Their last hidden state is that of the final norm, and not of the last block.
        del found[list(found)[-2]]
    expected = alone(model, rows)
    if left and "pooler" in found:
        # It reads the first position, whatever is there.
        del found["pooler"], expected[-1]
    assert_rows(found, expected)


@pytest.mark.parametrize("pack", [lambda *pair: (*pair, None), lambda i, m: {"ids": i, "mask": m}])
def test_a_mask_is_not_lost_among_keyword_arguments(pack):
    model, rows = hf.BertModel(hf.BertConfig(**SMALL)), sentences(12)
    assert_rows(activations(model, [pack(*padded(rows))]), alone(model, rows))


def test_a_decoder_is_pooled_under_its_own_mask():
    config = hf.T5Config(**SMALL, d_ff=16, num_decoder_layers=2, decoder_start_token_id=0)
    model, rows, targets = hf.T5ForConditionalGeneration(config).eval(), sentences(9), sentences(9)
    batch = collate(rows, length=12) | {"labels": padded(targets, 12, pad=-100)[0]}
    runs = [model(x[None], labels=y[None]) for x, y in zip(rows, targets, strict=True)]
    found = activations(model, [batch], layers=["encoder", "lm_head"])
    keys = "encoder_last_hidden_state", "logits"
    assert_rows(found, [torch.cat([out[key].mean(1) for out in runs]) for key in keys])


def test_a_resnet_against_a_vit_on_sorted_images():
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[2, 2])
    resnet = hf.ResNetModel(config).eval()
    vit = hf.Dinov2Model(hf.Dinov2Config(**SMALL, image_size=28)).eval()
    classes = torch.arange(40) // 5
    x = torch.randn(8, 3, 28, 28)[classes] + torch.randn(40, 3, 28, 28)
    result = compare_models(resnet, vit, DataLoader(TensorDataset(x, classes), 5))
    a = [resnet.embedder(x)]
    for block in (block for stage in resnet.encoder.stages for block in stage.layers):
        a.append(block(a[-1]))
    out = vit(x, output_hidden_states=True)
    assert_scores(result, [*a, resnet(x).pooler_output], [*out.hidden_states, out[0]])
