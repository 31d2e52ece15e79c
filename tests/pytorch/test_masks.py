"""Padding, and the ways from tokens and pixels to rows."""

from collections import namedtuple
from functools import partial

import kernalign as ka
import numpy as np
import pytest
import torch
from kernalign.torch import activations, compare_models
from networks import (
    VOCABULARY,
    Calls,
    Encoder,
    assert_rows,
    assert_scores,
    collate,
    padded,
    sentences,
)
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset

POOLED = {
    "auto": lambda each: torch.stack([x.mean(0) for x in each]),
    "mean": lambda each: torch.stack([x.mean(0) for x in each]),
    "first": lambda each: torch.stack([x[0] for x in each]),
    "last": lambda each: torch.stack([x[-1] for x in each]),
    "tokens": torch.cat,
    "flatten": partial(pad_sequence, batch_first=True),
}


@pytest.mark.parametrize("pool", POOLED)
@pytest.mark.parametrize("how", [{}, {"length": 20, "pad": 7}, {"left": True}], ids=str)
def test_every_pool_gives_what_unpadded_sentences_do(pool, how):
    model, rows = Encoder(), sorted(sentences(30), key=len)
    found = activations(model, DataLoader(rows, 7, collate_fn=partial(collate, **how)), pool=pool)
    assert list(found) == ["words", "encoder.layers.0", "encoder.layers.1"]
    assert_rows(found, list(map(POOLED[pool], model.alone(rows))))


@pytest.mark.parametrize("how", [{}, {"length": 16}, {"length": 40, "pad": 3}], ids=str)
def test_shared_padding_does_not_make_independent_tokens_alike(how):
    first = sentences(400)
    second = [torch.randint(1, VOCABULARY, row.shape) for row in first]
    a, b = (nn.Sequential(nn.Embedding(VOCABULARY, 16)) for _ in "ab")
    one, other = (DataLoader(x, 16, collate_fn=partial(collate, **how)) for x in (first, second))
    result = compare_models(a, b, one, loader_b=other)
    means = ([torch.stack([m(row).mean(0) for row in x])] for m, x in ((a, first), (b, second)))
    assert_scores(result, *means)
    assert abs(result["0", "0"]) < 0.03


Named = namedtuple("Named", "tokens label mask")
LABELS = torch.arange(20)


@pytest.mark.parametrize(
    "pack",
    [
        lambda ids, mask: DataLoader(TensorDataset(ids, mask, LABELS), 8),
        lambda ids, mask: [(ids, LABELS, mask.bool())],
        lambda ids, mask: [(ids, mask == 0)],
        lambda ids, mask: [Named(ids, LABELS, mask.float())],
        lambda ids, mask: [{"input_ids": ids, "mask": mask}],
        lambda ids, mask: [{"ids": ids, "mask": mask == 0, "index": LABELS}],
        lambda ids, mask: [{"ids": ids, "src_key_padding_mask": mask == 0}],
        lambda ids, mask: [({"input_ids": ids, "attention_mask": mask}, LABELS)],
        lambda ids, mask: [{"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}],
    ],
)
def test_the_mask_reaches_the_model_however_it_is_packed(pack):
    model, rows = Encoder(), sentences(20)
    assert_rows(activations(model, pack(*padded(rows))), model.means(rows))


def test_a_mask_for_pytorchs_encoder_is_one_of_padding():
    model, rows = Encoder(), sentences(20)
    ids, mask = padded(rows, 20)
    x = model.words(ids).detach()
    for batch in (x, mask), {"src": x, "mask": mask}:
        assert_rows(activations(model.encoder, [batch]), model.means(rows)[1:])


def test_a_mask_that_has_no_known_place_is_an_error():
    inner, (ids, mask) = Encoder(), padded(sentences(20))
    model = Calls(lambda ids, keep=None: inner(ids, keep), inner=inner)
    for batch in (ids, mask, LABELS), {"ids": ids, "mask": mask}:
        with pytest.raises(ka.InvalidInputError, match=r"would not reach the model.*forward="):
            activations(model, [batch])


@pytest.mark.parametrize("pack", [lambda i, m: (i, m, LABELS), lambda i, m: {"x": i, "mask": m}])
def test_a_model_runs_without_the_mask_only_if_padding_does_not_reach_its_rows(pack):
    inner, rows = Encoder(), sentences(20)
    batches = [pack(*padded(torch.randint(1, 9, (20, 5)))), pack(*padded(rows))]
    with pytest.raises(ka.InvalidInputError, match=r"padding changes.*layers\.0.*forward="):
        activations(Calls(lambda x: inner(x), inner=inner), batches)
    masks_itself = Calls(lambda x: inner(x, x != 0), inner=inner)
    assert_rows(activations(masks_itself, batches[1:]), inner.means(rows))


def test_a_mask_that_forward_makes_is_honoured():
    a, b, rows = Encoder(), Encoder(12), sentences(30)
    texts = [" ".join(map(str, row.tolist())) for row in rows]

    def tokenize(batch, step):
        return collate([torch.tensor(list(map(int, text.split())))[::step] for text in batch])

    pair = (lambda m, batch: m(**tokenize(batch, 1)), lambda m, x: m(*tokenize(x, 2).values()))
    result = compare_models(a, b, DataLoader(texts, 8), forward=pair)
    assert_scores(result, a.means(rows), b.means([row[::2] for row in rows]))


@pytest.mark.parametrize("turn", [(0, 2, 1), (1, 0, 2), (2, 1, 0)])
def test_the_axis_of_tokens_is_found_among_others_of_its_size(turn):
    rows, words = sentences(24, longest=8), nn.Embedding(VOCABULARY, 8)
    model = nn.Sequential(words, Calls(lambda x: x.permute(turn)))
    loader = DataLoader(rows, 8, collate_fn=partial(collate, length=8))
    assert_rows(activations(model, loader), [torch.stack([words(x).mean(0) for x in rows])] * 2)


def test_values_for_pairs_of_tokens_are_pooled_over_both():
    rows, words = sentences(12), nn.Embedding(VOCABULARY, 3)
    model = nn.Sequential(words, Calls(lambda x: x[:, None] * x[:, :, None]))
    expected = torch.stack([words(row).mean(0) ** 2 for row in rows])
    assert_rows(activations(model, [collate(rows)], layers="1"), [expected])


def test_padding_may_hold_nan():
    rows, words = sentences(12), nn.Embedding(VOCABULARY, 3)
    words.weight.data[0] = torch.nan
    expected = torch.stack([words(row).mean(0) for row in rows])
    assert_rows(activations(words, [collate(rows)]), [expected])


def test_a_model_of_one_fixed_length_is_pooled_too():
    rows, words = sentences(12), nn.Embedding(VOCABULARY, 12)
    model = nn.Sequential(words, nn.Flatten(), nn.Linear(144, 12))
    batch = collate(rows, length=12)
    expected = [torch.stack([words(row).mean(0) for row in rows]), model(batch["input_ids"])]
    assert_rows(activations(model, [batch], layers="0"), expected[:1])
    with pytest.raises(ka.InvalidInputError, match="padding changes the layer '2'"):
        activations(model, [batch], layers=["0", "2"])
    found = activations(model, [batch], layers=["0", "2"], forward=lambda m, b: m(b["input_ids"]))
    assert_rows(found, expected)


@pytest.mark.parametrize("change", [lambda x: x[:, ::2], lambda x: torch.cat([x[:, :1], x], 1)])
def test_padding_that_no_mask_describes_is_not_scored(change):
    model = nn.Sequential(nn.Embedding(VOCABULARY, 3), Calls(change))
    with pytest.raises(ka.InvalidInputError, match=r"layer '1'.*no axis follows the mask"):
        activations(model, [collate(sentences(12))])
    ids = torch.randint(VOCABULARY, (12, 9))
    assert_rows(activations(model, [collate(ids)], layers="1"), [model(ids).mean(1)])


def test_bad_padding_is_refused():
    model, rows = Encoder(), sentences(12)
    unmasked = [padded(rows, length)[0] for length in (12, 13)]
    for loader, message in [
        ([collate([*rows, rows[0][:0]])], "no real token"),
        (unmasked, "attention_mask"),
        ([{"input_ids": unmasked[0]}, collate(rows, length=12)], "every batch"),
    ]:
        with pytest.raises(ka.KernalignError, match=message):
            activations(model, loader)


def test_tokens_of_two_tokenizers_do_not_pair():
    model, rows = Encoder(), sentences(12)
    for others in [row[1:] for row in rows], rows[::-1]:
        with pytest.raises(ka.InvalidInputError, match='pool="mean"'):
            compare_models(model, model, [collate(rows)], loader_b=[collate(others)], pool="tokens")


def test_tokens_leave_out_a_head_that_has_none():
    model = nn.Sequential(nn.Embedding(VOCABULARY, 3), Calls(lambda x: x[:, 0]))
    loader = [collate(sentences(12))]
    assert list(activations(model, loader, pool="tokens")) == ["0"]
    with pytest.raises(ka.InvalidInputError, match="has no tokens"):
        activations(model, loader, pool="tokens", layers="1")


def test_each_model_may_have_its_own_pool():
    model, rows = Encoder(), sentences(20)

    def largest(x, batch):
        return x.masked_fill_(batch["attention_mask"][..., None] == 0, -torch.inf).amax(1)

    result = compare_models(model, model, [collate(rows)], pool=("last", largest))
    tokens = model.alone(rows)
    expected = [torch.stack([x.amax(0) for x in layer]) for layer in tokens]
    assert_scores(result, list(map(POOLED["last"], tokens)), expected)


@pytest.mark.parametrize("channels", [5, 8])
@pytest.mark.parametrize(
    ("layers", "shape", "space"),
    [
        (lambda c: [nn.Conv2d(3, c, 1)], (3, 8, 8), (2, 3)),
        (lambda c: [nn.Conv2d(3, c, 1), Calls(lambda x: torch.cat([x, x], 1))], (3, 6, 8), (2, 3)),
        (lambda c: [nn.Conv2d(3, c, 1), Calls(lambda x: x.flatten(2).mT)], (3, 2, 4), (1,)),
        (lambda c: [nn.Conv1d(3, c, 1), nn.ReLU()], (3, 8), (2,)),
        (lambda c: [nn.Linear(3, c)], (8, 8, 3), (1, 2)),
        (lambda c: [nn.Linear(3, c)], (8, 3), (1,)),
        (lambda c: [nn.ReLU()], (3, 8, 8), (2, 3)),
    ],
)
def test_without_a_mask_the_mean_is_over_space_or_time(layers, shape, space, channels):
    model, x = nn.Sequential(*layers(channels)), torch.randn(10, *shape)
    last = str(len(model) - 1)
    assert_rows(activations(model, [x], layers=last, pool="mean"), [model(x).mean(space)])
    assert_rows(activations(model, [x], layers=last), [model(x)])


def test_pixels_as_tokens():
    model, x = nn.Conv2d(3, 5, 1), torch.randn(10, 3, 4, 6)
    out = model(x).detach().numpy()
    expected = {"first": out[..., 0, 0], "last": out[..., -1, -1]}
    for pool, rows in (expected | {"tokens": np.moveaxis(out, 1, 3).reshape(-1, 5)}).items():
        assert_rows(activations(model, [x], pool=pool), [rows])


@pytest.mark.parametrize("first", ["label", "index", "mask"])
def test_a_mask_that_is_true_at_padding_is_read_so_in_any_order_of_keys(first):
    model, rows = Encoder(), sentences(20)
    ids, mask = padded(rows, 16)
    batch = {first: LABELS} | {"input_ids": ids, "mask": mask == 0}
    assert_rows(activations(model, [batch]), model.means(rows))


def test_a_batch_that_does_not_show_the_sense_of_its_mask_follows_the_earlier_ones():
    model, rows = Encoder(), [*sentences(20), torch.tensor([5])]
    ids, mask = padded(rows)
    loader = DataLoader(TensorDataset(ids, mask == 0), 20)
    for wrapped in model, Calls(lambda x, mask: model(x, ~mask), model=model):
        assert_rows(activations(wrapped, loader), model.means(rows))


@pytest.mark.parametrize(("conv", "shape"), [(nn.Conv2d, (3, 5, 5)), (nn.Conv1d, (2, 9))])
def test_one_hot_labels_with_a_class_per_channel_are_no_mask(conv, shape):
    model, x = conv(shape[0], 4, 3), torch.randn(24, *shape)
    labels = torch.eye(shape[0]).repeat_interleave(24 // shape[0], 0)
    assert_rows(activations(model, DataLoader(TensorDataset(x, labels), 8)), [model(x)])


def test_a_causal_mask_leaves_every_token_real():
    model, x = Encoder().encoder.layers[0], torch.randn(8, 8, 8)
    future = torch.ones(8, 8).triu(1).bool()
    found = activations(
        model, [x], layers="norm2", pool="tokens", forward=lambda m, x: m(x, future)
    )
    assert_rows(found, [model(x, future).flatten(0, 1)])


def test_a_target_for_each_step_is_not_silently_taken_for_a_mask():
    model, x = nn.Linear(3, 4), torch.randn(20, 10, 3)
    has_begun = (torch.arange(10) >= torch.randint(1, 10, (20, 1))).float()
    with pytest.raises(ka.InvalidInputError, match=r"attention_mask.*forward="):
        activations(model, [(x, has_begun)])
    assert_rows(activations(model, [(x, has_begun)], forward=lambda m, b: m(b[0])), [model(x)])
