"""What a model gets of a batch."""

from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import kernalign as ka
import pytest
import torch
from kernalign.torch import activations, compare_models
from networks import Calls, assert_rows, assert_scores, by_hand
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Subset, TensorDataset

X = torch.randn(100, 6, generator=torch.Generator().manual_seed(0))
BATCHES = X.split(40)


@dataclass(frozen=True)
class Batch:
    x: torch.Tensor
    label: object = None


def timed(net):
    return lambda x, time=None: net(x if time is None else x + time[:, None])


@pytest.mark.parametrize(
    ("wrap", "call"),
    [
        (lambda x: [x, None], lambda net: lambda x, scale=1: net(x * scale)),
        (lambda x: (x, x[:, 0]), lambda net: lambda x, extra=None: net(x)),
        (lambda x: (x, x[:, :2], x[:, 0]), lambda net: lambda x: net(x)),
        (lambda x: (x, x.clone()), lambda net: lambda x: net(x)),
        (lambda x: (x / 2, x / 2, None), lambda net: lambda u, v: net(u + v)),
        (lambda x: {"v": x, "u": 0 * x, "id": 3}, lambda net: lambda u, v=0: net(u + v)),
        (lambda x: ({"u": 0 * x, "v": x}, None), lambda net: lambda u, **more: net(more["v"])),
        (lambda x: {"label": x[:, 0], "image": x}, lambda net: lambda x: net(x)),
        (lambda x: {"index": x[:, 0], "image": x}, lambda net: lambda x: net(x)),
        (lambda x: {"image": x}, lambda net: lambda pixels=None, **more: net(pixels)),
        (lambda x: {"image": x}, lambda net: lambda batch: net(batch["image"])),
        (lambda x: {"u": x, "v": -x}, lambda net: lambda data: net(data["u"])),
        (lambda x: {"u": x, "v": x[:, 0]}, lambda net: lambda data: net(data["u"])),
        (Batch, lambda net: lambda x: net(x)),
        (Batch, lambda net: lambda x: net(x.x)),
    ],
)
def test_tuple_dict_and_dataclass_batches(mlp, wrap, call):
    assert_rows(activations(Calls(call(mlp), net=mlp), map(wrap, BATCHES)), by_hand(mlp, X))


@pytest.mark.parametrize(
    ("wrap", "call"),
    [
        (lambda x: (x, x + 1), lambda net: lambda x: net(x)),
        (lambda x: ([x, x[:, 0]], [x + 1, x[:, 0]]), lambda net: lambda x: net(x[0])),
        (lambda x: ({"x": x}, {"x": x + 1}), lambda net: lambda x: net(x)),
        (lambda x: (x, x[:, :1]), lambda net: lambda x, h=None: net(x if h is None else x + h)),
        (lambda x: (x, x[:, :1]), lambda net: lambda *xs: net(sum(xs))),
        (lambda x: (x, x[:, 0]), timed),
        (lambda x: (x[:, 0], {"x": x}), lambda net: lambda x: net(x[:, None].expand(-1, 6))),
        (lambda x: (x, x[:, 0].long(), x[:, :2]), timed),
        (lambda x: {"x": x, "t": x[:, 0]}, timed),
        (lambda x: {"x": x, "views": [x + 1, x + 2]}, lambda net: lambda x: net(x)),
        (lambda x: {"image": x, "noisy": {"image": x + 1}}, lambda net: lambda x: net(x)),
        (lambda x: (x, x[:, 0].long()), lambda net: lambda x, lengths=None: net(x)),
        (lambda x: {"x": x, "noisy": x + 1}, lambda net: lambda x: net(x)),
        (lambda x: {"x": x, "noisy": x + 1}, lambda net: lambda x, **ignored: net(x)),
    ],
)
def test_what_could_be_an_input_is_not_dropped(mlp, wrap, call):
    model = Calls(call(mlp), net=mlp)
    with pytest.raises(ka.InvalidInputError, match=r"could be inputs.*loader_b.*forward="):
        compare_models(model, model, map(wrap, BATCHES))


@pytest.mark.parametrize("shape", [(), (1,), (4,), (8, 8), (1, 8, 8)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize(
    "pack",
    [lambda x, y: (x, y), lambda x, y: (x, y, torch.arange(10)), lambda x, y: {"x": x, "gold": y}],
)
def test_targets_that_the_model_cannot_take_are_left_out(shape, dtype, pack):
    conv, x = nn.Conv2d(3, 5, 2), torch.randn(10, 3, 8, 8)
    model = Calls(lambda x, state=None, **more: conv(x) + (state or {}).get("shift", 0), conv=conv)
    y = (9 * torch.rand(10, *shape)).to(dtype)
    assert_rows(activations(model, [pack(x, y)]), [conv(x)])


def test_columns_of_labels_beside_tokens_are_left_out():
    model, ids = nn.Embedding(9, 4), torch.randint(9, (20, 7))
    for labels in torch.randint(5, (20, 1)), torch.randint(2, (20, 3)):
        assert_rows(activations(model, [(ids, labels)]), [model(ids)])


def test_a_column_of_targets_is_not_taken_for_a_value_per_token():
    words, ids = nn.Embedding(9, 4), torch.randint(9, (20, 7))

    def forward(ids, positions=None):
        return words(ids) + (0 if positions is None else positions[..., None])

    model = Calls(forward, words=words)
    assert_rows(activations(model, [(ids, torch.randn(20, 1))]), [words(ids)])
    with pytest.raises(ka.InvalidInputError, match="could be inputs"):
        activations(model, [(ids, torch.randn(20, 7))])


@pytest.mark.parametrize("graph", [torch.eye(100), torch.eye(100).to_sparse()], ids=["", "sparse"])
def test_an_optional_graph_of_the_samples_is_not_dropped(mlp, graph):
    model = Calls(lambda x, edges=None: mlp(x if edges is None else edges @ x), net=mlp)
    with pytest.raises(ka.InvalidInputError, match="could be inputs"):
        activations(model, [(X, graph)])
    assert_rows(activations(mlp, [(X, graph)]), by_hand(mlp, X))


def test_what_only_one_of_the_models_could_take_is_not_dropped():
    any_size, one_size = nn.Conv1d(3, 4, 2), nn.Linear(8, 4)
    batch = torch.randn(10, 3, 8), torch.randn(10, 3, 5)
    for models in (any_size, one_size), (one_size, any_size):
        with pytest.raises(ka.InvalidInputError, match="could be inputs"):
            compare_models(*models, [batch])


def test_the_advice_for_two_inputs_works(mlp):
    noisy = X + torch.randn_like(X)
    pair = (lambda model, batch: model(batch[0]), lambda model, batch: model(batch[1]))
    by_key = Calls(lambda clean: mlp(clean), net=mlp), Calls(lambda noisy: mlp(noisy), net=mlp)
    for result in [
        compare_models(mlp, mlp, BATCHES, loader_b=noisy.split(7)),
        compare_models(mlp, mlp, zip(BATCHES, noisy.split(40), strict=True), forward=pair),
        compare_models(*by_key, [{"clean": X, "noisy": noisy}]),
    ]:
        assert_scores(result, by_hand(mlp, X), by_hand(mlp, noisy))


def test_the_next_tokens_are_a_target():
    model, text = nn.Embedding(9, 4), torch.randint(9, (20, 7))
    assert_rows(activations(model, [(text[:, :-1], text[:, 1:])]), [model(text[:, :-1])])


def test_forward_replaces_the_rules(mlp):
    loader = [(x[:, 0], x) for x in BATCHES]
    model = Calls(lambda x: mlp(x), net=mlp)
    with pytest.raises(RuntimeError) as error:
        activations(model, [x[:, :5] for x in BATCHES])
    assert "forward=" in error.value.__notes__[0]
    found = activations(mlp, loader, forward=lambda model, batch: model(batch[1]))
    assert_rows(found, by_hand(mlp, X))


@pytest.mark.parametrize("lengths", [[3] * 8, [3, 5, 2, 3, 5, 1, 2, 4]])
def test_a_list_of_samples_is_shortened_as_a_list(mlp, lengths):
    rows = [torch.randn(length, 6) for length in lengths]
    found = activations(mlp, [rows], forward=lambda model, batch: model(pad_sequence(batch)))
    assert_rows(found, by_hand(mlp, pad_sequence(rows, batch_first=True)))


@pytest.mark.parametrize(
    ("wrap", "read"),
    [
        (Batch, lambda batch: batch.x),
        (lambda x: SimpleNamespace(x=x), lambda batch: batch.x),
        (lambda x: MappingProxyType({"x": [x]}), lambda batch: batch["x"][0]),
        (lambda x: x.numpy(), torch.from_numpy),
    ],
)
def test_a_model_gets_a_copy_of_the_same_type(wrap, read):
    x, kinds = X.clone(), set()

    def forward(model, batch):
        kinds.add(type(batch))
        model(read(batch))

    found = activations(nn.ReLU(inplace=True), [wrap(x)], forward=forward)
    assert_rows(found, [X.relu()])
    assert kinds == {type(wrap(x))}
    assert torch.equal(x, X)


def test_samples_are_not_taken_for_batches(mlp):
    data = TensorDataset(X, X[:, 0])
    for model in mlp, nn.Linear(6, 6):
        for samples in X, X.numpy(), data, Subset(data, range(50)), list(data):
            with pytest.raises(ka.InvalidInputError, match="DataLoader"):
                compare_models(model, model, samples)
    assert_rows(activations(mlp, DataLoader(BATCHES, batch_size=None)), by_hand(mlp, X))


@pytest.mark.parametrize("is_buffer", [False, True])
def test_trial_runs_leave_no_state_for_the_first_batch(is_buffer):
    def forward(x, extra=None):
        out, model.state = model.cell(x, model.state)
        return out

    model, x = Calls(forward, cell=nn.GRU(3, 4, batch_first=True)), torch.randn(3, 8, 5, 3)
    if is_buffer:
        model.register_buffer("state", None)
    model.state = None
    expected = torch.cat([model(batch) for batch in x])
    model.state = None
    assert_rows(activations(model, [(batch, torch.arange(8)) for batch in x]), [expected])


def test_a_lazy_model_stays_built():
    model = nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d()).eval()
    assert_rows(activations(model, BATCHES), by_hand(model, X))
    assert model[0].in_features == 6
