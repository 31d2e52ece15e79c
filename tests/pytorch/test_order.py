"""The order of a loader, the pairing of two, and the budget of memory."""

import kernalign as ka
import numpy as np
import pytest
import torch
from kernalign import reference
from kernalign.torch import activations, compare_models
from networks import (
    Encoder,
    assert_rows,
    assert_scores,
    by_hand,
    collate,
    matrix,
    sentences,
    unbiased_cka,
)
from torch import nn
from torch.utils.data import BatchSampler, DataLoader, SubsetRandomSampler, TensorDataset

CLASSES = torch.arange(512) // 64
# The two layers below take 4 bytes for each of their 20 values.
ROW_BYTES = 80


@pytest.fixture
def by_class():
    """Two layers that share nothing but the class, and their input, sorted by it."""
    x = 2 * torch.randn(8, 20)[CLASSES] + torch.randn(512, 20)
    a, b = nn.Linear(20, 10), nn.Linear(20, 10)
    a.weight.data, b.weight.data = torch.eye(20).split(10)
    x[:, 10:] = x[:, :10].view(8, 64, 10).mean(1)[CLASSES] + torch.randn(512, 10) / 2
    return a, b, x


@pytest.mark.parametrize("shuffle", [False, True])
def test_within_the_budget_the_score_is_that_of_all_rows(by_class, shuffle):
    a, b, x = by_class
    for loader in DataLoader(TensorDataset(x, CLASSES), 64, shuffle), iter(x.split(100)):
        result = compare_models(a, b, loader, max_memory=512 * ROW_BYTES)
        assert (result.unbiased, result.minibatch) == (True, False)
        assert_scores(result, [a(x)], [b(x)])
    assert result.values > 0.8
    assert compare_models(a, b, DataLoader(x, 64), max_memory=511 * ROW_BYTES).minibatch


@pytest.mark.parametrize("rows", [10, 70, 300])
def test_beyond_the_budget_the_order_of_a_data_loader_changes_no_bit(by_class, rows):
    a, b, x = by_class
    samplers = [None, range(511, -1, -1), SubsetRandomSampler(torch.arange(512))]
    loaders = [DataLoader(x, 64, sampler=each) for each in samplers]
    loaders.append(DataLoader(x, batch_sampler=BatchSampler(range(512), 64, False)))
    loaders.append(DataLoader(x, batch_sampler=[range(i, i + 64) for i in range(0, 512, 64)]))
    results = [compare_models(a, b, each, max_memory=rows * ROW_BYTES) for each in loaders]
    assert len({result.values.tobytes() for result in results}) == 1
    assert_scores(results[0], [a(x)], [b(x)], atol=0.02)
    assert (
        compare_models(a, b, loaders[0], max_memory=rows * ROW_BYTES, rng=1).values
        != results[0].values
    )


def test_beyond_the_budget_other_loaders_must_be_shuffled(by_class):
    a, b, x = by_class
    with pytest.raises(ka.InvalidInputError, match=r"look sorted.*DataLoader"):
        compare_models(a, b, x.split(64), max_memory=70 * ROW_BYTES)
    result = compare_models(a, b, x[torch.randperm(512)].split(64), max_memory=70 * ROW_BYTES)
    assert_scores(result, [a(x)], [b(x)], atol=0.02)


def test_blocks_count_every_row_once(by_class):
    a, b, x = by_class
    x = x[torch.randperm(512)][:130]
    result = compare_models(a, b, x.split(64), max_memory=70 * ROW_BYTES)
    blocks = [([matrix(a(z))], [matrix(b(z))]) for z in x.split([60, 70])]
    np.testing.assert_allclose(result.values, reference.minibatch_cka(blocks), atol=1e-6)


def test_large_blocks_are_mixed_before_they_are_cut():
    x = torch.randn(2, 3000, 4).add(3 * (torch.arange(3000) >= 1500)[:, None]).flatten(0, 1)
    result = compare_models(nn.Identity(), nn.Tanh(), x.split(1000), max_memory=3100 * 32)
    assert result.minibatch
    assert_scores(result, [x], [x.tanh()], atol=0.003)


@pytest.mark.parametrize("pool", ["mean", "tokens", "flatten"])
def test_padded_batches_beyond_the_budget(pool):
    a, b, rows = Encoder(), Encoder(), sorted(sentences(400), key=len)
    loaders = [DataLoader(rows, size, collate_fn=collate) for size in (16, 25)]
    layers = [list(activations(model, loaders[0], pool=pool).values()) for model in (a, b)]
    budget = sum(x.nbytes for side in layers for x in side) // 3
    result = compare_models(a, b, loaders[0], loader_b=loaders[1], pool=pool, max_memory=budget)
    assert result.minibatch
    assert_scores(result, *layers, atol=0.03)


@pytest.mark.parametrize("budget", [2**30, 100 * ROW_BYTES])
@pytest.mark.parametrize("shuffles", [(True, True), (True, False)])
def test_two_loaders_that_shuffle_still_pair(by_class, shuffles, budget):
    a, b, x = by_class
    first, second = (DataLoader(x, size, on) for size, on in zip((64, 50), shuffles, strict=True))
    result = compare_models(a, b, first, loader_b=second, max_memory=budget)
    assert_scores(result, [a(x)], [b(x)], atol=0.02 if result.minibatch else 1e-5)


class Buckets:
    """Batches of sentences of one length, in a new order each time."""

    def __init__(self, rows):
        lengths = np.array(list(map(len, rows)))
        self.batches = [np.flatnonzero(lengths == each).tolist() for each in np.unique(lengths)]

    def __iter__(self):
        return (self.batches[at] for at in torch.randperm(len(self.batches)))


def test_a_batch_sampler_keeps_its_batches_unless_the_order_matters():
    model, rows = Encoder(), sentences(60)
    unpadded = DataLoader(rows, batch_sampler=Buckets(rows))
    expected = model.means(rows)
    assert_scores(compare_models(model, model, unpadded, pool="mean"), expected, expected)
    with pytest.raises(RuntimeError) as error:
        activations(model, unpadded, pool="mean")
    assert "must pad" in error.value.__notes__[0]
    padding = DataLoader(rows, batch_sampler=Buckets(rows), collate_fn=collate)
    assert_rows(activations(model, padding), expected)


class OwnLoader(DataLoader):
    def __iter__(self):
        return super().__iter__()


def test_loaders_that_cannot_pair_are_refused(by_class):
    a, b, x = by_class
    for first, second, message in [
        (DataLoader(x, 64, shuffle=True), x.split(64), "same order"),
        (OwnLoader(x, 64, shuffle=True), OwnLoader(x, 64, shuffle=True), "same order"),
        (DataLoader(x, 64), DataLoader(x, 64, sampler=range(511, -1, -1)), "same order"),
        (DataLoader(x, 64), DataLoader(x[1:], 64), "different numbers"),
        (x.split(64), x[:448].split(64), "different numbers"),
        (x[:511].split(64), x.split(64), "different numbers"),
    ]:
        with pytest.raises(ka.InvalidInputError, match=message):
            compare_models(a, b, first, loader_b=second)


def test_activations_pair_with_the_labels_of_a_loader_that_shuffles(by_class):
    a, _, x = by_class
    assert_rows(activations(a, DataLoader(x, 100, shuffle=True, drop_last=True)), [a(x[:500])])
    assert_rows(activations(a, DataLoader(x, 100, sampler=[5, 3, 4])), [a(x[[5, 3, 4]])])


def test_activations_feed_the_rest_of_the_library(by_class):
    a, b, x = by_class
    model = nn.Sequential(a, nn.Tanh())
    found = activations(model, DataLoader(TensorDataset(x, CLASSES), 100, shuffle=True))
    assert_scores(ka.cka_matrix(found), by_hand(model, x), by_hand(model, x))
    one_hot = unbiased_cka(a(x), torch.eye(8)[CLASSES])
    against = ka.cka_matrix(found, {"class": CLASSES}, kernel=("linear", "delta"))
    assert against["0", "class"] == pytest.approx(one_hot, abs=1e-5)
    assert ka.hsic_test(found["1"], b(x).detach(), n_permutations=99, rng=0).pvalue == 0.01
    assert len(ka.hsic_screen(found["1"], CLASSES, rng=0).selected) == 10
    assert (
        ka.LdaModel.fit(found["0"], CLASSES).predict(found["0"]) == CLASSES.numpy()
    ).mean() > 0.95
