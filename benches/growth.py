"""Prints how time and added memory grow with ten times the rows, beside each method's order."""

import json
import subprocess
import sys

from table import duration

SCRIPT = """
import resource, time
import numpy as np, kernalign as ka
rng = np.random.default_rng(0)
x, y = rng.standard_normal((2, {n}, {columns}))
labels = rng.integers(3, size={n})
before, times = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, []
while len(times) < 2 or (sum(times) < 1 and len(times) < 5):
    start = time.perf_counter()
    {call}
    times.append(time.perf_counter() - start)
print([min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before])
"""
UNITS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024

# The call, its columns, the smaller number of rows, and the powers of n in its time and memory.
JOBS = [
    ("ka.cka(x, y, kernel='rbf')", 16, 3000, 2, 1),
    ("ka.cka(x, y, kernel='rbf')", 1, 100_000, 1, 1),
    ("ka.cka(x, y, kernel='linear')", 32, 100_000, 1, 0),
    ("ka.kernel_matrix(x)", 16, 1200, 2, 2),
    ("ka.hsic_test(x, y, n_permutations=99)", 5, 500, 2, 2),
    ("ka.hsic_test(x, y, n_permutations=99)", 1, 20_000, 1, 1),
    ("ka.hsic_test(x, y, null='spectral')", 1, 100_000, 1, 1),
    ("ka.nystrom_factor(x, rank=100)", 16, 50_000, 1, 1),
    ("ka.rff_features(x, rank=100)", 16, 50_000, 1, 1),
    ("ka.hsic_screen(x, labels)", 100, 5000, 1, 1),
    ("ka.tune_kernel(x, labels)", 16, 1500, 2, 1),
    ("ka.QdaModel.fit(x, labels)", 32, 100_000, 1, 1),
]


def measure(call: str, n: int, columns: int) -> tuple[float, float]:
    script = SCRIPT.format(call=call, n=n, columns=columns)
    seconds, units = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    return seconds, units / UNITS_PER_MB


print("| call | rows × columns | time | with 10× the rows | order | memory added, MB | order |")
print("|---|--:|--:|--:|--:|--:|--:|")
for call, columns, n, time_power, memory_power in JOBS:
    (short, small), (long, large) = (measure(call, rows, columns) for rows in (n, 10 * n))
    print(
        f"| `{call}` | {n:,} × {columns} | {duration(short)} | {long / short:.0f}× | "
        f"{10**time_power}× | {small:.0f} → {large:.0f} | {10**memory_power}× |"
    )
