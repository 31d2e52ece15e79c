"""Feeding a loader's batches to a model."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

from .._extras import require

torch = require("torch", "torch", "torch")

_TARGET_KEYS = {"label", "labels", "target", "targets", "y"}


def tensors_in(value: Any) -> Iterator[Any]:
    """The tensors with at least one axis, within any tuples, lists and dicts."""
    if isinstance(value, torch.Tensor):
        if value.dim() > 0:
            yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def copy_for(model: Any, batch: Any) -> Any:
    """The batch on the model's device and in its float type; a copy, which the model may change."""
    weights = chain(model.parameters(), model.buffers())
    like = next((weight for weight in weights if weight.is_floating_point()), None)

    def copy(tensor: Any) -> Any:
        if like is None:
            return tensor.clone()
        dtype = like.dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.to(like.device, dtype, copy=True)

    return _mapped(copy, batch)


def shortened(batch: Any, size: int) -> Any:
    """The batch without its last sample."""
    return _mapped(lambda tensor: tensor[:-1] if tensor.shape[:1] == (size,) else tensor, batch)


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, Mapping):
        return {key: _mapped(change, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(_mapped(change, item) for item in value)
    return value


def feed(model: Any, batch: Any) -> None:
    """Call the model with the parts of the batch that its `forward` asks for."""
    args, kwargs = _arguments(model, batch)
    try:
        model(*args, **kwargs)
    except Exception as error:
        given = [type(value).__name__ for value in args] + [f"{key}=…" for key in kwargs]
        error.add_note(
            f"kernalign called {type(model).__name__}({', '.join(given)}); to call it in another "
            "way, pass forward=lambda model, batch: ..."
        )
        raise


def _arguments(model: Any, batch: Any) -> tuple[list[Any], dict[str, Any]]:
    parameters = inspect.signature(model.forward).parameters
    required = [
        name
        for name, each in parameters.items()
        if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
    ]
    if isinstance(batch, tuple | list) and batch:
        if not isinstance(batch[0], Mapping):
            return list(batch[: max(1, len(required))]), {}
        batch = batch[0]
    if not isinstance(batch, Mapping):
        return [batch], {}
    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    named = {key: value for key, value in batch.items() if takes_any or key in parameters}
    if named and all(name in named for name in required):
        return [], named
    inputs = [
        value
        for key, value in batch.items()
        if isinstance(value, torch.Tensor) and key not in _TARGET_KEYS
    ]
    return (inputs if len(inputs) == 1 and required != ["batch"] else [batch]), {}
