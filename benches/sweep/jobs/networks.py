"""Layers of networks, and losses."""

from functools import partial
from typing import Any

import kernalign as ka
import kernalign.sklearn
import numpy as np
from cases import layers, losses
from peers import Array

from sweep.contest import Contest
from sweep.data import Draw

BATCHES = 8


def cka_matrix(draw: Draw) -> Contest:
    count = draw.pick(2, 4, 10)
    n, d = draw.shape(lambda n, d: count * n * d * min(n, count * d) < 1e10 and count * n * d < 2e7)
    a, b = ([draw.samples(n, d) for _ in range(count)] for _ in range(2))
    route = layers.numpy_by_features if count * d < n else layers.numpy_by_kernel_matrices
    return Contest(
        lambda: ka.cka_matrix(a, b, unbiased=False).values,
        [lambda: route(*([np.asarray(x) for x in side] for side in (a, b)))],
        count * n * d * min(n, (count + 1) * d),
        2 * count * n * d,
    )


def minibatch(draw: Draw) -> Contest:
    import torch

    count = draw.pick(2, 6, 18)
    n, d = draw.shape(lambda n, d: count * n * n * (d + 50 * count) < 2e9, rows=(20, 1024))
    batches = [tuple([torch.from_numpy(draw.array(n, d)) for _ in range(count)] for _ in "ab")]
    batches *= BATCHES
    return Contest(
        lambda: layers.our_minibatches(batches).values,
        [partial(layers.pytorch_cka_minibatches, batches)],
        BATCHES * count * n * n * d,
        BATCHES * 2 * count * n * d,
        comparable=False,
    )


def loss(draw: Draw) -> Contest:
    n, d = draw.shape(lambda n, d: n * d * max(n, d) < 3e9, rows=(20, 2048))
    if draw.pick("cka", "mmd") == "cka":
        options, rivals = losses.KINDS[draw.pick("linear", "unbiased", "rbf")]
        ours, pair = partial(losses.ours, **options), losses.student_and_teacher(n, d)
    else:
        kernel, rivals = losses.MMD_KINDS[draw.pick("rbf", "distance", "linear")]
        ours, pair = partial(losses.our_mmd, kernel=kernel), losses.generated_and_real(n, d)
    steps = [partial(losses.step, each, *pair) for each in (ours, *rivals.values())]
    return Contest(steps[0], steps[1:], comparable=False)


def compare_models(draw: Draw) -> Contest:
    """Of two perceptrons. The peer keeps each layer's output, and then scores the batches."""
    import torch
    from kernalign.torch import compare_models

    n, d = draw.shape(lambda n, d: 16 <= d <= 1000 and n * d * (d + 256) < 3e9, rows=(512, 20_000))
    a, b = (torch.nn.Sequential(*(torch.nn.Linear(d, d) for _ in range(4))) for _ in "ab")
    batches = list(torch.from_numpy(draw.array(n - n % 256, d)).float().split(256))

    def outputs(model: Any, x: Any) -> list[Any]:
        return [x := layer(x) for layer in model]

    @torch.inference_mode()
    def peer() -> Array:
        return layers.pytorch_cka_minibatches([(outputs(a, x), outputs(b, x)) for x in batches])

    return Contest(partial(compare_models, a, b, batches), [peer], comparable=False)


JOBS = [cka_matrix, minibatch, loss, compare_models]
