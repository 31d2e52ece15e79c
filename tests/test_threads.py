import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import kernalign as ka
import numpy as np
import pytest
from support import (
    ENDLESS_CALL,
    TIMEOUT,
    dependent_samples,
    each_dtype,
    posix_only,
    python_command,
    run_python,
)
from threadpoolctl import threadpool_limits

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


@pytest.mark.parametrize("count", ["1", "7"])
def test_omp_num_threads(count):
    assert run_python("print(ka.get_num_threads())", OMP_NUM_THREADS=count) == count


def test_calls_from_several_python_threads():
    x, y = dependent_samples(1100)
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda _: ka.cka(x, y, kernel="rbf"), range(8)))
    np.testing.assert_array_equal(scores, ka.cka(x, y, kernel="rbf"))


@posix_only
def test_a_forked_child_can_use_the_pool():
    script = """
        import os, signal
        ka.set_num_threads(2)
        x, y = rng.normal(size=(2, 3000, 8))
        expected = ka.cka(x, y, kernel="rbf")
        if os.fork() == 0:
            signal.alarm(30)
            os._exit(ka.cka(x, y, kernel="rbf") != expected)
        print(os.wait()[1], ka.cka(x, y, kernel="rbf") == expected)
    """
    assert run_python(script) == "0 True"


def test_the_gil_is_released():
    other_thread = """
        import os, sys, threading, time
        def exit_during_the_call(main=threading.get_ident()):
            sightings = 0
            while sightings < 30:
                time.sleep(0.01)
                module = sys._current_frames()[main].f_globals["__name__"]
                sightings += module.startswith("kernalign")
            os._exit(0)
        threading.Thread(target=exit_during_the_call, daemon=True).start()
    """
    assert run_python(other_thread, ENDLESS_CALL, "sys.exit(1)") == "started"


@posix_only
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_call_and_leaves_the_library_usable(threads):
    script = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ka.set_num_threads({threads})
        try:
            exec({ENDLESS_CALL!r})
        except KeyboardInterrupt:
            print(round(ka.cka(x[:3000], x[:3000], kernel="rbf"), 3))
    """
    with subprocess.Popen(python_command(script), stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "started\n"
            time.sleep(0.4)  # Lets the call get past its input checks.
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=TIMEOUT)[0] == "1.0\n"
        finally:
            child.kill()
