"""Compare PyTorch models layer by layer."""

from ._compare import compare_models

__all__ = ["compare_models"]
