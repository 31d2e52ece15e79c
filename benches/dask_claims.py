"""Measures `kernalign.dask` on clusters of worker processes on this machine: `make bench-dask`.

Name some of the parts (memory, scaling, plain, rates) to run only those. It writes 6.5 GB to a
temporary directory, and reads the peak memory of workers as Linux reports it.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import kernalign as ka
import kernalign.dask as kd
import numpy as np
from distributed import Client, LocalCluster, wait

WORKER_BYTES = 400_000_000
CHUNK_ROWS, COLUMNS, CLASSES = 25_000, 100, 10


@contextmanager
def cluster(workers: int, folder: Path, memory_limit: int = 0) -> Iterator[Client]:
    """Single-threaded workers that have made their imports."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder),
        ) as processes,
        Client(processes) as client,
    ):
        client.run(lambda: kd.__name__)
        yield client


def read_chunk(path: Path, width: int, dtype: str, block_id: Any = None) -> Any:
    offset = block_id[0] * CHUNK_ROWS * width * np.dtype(dtype).itemsize
    return np.fromfile(path, dtype, CHUNK_ROWS * width, offset=offset).reshape(-1, width)


def on_disk(folder: Path, chunks: int, dtype: str = "f8") -> tuple[Any, Any, Any]:
    """Two related arrays and class labels. All chunks share their noise, which saves time."""
    rng = np.random.default_rng(0)
    noise, means = rng.normal(size=(2, CHUNK_ROWS, COLUMNS)), rng.normal(size=(CLASSES, COLUMNS))
    paths = [folder / name for name in ("x", "y", "labels")]
    with paths[0].open("wb") as x, paths[1].open("wb") as y, paths[2].open("wb") as labels:
        for _ in range(chunks):
            classes = rng.integers(CLASSES, size=CHUNK_ROWS)
            for file, own in zip((x, y), noise, strict=True):
                (own + means[classes]).astype(dtype).tofile(file)
            classes.astype(dtype).tofile(labels)

    def opened(path: Path, width: int) -> Any:
        shape, meta = ((CHUNK_ROWS,) * chunks, (width,)), np.empty((0, 0), dtype)
        return da.map_blocks(partial(read_chunk, path, width, dtype), chunks=shape, meta=meta)

    return opened(paths[0], COLUMNS), opened(paths[1], COLUMNS), opened(paths[2], 1)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def worker_record(dask_worker: Any) -> tuple[int, int]:
    """The peak resident bytes of this process, from Linux, and the bytes that it has spilled."""
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return 1024 * int(peak), dask_worker.data.cumulative_metrics["disk-write", "bytes"]


def memory(folder: Path) -> Iterator[str]:
    """`x` alone is four times the memory limit of both workers together."""
    chunks = -(-4 * 2 * WORKER_BYTES // (8 * CHUNK_ROWS * COLUMNS))
    x, y, labels = on_disk(folder, chunks)
    mapped = [
        np.memmap(folder / name, "f8", "r").reshape(len(x), -1) for name in ("x", "y", "labels")
    ]
    cases = {
        "linear `cka`": (
            x.nbytes + y.nbytes,
            lambda: kd.cka(x, y, kernel="linear"),
            lambda: ka.cka(*mapped[:2], kernel="linear"),
        ),
        "`fit_lda`": (
            x.nbytes,
            lambda: kd.fit_lda(x, labels).coef,
            lambda: ka.LdaModel.fit(mapped[0], mapped[2]).coef,
        ),
    }
    yield f"{len(x):,} × {COLUMNS} float64 on disk; two workers of {WORKER_BYTES / 1e6:.0f} MB each"
    yield "| case | data | time | peak of a worker | spilled | within the limit |"
    yield "|---|--:|--:|--:|--:|---|"
    with cluster(2, folder, WORKER_BYTES) as client:
        # A worker that its nanny restarts gets a new address.
        addresses = set(client.nthreads())
        for name, (size, ours, expected) in cases.items():
            seconds, result = timed(ours)
            records = client.run(worker_record)
            peak, spilled = (max(values) for values in zip(*records.values(), strict=True))
            np.testing.assert_allclose(result, expected(), rtol=1e-9, atol=1e-12)
            within = verdict(peak < WORKER_BYTES and set(records) == addresses)
            sizes = f"{peak / 1e6:.0f} MB | {spilled / 1e6:.0f} MB"
            yield f"| {name} | {size / 1e9:.1f} GB | {seconds:.1f} s | {sizes} | {within} |"


def scaling(folder: Path) -> Iterator[str]:
    rows, columns = 60_000, 32
    random = da.random.default_rng(0)
    x, noise = (random.normal(size=(rows, columns), chunks=(10_000, columns)) for _ in range(2))
    seconds, scores = {}, []
    for workers in 1, 2:
        with cluster(workers, folder):
            runs = [timed(lambda: kd.cka(x, x + noise, kernel="rbf")) for _ in range(2)]
        seconds[workers] = min(run[0] for run in runs)
        scores += [run[1] for run in runs]
    assert len(set(scores)) == 1
    ratio = seconds[1] / seconds[2]
    yield "| case | one worker | two workers | ratio | target |"
    yield "|---|--:|--:|--:|---|"
    yield (
        f"| exact RBF `cka`, {rows:,} × {columns} | {seconds[1]:.1f} s | {seconds[2]:.1f} s | "
        f"{ratio:.2f}x | 1.6x, {verdict(ratio >= 1.6)} |"
    )


def centred_first(x: Any, y: Any) -> float:
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    return normalised(x.T @ y, x.T @ x, y.T @ y)


def centred_last(x: Any, y: Any) -> float:
    """One pass, but it loses digits under an offset."""

    def scatter(a: Any, b: Any) -> Any:
        return a.T @ b - da.outer(a.sum(axis=0), b.mean(axis=0))

    return normalised(scatter(x, y), scatter(x, x), scatter(y, y))


def normalised(xy: Any, xx: Any, yy: Any) -> float:
    return float(((xy**2).sum() / da.sqrt((xx**2).sum()) / da.sqrt((yy**2).sum())).compute())


def plain(folder: Path) -> Iterator[str]:
    """The workers have memory to spare, which the expression that centres first needs."""
    contenders = {
        "ours": partial(kd.cka, kernel="linear"),
        "centred first": centred_first,
        "centred last": centred_last,
    }
    yield f"| linear `cka` | {' | '.join(contenders)} | ratio to the faster | target |"
    yield "|---|--:|--:|--:|--:|---|"
    with cluster(2, folder):
        for dtype, tolerance in ("float64", 1e-9), ("float32", 1e-4):
            x, y, _ = on_disk(folder, 40, dtype)
            runs = [[timed(partial(f, x, y)) for f in contenders.values()] for _ in range(3)]
            seconds, scores = np.array(runs).T
            np.testing.assert_allclose(scores, scores[0, 0], rtol=tolerance)
            ours, *theirs = seconds.min(axis=1)
            times, ratio = " | ".join(f"{t:.2f} s" for t in (ours, *theirs)), min(theirs) / ours
            case = f"{len(x):,} × {COLUMNS} {dtype}"
            yield f"| {case} | {times} | {ratio:.2f}x | 1x, {verdict(ratio >= 1)} |"


def rates(folder: Path) -> Iterator[str]:
    """What the estimates for a billion rows start from. The data is in the workers' memory."""
    rows, random = 1_000_000, da.random.default_rng(0)
    yield f"| {rows:,} rows on two workers | time |"
    yield "|---|--:|"
    with cluster(2, folder):
        x, y = (random.normal(size=(rows, 10), chunks=(125_000, 10)).persist() for _ in range(2))
        wide = random.normal(size=(rows, COLUMNS), chunks=(125_000, COLUMNS)).persist()
        labels = random.integers(CLASSES, size=rows, chunks=125_000).persist()
        wait([x, y, wide, labels])
        cases = {
            "`hsic_test`, exact, one column each": lambda: kd.hsic_test(x[:, 0], y[:, 0], rng=0),
            "`hsic_test`, Nyström, ten columns each": lambda: kd.hsic_test(x, y, rng=0),
            f"`fit_lda`, {COLUMNS} columns": lambda: kd.fit_lda(wide, labels),
            f"`fit_qda`, {COLUMNS} columns": lambda: kd.fit_qda(wide, labels),
        }
        for name, work in cases.items():
            yield f"| {name} | {timed(work)[0]:.1f} s |"


PARTS = {part.__name__: part for part in (memory, scaling, plain, rates)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part")
    for name in parser.parse_args().parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            print(*PARTS[name](Path(folder)), "", sep="\n", flush=True)
