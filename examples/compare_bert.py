"""Which layers of BERT does each layer of DistilBERT resemble?

Needs `pip install torch transformers matplotlib`, and downloads about 700 MB of weights. The text
is the language reference that comes with Python.

    python examples/compare_bert.py [picture.png]
"""

import dataclasses
import re
import sys
from pydoc_data.topics import topics

import torch
from kernalign.torch import compare_models
from torch.utils.data import DataLoader
from transformers import AutoModel, AutoTokenizer

SENTENCES, TOKENS = 512, 16
STUDENT, TEACHER = "distilbert/distilbert-base-uncased", "google-bert/bert-base-uncased"


def sentence_openings() -> torch.Tensor:
    """Token numbers, which the two models share. Rows are all full, so none needs padding."""
    text = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{60}[^.]*\.", text)))
    rows = AutoTokenizer.from_pretrained(TEACHER)(sentences, truncation=True, max_length=TOKENS)
    full = torch.tensor([row for row in rows["input_ids"] if len(row) == TOKENS])
    return full[torch.randperm(len(full))[:SENTENCES]]


def main(path: str = "distilbert-bert.png") -> None:
    torch.manual_seed(0)
    result = compare_models(
        AutoModel.from_pretrained(STUDENT),
        AutoModel.from_pretrained(TEACHER),
        DataLoader(sentence_openings(), batch_size=128),
        layers_a=["embeddings", *(f"transformer.layer.{index}" for index in range(6))],
        layers_b=["embeddings", *(f"encoder.layer.{index}" for index in range(12))],
    )
    result = dataclasses.replace(result, rows=("emb", *range(1, 7)), columns=("emb", *range(1, 13)))
    print(result)

    ax = result.plot(vmin=result.values.min())
    ax.set(xlabel="BERT layer", ylabel="DistilBERT layer", title="DistilBERT against BERT")
    ax.figure.set_size_inches(7, 3.8)
    ax.figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
