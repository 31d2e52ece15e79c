"""The exact CKA between layers, and the reading of layers as users hold them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _kernalign
from ._cka_matrix import CKAMatrix
from ._errors import InvalidInputError
from ._input import ensure_same_row_order, naming_columns, read
from ._kernels import Kernel, KernelLike
from ._operands import KernelChoice, Prepared, is_precomputed, kernel_pair, operand, samples_operand

if TYPE_CHECKING:
    from ._kernalign import _Network, _Operand

Layers: TypeAlias = Mapping[Any, Any] | Iterable[Any]

ARGUMENTS = ("layers_a", "layers_b")


@naming_columns
def cka_matrix(
    layers_a: Layers,
    layers_b: Layers | None = None,
    *,
    kernel: KernelChoice = "linear",
    unbiased: bool = True,
    names: Sequence[str] | None = None,
    progress: bool | None = None,
) -> CKAMatrix:
    """The exact CKA of every layer of one network with every layer of another.

    Each entry is what `cka` gives for its two layers with the same `unbiased`, but each layer's own
    work is done once. No n × n matrix is held, and contiguous float32 or float64 layers,
    memory-mapped ones too, are not copied.

    Args:
        layers_a: A list of activations, or a dict of them by name. The first axis of each runs
            over the same samples, and its other axes are flattened. A `KernelMatrix` or a
            `KernelFactor` is used as it is.
        layers_b: Likewise. Without it, `layers_a` is compared with itself.
        kernel: One kernel, or a pair for the two networks. A median bandwidth is each layer's own.
            Numbers are measurements; for class labels in `layers_b`, pass `("linear", "delta")`.
        unbiased: Use the U-statistic, which needs four rows. Biased CKA nears 1 even for unrelated
            layers when they are wide for the number of rows.
        names: What to call the two networks when the result is printed or plotted.
        progress: `None` shows a bar after 2 s on a terminal or in a notebook; `False` never does.

    Examples:
        >>> import kernalign as ka
        >>> ka.cka_matrix({"in": [[0, 1], [1, 0], [2, 2], [4, 2], [3, 5]], "out": [0, 0, 1, 2, 2]})
        CKAMatrix(2 × 2 unbiased scores)
                in    out
        in   1.000  0.953
        out  0.953  1.000
    """
    names = checked_names(names)
    first, second = kernel_pair(kernel)
    if layers_b is None or layers_b is layers_a:
        layers_a = by_name(layers_a, "layers_a")
        # Anything else is no kernel, and is refused below.
        comparable = all(isinstance(each, Kernel | str | None) for each in (first, second))
        layers_b = None if comparable and first == second else layers_a
    networks = named_networks(layers_a, layers_b)
    scores = _kernalign.cka_matrix(*operands(networks, kernel), bool(unbiased), progress)
    return CKAMatrix._of(scores, networks, unbiased=bool(unbiased), minibatch=False, names=names)


def checked_names(names: Any) -> tuple[str, str] | None:
    if names is None:
        return None
    if not isinstance(names, tuple | list) or len(names) != 2:
        raise InvalidInputError(f"names must be a pair, one for each network, not {names!r}")
    return str(names[0]), str(names[1])


def operands(
    networks: Sequence[Mapping[Hashable, Any]], kernel: KernelChoice
) -> tuple[_Network, _Network | None]:
    """The layers of one network or two, as the core takes them."""
    a, *b = (
        [_layer(value, describe(argument, name), each) for name, value in network.items()]
        for network, argument, each in zip(networks, ARGUMENTS, kernel_pair(kernel), strict=False)
    )
    return a, b[0] if b else None


def named_networks(layers_a: Layers, layers_b: Layers | None) -> list[dict[Hashable, Any]]:
    """The layers of one network or two, by name."""
    networks = [by_name(layers_a, "layers_a")]
    if layers_b is not None:
        networks.append(by_name(layers_b, "layers_b"))
    indexed = [
        (describe(argument, name), value)
        for argument, network in zip(ARGUMENTS, networks, strict=False)
        for name, value in network.items()
        if hasattr(value, "iloc")
    ]
    for name, value in indexed[1:]:
        ensure_same_row_order(indexed[0][1], value, (indexed[0][0], name))
    return networks


def by_name(layers: Layers, argument: str) -> dict[Hashable, Any]:
    if hasattr(layers, "shape") or isinstance(layers, Prepared):
        raise InvalidInputError(
            f"{argument} must be a list or a dict of layers; if it is one layer, pass "
            f"[{argument}], and if its first axis runs over layers, list({argument})"
        )
    if not isinstance(layers, Iterable) or isinstance(layers, str | bytes | Set):
        raise InvalidInputError(
            f"{argument} must be a list or a dict of layers, not {type(layers).__name__}"
        )
    named = dict(layers.items() if isinstance(layers, Mapping) else enumerate(layers))
    if not named:
        raise InvalidInputError(f"{argument} has no layers; give at least one")
    return named


def describe(argument: str, name: Hashable) -> str:
    return f"{argument}[{name!r}]"


def _layer(value: Any, name: str, kernel: KernelLike | None) -> tuple[str, _Operand]:
    if kernel is None or is_precomputed(kernel) or isinstance(value, Prepared):
        return name, operand(value, name, kernel)
    return name, samples_operand(kernel, read(value, name, flatten=True))[1]
