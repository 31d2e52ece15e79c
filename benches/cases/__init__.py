"""The table of cases: one file of rows for each feature."""

from cases import approximations, discriminants, layers, scores, screening

_FEATURES = (scores, discriminants, approximations, screening, layers), independence

SPEED = [case for feature in _FEATURES for case in feature.SPEED]
MEMORY = [case for feature in _FEATURES for case in feature.MEMORY]
