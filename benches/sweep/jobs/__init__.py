"""One function for each job: it draws a case, and says how we and the peers do it."""

from sweep.jobs import (
    blockwise,
    classifiers,
    independence,
    matrices,
    networks,
    samples,
    scores,
    search,
    tables,
)

_FEATURES = (
    blockwise,
    classifiers,
    independence,
    matrices,
    networks,
    samples,
    scores,
    search,
    tables,
)

JOBS = [job for feature in _FEATURES for job in feature.JOBS]
