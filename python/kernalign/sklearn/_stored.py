"""The pickle format of the estimators."""

from typing import Any

from .._stored import Stored


class StoredEstimator(Stored):
    """Pickles a format version with the parameters and the fitted attributes."""

    def _state(self) -> dict[str, Any]:
        return vars(self)
