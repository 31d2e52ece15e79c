"""The table of cases: one file of rows for each feature."""

from cases import approximations, discriminants, layers, scores, screening, search

_FEATURES = (scores, discriminants, approximations, screening, layers, search)

SPEED = [case for feature in _FEATURES for case in feature.SPEED]
MEMORY = [case for feature in _FEATURES for case in feature.MEMORY]
