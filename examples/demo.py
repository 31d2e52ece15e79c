"""How well does each kernel match the classes of scikit-learn's digits and wine data?"""

import time

import kernalign as ka
import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits, load_wine
from sklearn.preprocessing import scale

KERNELS = ("rbf", "laplacian", "matern", "linear", "cosine", "polynomial", "distance")


def print_scores(name: str, x: NDArray[np.float64], labels: NDArray[np.int64]) -> None:
    print(f"\n{name}: {len(x):,} samples, {x.shape[1]} features, {len(set(labels))} classes")
    print(f"  {'kernel':<12}{'KTA':>8}{'CKA':>8}{'HSIC':>12}{'time':>11}")
    for kernel in KERNELS:
        start = time.perf_counter()
        stats = ka.alignment_stats(x, labels, kernel=(kernel, "delta"))
        milliseconds = 1000 * (time.perf_counter() - start)
        scores = f"{stats.kta:8.3f}{stats.cka:8.3f}{stats.hsic:12.3e}"
        print(f"  {kernel:<12}{scores}{milliseconds:8.1f} ms")
    shuffled = np.random.default_rng(0).permutation(labels)
    chance = ka.cka(x, shuffled, kernel=("rbf", "delta"))
    print(f"  With shuffled labels, the CKA of rbf falls to {chance:.3f}.")


def main() -> None:
    print("Alignment of each kernel with the class labels. KTA and CKA are 1 for a perfect match;")
    print("HSIC is CKA before normalising, so it has the kernel's units.")
    print_scores("digits", *load_digits(return_X_y=True))
    wine, cultivars = load_wine(return_X_y=True)
    print_scores("wine, standardised", scale(wine), cultivars)


if __name__ == "__main__":
    main()
