from concurrent.futures import ThreadPoolExecutor
from functools import cache

import kernalign as ka
import pytest
from support import ROOT, dependent_samples, each_dtype, run_python
from threadpoolctl import threadpool_limits

from .child import linux_only
from .entry_points import MEDIUM, each_entry_point, plain

pytestmark = pytest.mark.usefixtures("restore_threads")


@each_dtype
def test_results_have_the_same_bits_at_any_thread_count(dtype):
    x, y = dependent_samples(2100, 9, 2, dtype)
    tall, wide = dependent_samples(20_000, 70, 40, dtype), dependent_samples(300, 900, 700, dtype)

    def results(threads):
        ka.set_num_threads(threads)
        assert ka.get_num_threads() == threads
        k = ka.kernel_matrix(x)
        return [
            hash(k.tobytes()),
            ka.median_bandwidth(x),
            ka.alignment_stats(x, y, kernel="rbf"),
            ka.hsic(x, y, kernel="distance", unbiased=True),
            ka.alignment_stats(k, k.T),
            ka.alignment_stats(k, y.argmax(axis=1)),
            ka.alignment_stats(*tall, kernel="linear"),
            ka.alignment_stats(*wide, kernel="linear"),
        ]

    assert results(1) == results(2) == results(5)


@pytest.mark.parametrize("count", [0, -1])
def test_a_thread_count_must_be_positive(count):
    with pytest.raises(ka.InvalidInputError):
        ka.set_num_threads(count)


def test_threadpoolctl():
    ka.set_num_threads(3)
    with threadpool_limits(limits=1):
        assert ka.get_num_threads() == 1
    assert ka.get_num_threads() == 3


@pytest.mark.parametrize("limit", [0, -1])
def test_a_limit_that_means_no_limit_gives_the_default(limit):
    script = f"""
        from threadpoolctl import threadpool_limits
        ka.set_num_threads(2)
        with threadpool_limits({limit}):
            print(ka.get_num_threads())
        print(ka.get_num_threads())
    """
    assert run_python(script, OMP_NUM_THREADS="5").split() == ["5", "2"]


@pytest.mark.parametrize("count", ["1", "7"])
def test_omp_num_threads(count):
    assert run_python("print(ka.get_num_threads())", OMP_NUM_THREADS=count) == count


@cache
def medium_data():
    return MEDIUM()


@each_entry_point
def test_concurrent_calls_give_the_result_of_one_thread(entry):
    call = entry.prepare(medium_data())
    ka.set_num_threads(1)
    expected = plain(call())
    ka.set_num_threads(3)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: plain(call()), range(3))) == [expected] * 3


@pytest.mark.parametrize("size", [2, 5])
def test_threads_that_share_an_accumulator_lose_no_rows(size):
    x, labels = medium_data().x, medium_data().labels
    moments, minibatch = ka.ClassMoments(), ka.MinibatchCKA()

    def add(start):
        rows = slice(start, start + size)
        moments.update(x[rows], labels[rows])
        minibatch.update([x[rows]])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, list(range(0, len(x), size)) * 5))
    assert moments.counts.sum() == minibatch.n_samples == 5 * len(x)


@linux_only
@pytest.mark.parametrize(("limit", "omp", "helpers"), [(None, "1", 0), (2, "5", 1)])
def test_no_entry_point_starts_more_threads_than_allowed(limit, omp, helpers):
    script = f"""
        import pathlib, sys, threadpoolctl
        sys.path.insert(0, {str(ROOT / "tests")!r})
        from host.entry_points import ENTRY_POINTS, MEDIUM
        data = MEDIUM()
        with threadpoolctl.threadpool_limits({limit}):
            for entry in ENTRY_POINTS:
                entry.prepare(data)()
        names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
        print(sum(name.startswith("kernalign") for name in names))
    """
    assert run_python(script, OMP_NUM_THREADS=omp) == str(helpers)
