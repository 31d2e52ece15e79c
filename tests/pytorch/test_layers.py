"""Which layers are compared, and along which axis."""

import copy

import kernalign as ka
import numpy as np
import pytest
import torch
from kernalign.torch import activations, compare_models
from networks import (
    Calls,
    Encoder,
    Residual,
    assert_rows,
    assert_scores,
    by_hand,
    collate,
    sentences,
)
from torch import nn

X = torch.randn(100, 6, generator=torch.Generator().manual_seed(0))
BATCHES = X.split(40)


def unit():
    return nn.Sequential(nn.Linear(6, 6), nn.ReLU(inplace=True))


def bottleneck():
    return Residual(nn.Sequential(unit(), unit()))


class Staged(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.act = nn.Linear(6, 6), nn.ReLU(inplace=True)
        self.stage1, self.stage2 = (nn.Sequential(bottleneck(), bottleneck()) for _ in "12")
        self.norm, self.head = nn.LayerNorm(6), nn.Linear(6, 3)

    def forward(self, x):
        return self.head(self.norm(self.stage2(self.stage1(self.act(self.first(x))))))


BLOCKS = ["stage1.0", "stage1.1", "stage2.0", "stage2.1"]


def test_blocks_are_the_stem_the_repeated_blocks_and_the_head():
    model = Staged()
    found = activations(model, BATCHES)
    assert list(found) == ["act", *BLOCKS, "head"]
    chain = [nn.Sequential(model.first, model.act), *model.stage1, *model.stage2]
    assert_rows(found, [*by_hand(chain, X), model(X)])


def test_blocks_of_other_makes(mlp):
    shared, experts = bottleneck(), nn.ModuleList(bottleneck() for _ in "12")
    mixture = Calls(lambda x: sum(each(x) for each in experts), experts=experts)
    for model, names in [
        (mlp, ["0", "1", "2"]),
        (nn.Sequential(unit(), unit(), nn.Linear(6, 2)), ["0", "1", "2"]),
        (nn.Sequential(Staged(), nn.Tanh()), ["0.act", *(f"0.{name}" for name in BLOCKS), "1"]),
        (Calls(lambda x: shared(shared(x)), block=shared), ["block", "block (call 2)"]),
        (nn.Sequential(Residual(mixture), Residual(unit())), ["0", "1"]),
        (Calls(lambda x: mlp(x), body=mlp), ["body.0", "body.1", "body.2"]),
        (nn.Linear(6, 2), [""]),
    ]:
        assert list(activations(model, BATCHES)) == names


@pytest.mark.parametrize(
    ("layers", "names", "modules"),
    [
        ("stage*.*", BLOCKS, BLOCKS),
        (["head", "stage?"], ["head", "stage1", "stage2"], ["head", "stage1", "stage2"]),
        (Residual, BLOCKS, BLOCKS),
        ([nn.LayerNorm, "norm", "first"], ["norm", "first"], ["norm", "first"]),
        (
            {"head": "logits", "stage2.*": "late"},
            ["logits", "late 0", "late 1"],
            ["head", *BLOCKS[2:]],
        ),
    ],
)
def test_names_globs_classes_and_new_names(layers, names, modules):
    model, seen = Staged(), {}
    found = activations(model, BATCHES, layers=layers)
    assert list(found) == names
    for name in modules:
        hook = lambda _m, _x, out, name=name: seen.update({name: out.clone()})  # noqa: E731
        model.get_submodule(name).register_forward_hook(hook)
    model(X)
    assert_rows(found, [seen[name] for name in modules])


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (["haed"], r"mean 'head'.*'stage1\.0'"),
        ("block.*", "no layer 'block"),
        (nn.Conv2d, "no layer"),
        ([], "is empty"),
        ({"head": "x", "norm": "x"}, "'x' to two layers"),
    ],
)
def test_bad_layers(layers, message):
    with pytest.raises(ka.InvalidInputError, match=message):
        activations(Staged(), BATCHES, layers=layers)


@pytest.mark.parametrize("everything", ["all", None])
def test_all_layers_are_the_innermost_that_follow_the_batch(everything):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.unused, self.position, self.act = nn.Linear(1, 1), nn.Embedding(3, 2), nn.Tanh()
            self.attention = nn.MultiheadAttention(2, 1, batch_first=True)

        def forward(self, x):
            x = self.act(x.view(-1, 3, 2) + self.position(torch.arange(3)))
            return self.act(self.attention(x, x, x)[0])

    found = activations(Net(), X.split(3), layers=everything)
    assert list(found) == ["act", "attention", "act (call 2)"]
    for layer, message in ("unused", "never called"), ("position", r"\(3, 2\).*no axis is the"):
        with pytest.raises(ka.InvalidInputError, match=message):
            compare_models(Net(), Net(), X.split(3), layers_b=[layer])


@pytest.mark.parametrize("pack", [lambda x: (x, -x), lambda x: {"loss": x.sum(), "out": [x]}])
def test_the_first_tensor_of_an_output_counts(mlp, pack):
    model = nn.Sequential(mlp, Calls(pack))
    result = compare_models(model, model, BATCHES, layers_a="1", layers_b=["0.2", "0"])
    assert (result.rows, result.columns) == (("1",), ("0.2", "0"))
    np.testing.assert_allclose(result.values, 1)


class Attention(nn.Module):
    """Its attention takes (tokens, batch, width); the block itself may take either order."""

    def __init__(self, turns):
        super().__init__()
        self.self_attn, self.turns = nn.MultiheadAttention(6, 2), turns

    def forward(self, x):
        z = x.transpose(0, 1) if self.turns else x
        z = z + self.self_attn(z, z, z)[0]
        return z.transpose(0, 1) if self.turns else z


class Vit(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.patches, self.batch_first = nn.Linear(4, 6), batch_first
        self.blocks = nn.Sequential(Attention(batch_first), Attention(batch_first))

    def forward(self, x):
        x = self.patches(x)
        return self.blocks(x if self.batch_first else x.transpose(0, 1))

    def by_image(self, x):
        turn = (0, 0) if self.batch_first else (0, 1)
        outputs = by_hand(self.blocks, self.patches(x).transpose(*turn))
        return [self.patches(x), *(each.transpose(*turn) for each in outputs)]


@pytest.mark.parametrize("size", [1, 2, 3, 6, 32, 50])
@pytest.mark.parametrize("forward", [None, lambda model, batch: model(batch[0])])
@pytest.mark.parametrize("layers", ["blocks", ["patches", "blocks.0", "blocks.1"]])
def test_images_are_scored_and_not_tokens(size, forward, layers):
    a, b, x = Vit(batch_first=False), Vit(batch_first=True), torch.randn(100, 50, 4)
    loader = [(part,) for part in x.split(size)]
    result = compare_models(a, b, loader, layers_a=layers, layers_b=layers, forward=forward)
    assert_scores(result, a.by_image(x), b.by_image(x))


def test_time_is_not_taken_for_samples():
    lstm, sequences = nn.LSTM(2, 5), X.view(100, 3, 2)
    model = nn.Sequential(Calls(lambda x: x.transpose(0, 1)), lstm)
    states = lstm(sequences.transpose(0, 1))[0].transpose(0, 1)
    assert_rows(activations(model, [sequences]), [X, states])
    with pytest.raises(ka.InvalidInputError, match="for time"):
        compare_models(lstm, lstm, [sequences.transpose(0, 1)])


def test_batches_that_cannot_be_shortened(mlp):
    fixed = nn.Sequential(Calls(lambda x: x.view(20, 6)), *mlp)
    assert_rows(activations(fixed, X.split(20)), [X, *by_hand(mlp, X)])
    vit, x = Vit(batch_first=False), torch.randn(40, 10, 4)
    found = activations(mlp, range(5), forward=lambda model, i: model(X.split(20)[i]))
    assert_rows(found, by_hand(mlp, X))
    with pytest.raises(ka.InvalidInputError, match="either axis"):
        activations(vit, range(4), forward=lambda model, i: model(x.split(10)[i]))
    found = activations(vit, range(2), forward=lambda model, i: model(x.split(20)[i]))
    assert_rows(found, vit.by_image(x))


def test_blocks_that_fold_tokens_into_the_batch_are_not_left_out_silently():
    blocks = nn.Sequential(bottleneck(), bottleneck())
    model = nn.Sequential(nn.Linear(6, 30), Calls(lambda x: blocks(x.view(-1, 6)), blocks=blocks))
    with pytest.raises(ka.InvalidInputError, match=r"'1\.blocks\.\d'.*no axis is the batch"):
        activations(model, BATCHES)


def test_a_layer_that_runs_more_often_in_later_batches_is_refused():
    act = nn.Tanh()
    model = Calls(lambda x: act(act(x)) if x.sum() > 0 else act(x), act=act)
    with pytest.raises(ka.InvalidInputError, match="ran 2 times"):
        activations(model, [-X.abs(), X.abs()])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("way", ["whole", "forward", "in place", "part"])
def test_a_compiled_model_that_has_run_shows_all_its_layers(mlp, way):
    inner = copy.deepcopy(mlp).eval()
    model = inner if way == "in place" else torch.compile(inner, backend="eager")
    if way == "in place":
        model.compile(backend="eager")
    model = nn.Sequential(model) if way == "part" else model
    with torch.no_grad():
        for batch in BATCHES:
            model(batch)
    forward = (lambda model, batch: model(batch)) if way == "forward" else None
    assert_rows(activations(model, BATCHES, forward=forward), by_hand(mlp, X))


def test_an_encoder_with_a_padding_mask_shows_all_its_layers():
    model, rows = Encoder(), sentences(20)
    found = activations(model, [collate(rows)], layers="all")
    assert len(found) == 17
    np.testing.assert_allclose(found["encoder.layers.1.norm2"], model.means(rows)[-1], atol=1e-5)
    assert model.encoder.use_nested_tensor


def test_data_parallel_is_its_module(mlp):
    model = nn.DataParallel(mlp)
    result = compare_models(model, model, [(x, x[:, 0]) for x in BATCHES], layers_b="module.1")
    assert (result.rows, result.columns) == (("0", "1", "2"), ("module.1",))
    assert_scores(result, by_hand(mlp, X), by_hand(mlp, X)[1:2])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_scripted_model_is_refused(mlp):
    # Recent versions of PyTorch no longer export these two from `torch.jit`.
    partly = nn.Sequential(torch.jit._script.script(mlp), nn.Tanh())
    for model in partly[0], torch.jit._trace.trace(mlp, X), partly:
        with pytest.raises(ka.InvalidInputError, match="scripted or traced"):
            activations(model, BATCHES)
    assert_rows(activations(partly, BATCHES, layers="1"), [mlp(X).tanh()])


def test_names_may_come_in_an_array():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh()), torch.randn(10, 3)
    assert_rows(activations(model, [x], layers=np.array(["0", "1"])), by_hand(model, x))
