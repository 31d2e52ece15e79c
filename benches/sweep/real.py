"""The real tables that come with scikit-learn and statsmodels."""

from functools import cache

import pandas as pd
from sklearn import datasets
from statsmodels import datasets as studies

BUNDLED = "breast_cancer", "diabetes", "digits", "wine"
# Each with the column that it is meant to explain.
STUDIES = {
    "anes96": "PID",
    "fair": "affairs",
    "macrodata": "realint",
    "modechoice": "choice",
    "randhie": "mdvis",
    "star98": "NABOVE",
}


@cache
def tables() -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    found = {
        name: getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True) for name in BUNDLED
    }
    for name, target in STUDIES.items():
        frame = getattr(studies, name).load_pandas().data
        found[name] = frame.drop(columns=target), frame[target]
    return found
