"""Optional dependencies, imported on first use."""

from importlib import import_module
from typing import Any


def require(module: str, package: str, extra: str) -> Any:
    """Import `module`, or say which package to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this part of kernalign needs {package}: run `pip install {package}`, or "
            f'`pip install ".[{extra}]"` in a clone of kernalign',
            name=error.name,
        ) from error


def axes(ax: Any) -> Any:
    """The given matplotlib axes, or those of a new figure."""
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", "matplotlib", "plot").subplots(layout="constrained")[1]
