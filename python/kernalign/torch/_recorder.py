"""Recording what the layers of a model put out."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from difflib import get_close_matches
from functools import partial
from typing import Any

from .._errors import InvalidInputError
from ._batches import tensors_in, torch


class Recorder:
    """The chosen layers of one model. Its hooks are on the model only during `record`."""

    def __init__(self, model: Any, layers: Iterable[str] | None, side: str) -> None:
        self._model_name, self._argument = f"model_{side}", f"layers_{side}"
        if not isinstance(model, torch.nn.Module):
            raise InvalidInputError(
                f"{self._model_name} must be a torch.nn.Module, not {type(model).__name__}"
            )
        self.model = model
        self.names = None if layers is None else self._checked(layers)
        # What the first batch recorded, which the others must match.
        self._labels: set[str] | None = None

    def _checked(self, layers: Iterable[str]) -> list[str]:
        known = [name for name, _ in self.model.named_modules(remove_duplicate=False)]
        single = isinstance(layers, str) or not isinstance(layers, Iterable)
        names: list[Any] = [layers] if single else list(layers)
        if not names:
            raise InvalidInputError(f"{self._argument} is empty; name a layer, or leave it out")
        for name in names:
            if name not in known:
                close = get_close_matches(str(name), known, n=1)
                raise InvalidInputError(
                    f"{self._model_name} has no layer {name!r}"
                    + (f" (did you mean {close[0]!r}?)" if close else "")
                    + f"; {self._argument} takes names from {known}"
                )
        return list(dict.fromkeys(names))

    def record(self, run: Callable[[], object], size: int | None) -> dict[str, Any]:
        """The activations that `run` causes, on the CPU. `size` is the batch size, if known."""
        kept: dict[str, dict[str, Any]] = {}
        calls: Counter[str] = Counter()
        outer: set[str] = set()

        def keep(name: str, module: Any, _inputs: Any, output: Any) -> None:
            calls[name] += 1
            label = name if calls[name] == 1 else f"{name} (call {calls[name]})"
            tensor = _batch_first(module, next(tensors_in(output), None), size)
            fault = _fault(tensor, size)
            if self.names is None and not self._is_default(name, label, fault, outer):
                return
            if fault:
                raise InvalidInputError(
                    f"layer {label!r} of {self._model_name} {fault}; name other layers in "
                    f"{self._argument}"
                )
            kept.setdefault(name if self.names else "", {})[label] = _snapshot(tensor)

        with ExitStack() as hooks:
            for name, module in self._modules():
                hooks.enter_context(module.register_forward_hook(partial(keep, name)))
            run()
        if idle := [name for name in self.names or () if name not in kept]:
            raise InvalidInputError(
                f"the layers {idle} of {self._model_name} were never called; name layers that run, "
                "such as the members of a ModuleList and not the list itself"
            )
        if not kept:
            raise InvalidInputError(
                f"no layer of {self._model_name} gave a tensor whose first axis is the batch"
            )
        activations = {label: x for name in self.names or [""] for label, x in kept[name].items()}
        self._labels = self._labels or set(activations)
        return activations

    def _modules(self) -> list[tuple[str, Any]]:
        if self.names is not None:
            return [(name, self.model.get_submodule(name)) for name in self.names]
        # Parametrisations put out weights, not activations.
        modules = self.model.named_modules()
        return [each for each in modules if "parametrizations" not in each[0].split(".")]

    def _is_default(self, name: str, label: str, fault: str | None, outer: set[str]) -> bool:
        """Whether this is an innermost usable layer. `outer` gathers those that hold one."""
        if self._labels is not None:
            return label in self._labels
        if fault or name in outer:
            return False
        path = name.split(".")
        outer.update(".".join(path[:depth]) for depth in range(len(path)))
        return True


def _batch_first(module: Any, tensor: Any, size: int | None) -> Any:
    """PyTorch's recurrent and attention modules put the batch second unless told otherwise."""
    batch_first = getattr(getattr(module, "self_attn", module), "batch_first", True)
    if batch_first or tensor is None or tensor.dim() != 3:
        return tensor
    if len(tensor) == size != tensor.shape[1]:
        raise InvalidInputError(
            f"{type(module).__name__} takes the first axis of the loader's tensors for time, but "
            "it must run over samples; transpose them in the loader, and back again in forward="
        )
    return tensor.transpose(0, 1)


def _fault(tensor: Any, size: int | None) -> str | None:
    if tensor is None:
        return "gave no tensor with a batch axis"
    if tensor.is_nested:
        return "gave a nested tensor"
    if size is not None and len(tensor) != size:
        return f"gave the shape {tuple(tensor.shape)}, whose first axis is not the batch of {size}"
    return None


def _snapshot(tensor: Any) -> Any:
    """Always a copy, since a later in-place operation would overwrite the original."""
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    copy = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    return copy.float() if copy.is_floating_point() and copy.element_size() < 4 else copy
