"""Does a CKA term in the loss make a student's features more like its teacher's?

The teacher knows the ten digits. Two equal students learn only to tell odd from even, one with the
term and one without. Their CKA to the teacher is then measured on images that neither has seen.
Needs `pip install torch scikit-learn`.

    python examples/distil.py
"""

from typing import Any

import kernalign as ka
import kernalign.torch
import torch
from sklearn.datasets import load_digits
from torch import nn

WEIGHT = 10


def trained(width: int, x: Any, y: Any, teacher: Any = None) -> nn.Sequential:
    """A body, whose output is the features, and a head."""
    torch.manual_seed(width)
    body = nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
    model = nn.Sequential(body, nn.Linear(width, len(y.unique())))
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    for rows in torch.randint(len(x), (600, 128)):
        features = body(x[rows])
        loss = nn.functional.cross_entropy(model[1](features), y[rows])
        if teacher is not None:
            loss = loss + WEIGHT * (1 - kernalign.torch.cka(features, teacher[rows]))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return model.requires_grad_(False)


def main() -> None:
    pixels, digits = load_digits(return_X_y=True)
    x, x_new = torch.tensor(pixels / 16, dtype=torch.float32).split(1200)
    y, y_new = torch.tensor(digits).split(1200)
    teacher = trained(256, x, y)[0]
    print("loss                 CKA to the teacher  accuracy")
    for name, target in ("cross-entropy", None), ("cross-entropy + CKA", teacher(x)):
        student = trained(16, x, y % 2, target)
        score = ka.cka(student[0](x_new), teacher(x_new), kernel="linear", unbiased=True)
        accuracy = (student(x_new).argmax(1) == y_new % 2).float().mean()
        print(f"{name:20} {score:18.3f} {accuracy:9.3f}")


if __name__ == "__main__":
    main()
