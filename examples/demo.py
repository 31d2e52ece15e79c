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


def print_tests() -> None:
    print("\nIndependence tests. y depends on x through x², so their correlation is near 0.")
    print(f"  {'rows':>9}  {'y':<12}{'corr':>7}  {'method':<7}{'null':<12}{'p':>9}{'time':>11}")
    rng = np.random.default_rng(0)
    for n, strength, null in (500, 0.5, "permutation"), (200_000, 0.02, "spectral"):
        x, noise = rng.normal(size=(2, n))
        for name, y in ("dependent", strength * x**2 + noise), ("independent", noise):
            start = time.perf_counter()
            result = ka.hsic_test(x, y, null=null, rng=0)
            milliseconds = 1000 * (time.perf_counter() - start)
            data = f"{n:9,}  {name:<12}{np.corrcoef(x, y)[0, 1]:7.3f}"
            test = f"{result.method:<7}{result.null:<12}{result.pvalue:9.2g}"
            print(f"  {data}  {test}{milliseconds:8.1f} ms")


def main() -> None:
    print("Alignment of each kernel with the class labels. KTA and CKA are 1 for a perfect match;")
    print("HSIC is CKA before normalising, so it has the kernel's units.")
    print_scores("digits", *load_digits(return_X_y=True))
    wine, cultivars = load_wine(return_X_y=True)
    print_scores("wine, standardised", scale(wine), cultivars)
    print_tests()


if __name__ == "__main__":
    main()
