"""Which axis of each layer runs over samples, and which over tokens: found by running the model.

A run of two samples and one of three tell the batch axis from any other of the same size. Under a
mask the second run also has shorter sequences, which tells the axes of tokens.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .._errors import InvalidInputError
from ._batches import batch_size, take
from ._feed import Feed
from ._masks import shorter_sequences
from ._torch import torch
from ._trace import Call, Shape, trace

nn = torch.nn
MAY_PUT_TIME_FIRST = (nn.LSTM, nn.GRU, nn.RNN, nn.MultiheadAttention)


@dataclass(frozen=True)
class Axes:
    """The axes of one layer. All but `batch` are counted after that one has been moved first."""

    batch: int
    # Its size along each of the others.
    shape: Shape
    # For each axis of tokens, the key of its mask.
    tokens: dict[int, Any]
    # The axes of space or time, for a layer that has none of tokens.
    positions: tuple[int, ...]
    # Whether its length depends on the padding in a way that no mask describes.
    escapes_masks: bool


@dataclass(frozen=True)
class Survey:
    root: Call
    # Only of the calls that have a batch axis.
    axes: dict[Call, Axes]
    # The calls whose size follows the batch, but along no axis of their own.
    folded: set[Call]
    # Whether a layer has as many rows as the batch seems to have samples.
    knows_size: bool


def survey(feed: Feed, batch: Any) -> Survey:
    if (runs := _short_runs(feed, batch)) and (found := _compared(*runs)).axes:
        return _checked(found)
    return _checked(_by_size(trace(feed, batch), batch_size(batch), feed.forward is not None))


def _short_runs(feed: Feed, batch: Any) -> tuple[Call, Call] | None:
    """Any error here only means that the model needs whole batches; a real one will recur."""
    if not (size := batch_size(batch)):
        return None
    with suppress(Exception):
        masks = {key: mask for key, mask in feed.masks(batch).items() if len(mask) == size}
        # A model may trim its batch to the longest sample.
        longest = [int(mask.sum(1).argmax()) for mask in masks.values()]
        two, three = take(batch, [[*longest, 0][0]] * 2), take(batch, [[*longest, size - 1][0]] * 3)
        first = trace(feed, two)
        for shorter in shorter_sequences(three, feed.masks(three)) if masks else ():
            with suppress(Exception):
                if _keys((second := trace(feed, shorter)).within()) == _keys(first.within()):
                    return first, second
        return first, trace(feed, three)
    return None


def _keys(calls: Iterable[Call]) -> list[tuple[str, int]]:
    return [(call.name, call.number) for call in calls]


def _compared(two: Call, three: Call) -> Survey:
    twins = {(call.name, call.number): call for call in three.within()}
    axes, folded = {}, set()
    for call in two.within():
        twin = twins.get((call.name, call.number))
        if not (call.shape and twin and twin.shape and len(twin.shape) == len(call.shape)):
            continue
        sizes = list(zip(call.shape, twin.shape, strict=True))
        if (2, 3) in sizes:
            masks = {
                key: (shape[1], twin.masks[key][1])
                for key, shape in call.masks.items()
                if key in twin.masks and (shape[0], twin.masks[key][0]) == (2, 3)
            }
            axes[call] = _axes(call, sizes.index((2, 3)), sizes, masks)
        elif call.shape[0] != twin.shape[0] and call.shape[0] % 2 == 0 == twin.shape[0] % 3:
            folded.add(call)
    return Survey(two, axes, folded, knows_size=True)


def _by_size(root: Call, size: int | None, has_forward: bool) -> Survey:
    """For a batch that cannot be shortened: the axis that is as long as the batch."""
    calls = [(call, call.shape) for call in root.within() if call.shape]
    knows_size = not (has_forward and calls and size not in calls[-1][1][:2])
    if not knows_size:
        time_first = (shape[1] for call, shape in calls if _puts_time_first(call))
        size = next(time_first, calls[-1][1][0])
    axes = {}
    for call, shape in calls:
        if size not in shape[:2] or (len(shape) == 1 and not has_forward):
            continue
        if len(shape) == 3 and shape[0] == shape[1]:
            raise InvalidInputError(
                f"the layer {call.name!r} has the shape {shape}, and the model did not run on a "
                "shorter batch, so either axis could be the batch; choose another batch size"
            )
        if shape[0] == size or len(shape) == 3:
            masks = {key: (mask[1], mask[1]) for key, mask in call.masks.items() if mask[0] == size}
            axes[call] = _axes(call, shape.index(size), [(each, each) for each in shape], masks)
    return Survey(root, axes, set(), knows_size)


def _puts_time_first(call: Call) -> bool:
    is_known = type(call.module) in MAY_PUT_TIME_FIRST
    return is_known and not call.module.batch_first and len(call.shape or ()) == 3


def _checked(found: Survey) -> Survey:
    for call, axes in found.axes.items():
        if axes.batch == 0 and _puts_time_first(call):
            raise InvalidInputError(
                f"{type(call.module).__name__} takes the first axis of the loader's tensors for "
                "time, but it must run over samples; transpose them in the loader, and back again "
                "in forward="
            )
    return found


def _axes(
    call: Call, batch: int, sizes: list[tuple[int, int]], masks: dict[Any, tuple[int, int]]
) -> Axes:
    """`sizes` and `masks` hold the lengths in the two runs."""
    others = dict(enumerate(sizes[:batch] + sizes[batch + 1 :], start=1))
    shape = tuple(size for size, _ in others.values())
    features = _feature_axis(shape, call.source)
    positions = tuple(axis for axis in others if axis != features)
    changed = [axis for axis, (size, later) in others.items() if size != later]
    was_shortened = any(size != later for size, later in masks.values())
    # With sequences of one length, only the sizes are left to go by.
    candidates = changed if was_shortened else [*positions, features] if positions else []
    tokens: dict[int, Any] = {}
    for axis in candidates:
        keys = [key for key, lengths in masks.items() if lengths == others[axis]]
        if keys and (was_shortened or axis != features or not tokens):
            tokens[axis] = keys[0]
    if was_shortened:
        escapes = len(tokens) < len(changed)
    else:
        escapes = bool(masks) and not tokens and sum(size > 1 for size in shape) > 1
    return Axes(batch, shape, {} if escapes else tokens, positions, escapes)


def _feature_axis(shape: Shape, source: Call | None) -> int:
    """The first axis after the batch or the last: the one that the last weights produced."""
    last = len(shape)
    if last < 2:
        return last
    if source is None or source.shape is None:
        return 1 if last > 2 else last
    module, made = source.module, source.shape
    channels = getattr(module, "out_channels", None) or getattr(module, "num_features", None)
    channels = channels or getattr(module, "num_channels", None)
    # The output of a norm may have been turned, but its weights are as wide as the features.
    width = channels or (len(module.weight) if module.weight.dim() == 1 else made[-1])
    made_first = bool(channels) and len(made) == last + 1
    fits_first = shape[0] == width or (made_first and shape[1:] == made[2:])
    fits_last = shape[-1] == width
    if fits_first != fits_last:
        return 1 if fits_first else last
    return 1 if made_first or (last > 2 and not fits_last) else last
