"""PyTorch, or an error that says how to install it."""

from .._extras import require

torch = require("torch", "torch", "torch")
