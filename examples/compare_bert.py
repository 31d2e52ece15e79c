"""Which layers of BERT does each layer of DistilBERT resemble?

Needs `pip install torch transformers matplotlib`, and downloads about 700 MB of weights. The text
is the language reference that comes with Python.

    python examples/compare_bert.py [picture.png]
"""

import re
import sys
from functools import partial
from pydoc_data.topics import topics

from kernalign.torch import compare_models
from torch.utils.data import DataLoader
from transformers import AutoModel, AutoTokenizer

STUDENT, TEACHER = "distilbert/distilbert-base-uncased", "google-bert/bert-base-uncased"


def sentences(count: int = 512) -> list[str]:
    text = " ".join(" ".join(topics.values()).split())
    return sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{20}[^.]{,120}\.", text)))[:count]


def main(path: str = "distilbert-bert.png") -> None:
    # The two models share a tokenizer. Each batch is padded to its longest sentence.
    tokenize = partial(AutoTokenizer.from_pretrained(STUDENT), padding=True, return_tensors="pt")
    loader = DataLoader(sentences(), batch_size=32, collate_fn=tokenize)
    result = compare_models(*map(AutoModel.from_pretrained, (STUDENT, TEACHER)), loader)
    print(result)
    result.plot().figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
