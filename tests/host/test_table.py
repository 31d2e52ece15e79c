import inspect

import kernalign as ka
from kernalign import sklearn as ks

from .entry_points import ENTRY_POINTS, TRIVIAL

DISPLAYS = ("plot", "to_frame")


def public_callables():
    for module in ka, ks:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value):
                yield name
            elif inspect.isclass(value):
                for method, member in inspect.getmembers(value, inspect.isroutine):
                    is_ours = (getattr(member, "__module__", "") or "").startswith("kernalign")
                    if is_ours and not method.startswith("_") and method not in DISPLAYS:
                        yield f"{name}.{method}"


def test_the_table_holds_every_entry_point():
    listed = {entry.name for entry in ENTRY_POINTS} | TRIVIAL
    assert listed == {*public_callables(), "KernelMatrix"}
