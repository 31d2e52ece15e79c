"""The layers that papers compare: the stem, the repeated blocks and the head."""

import math
import re
from collections import defaultdict
from collections.abc import Container
from itertools import pairwise

from ._torch import torch
from ._trace import Call


def stem_blocks_and_head(root: Call, usable: Container[Call]) -> tuple[list[Call], list[Call]]:
    """All of those in the order in which they ran, and the repeated blocks alone."""
    if not (blocks := _blocks(root)):
        return _members(root, usable), []
    calls, first, last = list(root.within()), blocks[0], blocks[-1]
    start = calls.index(next(first.within(), first))
    before = [call for call in calls[:start] if call in usable]
    after = [call for call in calls[calls.index(last) + 1 :] if call in usable]

    head = [call for call in after if last not in call.within()][-1:]
    return [call for call in _stem(before, first) + blocks + head if call in usable], blocks


def _stem(before: list[Call], first: Call) -> list[Call]:
    """The call that made the first block's input, or else the last that made the like of it."""
    makers = [call for call in before if call.mark == first.input_mark]
    if outermost := [call for call in makers if not any(call in c.within() for c in makers)]:
        return outermost[:1]
    size = math.prod(first.input_shape or ())
    alike = [call for call in before if math.prod(call.shape or ()) == size]
    # Tables after the first hold positions and token types.
    tables = [call for call in alike if isinstance(call.module, torch.nn.Embedding)]
    return ([call for call in alike if call not in tables[1:]] or before)[-1:]


def _blocks(call: Call) -> list[Call]:
    series = _series(call)
    found = []
    for child in call.children:
        inner = _blocks(child)
        found += [child] if child in series and not _is_stage(child, inner) else inner
    return found


def _series(call: Call) -> set[Call]:
    """Its children that are made of modules and numbered, where some are of one class."""
    groups = defaultdict(list)
    for child in call.children:
        # A norm with a built-in activation has children too.
        if child.children and not child.has_weight:
            groups[re.sub(r"\d.*", "", child.name.removeprefix(call.name))].append(child)
    repeats = (
        group for group in groups.values() if len({type(c.module) for c in group}) < len(group)
    )
    return {child for group in repeats for child in group}


def _is_stage(call: Call, inner: list[Call]) -> bool:
    """Whether it only groups the blocks within it. Those of a block are plain chains, as in a
    bottleneck, or run side by side, as experts do."""
    if type(call.module) is torch.nn.Sequential:
        return bool(inner)
    return any(a.mark == b.input_mark and not _is_chain(b) for a, b in pairwise(inner))


def _is_chain(call: Call) -> bool:
    """Whether it does nothing but hand each child's output to the next."""
    given = [call.input_mark, *(child.mark for child in call.children)]
    return given == [*(child.input_mark for child in call.children), call.mark]


def _members(call: Call, usable: Container[Call]) -> list[Call]:
    """The outermost calls that are more than containers."""
    found = []
    for child in call.children:
        is_container = any(each.name.rpartition(".")[2].isdigit() for each in child.children)
        opens = is_container or not child.name or child not in usable or len(call.children) == 1
        inner = _members(child, usable) if opens else []
        found += inner or ([child] if child in usable else [])
    return found
