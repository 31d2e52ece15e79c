"""Minibatch CKA of two models over a loader."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from operator import length_hint
from typing import Any

from .._cka_matrix import CKAMatrix
from .._errors import InvalidInputError
from .._kernels import KernelLike
from .._minibatch import MinibatchCKA
from .._progress import Bar
from ._batches import copy_for, feed, shortened, tensors_in, torch
from ._recorder import Recorder


def compare_models(
    model_a: Any,
    model_b: Any,
    loader: Iterable[Any],
    *,
    layers_a: Iterable[str] | None = None,
    layers_b: Iterable[str] | None = None,
    kernel: KernelLike = "linear",
    forward: Callable[[Any, Any], object] | None = None,
    progress: bool | None = None,
) -> CKAMatrix:
    """The CKA between the layers of two models, as `MinibatchCKA` gives it over `loader`.

    Both models get each batch, on their own device and in their own float type, in eval mode and
    without gradients. Their modes are restored and the hooks removed, after an error too.

    Args:
        model_a: A `torch.nn.Module`.
        model_b: Another, or the same.
        loader: Any iterable of batches. A tensor is the model's input. Of a tuple or list, the
            model gets as many leading items as it requires, and at least one. Of a dict, it gets
            the keys that it takes as arguments, or else the one tensor that is not a label.
        layers_a: Names from `model_a.named_modules()`. By default, every innermost module that
            gives a tensor whose first axis is the batch, in the order in which they run. Of a
            tuple or dict, the first tensor counts. A module that runs twice gives a second layer,
            `"name (call 2)"`.
        layers_b: Likewise for `model_b`.
        kernel: The kernel of every layer.
        forward: `forward(model, batch)` runs a model, where the rules for `loader` do not fit.
        progress: `None` shows a bar after 2 s on a terminal or in a notebook; `False` never does.

    Examples:
        >>> import torch
        >>> from kernalign.torch import compare_models
        >>> model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh())
        >>> result = compare_models(model, model, torch.randn(200, 8).split(64))
        >>> result.rows, result.values.diagonal().tolist()
        (('0', '1'), [1.0, 1.0])
    """
    if isinstance(loader, torch.Tensor | torch.utils.data.TensorDataset):
        raise InvalidInputError(
            "loader must give batches, not single samples; pass DataLoader(data, batch_size=256)"
        )
    a, b = Recorder(model_a, layers_a, "a"), Recorder(model_b, layers_b, "b")
    recorders = [a] if model_a is model_b and a.names == b.names else [a, b]
    cka, total = MinibatchCKA(kernel), length_hint(loader)

    def activations(recorder: Recorder, batch: Any) -> dict[str, Any]:
        run = partial(forward or feed, recorder.model, copy_for(recorder.model, batch))
        # `forward` may build any input from the batch, so its size is then only a guess.
        size = None if forward and recorder.names else next(map(len, tensors_in(batch)), None)
        return recorder.record(run, size)

    with _evaluating(model_a, model_b), closing(Bar(bool(progress))) as bar:
        for done, batch in enumerate(loader, start=1):
            with torch.no_grad():
                if done == 1 and forward is None and (size := _ambiguous_size(batch)):
                    for recorder in recorders:
                        if recorder.names is None:
                            activations(recorder, shortened(batch, size))
                cka.update(*(activations(recorder, batch) for recorder in recorders))
            if total and (progress is None or progress):
                bar.show(min(done / total, 1.0))
    return cka.result()


def _ambiguous_size(batch: Any) -> int | None:
    """The batch size, if sequences are just as long. A layer that runs over positions would then
    pass for one that runs over samples, so the default layers are chosen on a shorter batch."""
    first = next(tensors_in(batch), None)
    if first is None or first.dim() not in (2, 3):
        return None
    return len(first) if first.shape[1] == len(first) > 2 else None


@contextmanager
def _evaluating(*models: Any) -> Iterator[None]:
    modes = [
        (module, module.training)
        for model in models
        for _, module in model.named_modules(remove_duplicate=False)
    ]
    try:
        for model in models:
            model.eval()
        yield
    finally:
        # `train` reaches a module's children, which come later in this list.
        for module, training in modes:
            if module.training != training:
                module.train(training)
