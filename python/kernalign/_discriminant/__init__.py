"""Linear and quadratic discriminant analysis."""

from .models import LdaModel, QdaModel
from .moments import ClassMoments

__all__ = ["ClassMoments", "LdaModel", "QdaModel"]
