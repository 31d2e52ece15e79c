"""Measures the peak resident memory of a whole process, before and after one call."""

import subprocess
import sys
from typing import Any

import pytest
from cases import MEMORY
from table import MemoryCase

SCRIPT = """
import resource
import numpy as np
import kernalign as ka
rng = np.random.default_rng(0)
{case.setup}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
{case.call}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
# A process inherits its parent's peak, so a small one stands between pytest and the script.
LAUNCHER = "import subprocess, sys; sys.exit(subprocess.call([sys.executable, '-c', sys.argv[1]]))"
BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


@pytest.mark.parametrize("case", MEMORY, ids=lambda case: case.name)
def test_peak(case: MemoryCase, record_property: Any) -> None:
    output = subprocess.check_output([sys.executable, "-c", LAUNCHER, SCRIPT.format(case=case)])
    before, after = (int(units) * BYTES_PER_UNIT / 1e6 for units in output.split())
    record_property("memory", (case, before, after))
