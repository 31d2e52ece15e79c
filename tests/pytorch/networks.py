"""Small models, data for them, and CKA from its definition."""

import numpy as np
import torch
from torch import nn

VOCABULARY = 50


def unbiased_cka(x, y):
    """Linear, by the formula of Song et al. (2012)."""
    k, l = (z @ z.T for z in map(matrix, (x, y)))
    n = len(k)
    for gram in k, l:
        np.fill_diagonal(gram, 0)

    def hsic(k, l):
        margins = k.sum(0) @ l.sum(0)
        return (k * l).sum() + k.sum() * l.sum() / (n - 1) / (n - 2) - 2 * margins / (n - 2)

    return hsic(k, l) / np.sqrt(hsic(k, k) * hsic(l, l))


def matrix(x):
    return torch.as_tensor(x).detach().double().reshape(len(x), -1).numpy()


def assert_scores(result, a, b, atol=1e-5):
    expected = [[unbiased_cka(x, y) for y in b] for x in a]
    assert result.values.shape == np.shape(expected)
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=atol)


def assert_rows(found, expected):
    assert len(found) == len(expected)
    for rows, wanted in zip(found.values(), expected, strict=True):
        np.testing.assert_allclose(rows, matrix(wanted), rtol=0, atol=2e-5)


def by_hand(model, x):
    """What each member of a Sequential puts out."""
    outputs = []
    for layer in model:
        x = layer(x.clone()).detach()
        outputs.append(x)
    return outputs


def sentences(n, longest=12):
    return [torch.randint(1, VOCABULARY, (int(size),)) for size in torch.randint(2, longest, (n,))]


def padded(rows, length=None, pad=0, left=False):
    """Token numbers, and a mask that is 1 at the real ones."""
    length = length or max(map(len, rows))
    ids, mask = torch.full((len(rows), length), pad), torch.zeros(len(rows), length).long()
    for i, row in enumerate(rows):
        place = slice(length - len(row), None) if left else slice(len(row))
        ids[i, place], mask[i, place] = row, 1
    return ids, mask


def collate(rows, **how):
    return dict(zip(("input_ids", "attention_mask"), padded(rows, **how), strict=True))


class Calls(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.forward = function
        for name, module in modules.items():
            self.add_module(name, module)


class Encoder(nn.Module):
    """Attention mixes the tokens, so it is wrong unless the mask reaches it."""

    def __init__(self, width=8):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width)
        layer = nn.TransformerEncoderLayer(width, 2, 16, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.eval()

    def forward(self, input_ids, attention_mask=None):
        padding = None if attention_mask is None else attention_mask == 0
        return self.encoder(self.words(input_ids), src_key_padding_mask=padding)

    def alone(self, rows):
        """For each layer, the tokens of each sentence when it runs by itself, unpadded."""
        runs = [by_hand([self.words, *self.encoder.layers], row[None]) for row in rows]
        return [[x[0] for x in layer] for layer in zip(*runs, strict=True)]

    def means(self, rows):
        return [torch.stack([x.mean(0) for x in layer]) for layer in self.alone(rows)]


class Residual(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        out = self.inner(x)
        out += x
        return out
