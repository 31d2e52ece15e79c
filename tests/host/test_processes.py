import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from operator import call

import joblib
import kernalign as ka
import pytest
from support import TIMEOUT

from .child import in_child, linux_only
from .entry_points import ENTRY_POINTS, MEDIUM, plain

pytestmark = pytest.mark.usefixtures("restore_threads")


@pytest.fixture(scope="module")
def calls():
    data = MEDIUM()
    return [entry.prepare(data) for entry in ENTRY_POINTS]


@pytest.fixture(scope="module")
def assert_as_here(calls):
    expected = [plain(each()) for each in calls]

    def check(results):
        outcomes = zip(ENTRY_POINTS, results, expected, strict=True)
        assert [entry.name for entry, result, own in outcomes if plain(result) != own] == []

    return check


def call_all(calls):
    return [each() for each in calls]


@linux_only
def test_fork_while_another_thread_computes(calls, assert_as_here):
    ka.set_num_threads(2)
    x, done = MEDIUM().x, threading.Event()
    score = partial(ka.cka, x, x**2, kernel="rbf")

    def compute():
        while not done.is_set():
            score()

    thread = threading.Thread(target=compute)
    thread.start()
    try:
        assert [in_child(score) for _ in range(10)] == [score()] * 10
    finally:
        done.set()
        thread.join()
    assert_as_here(in_child(call_all, calls))


@linux_only
def test_fork_while_another_thread_builds_a_kernel():
    inside, go_on = threading.Event(), threading.Event()

    class Slow(float):
        def __float__(self):
            inside.set()
            go_on.wait(2 * TIMEOUT)
            return 1.0

    thread = threading.Thread(target=ka.RBF, kwargs={"gamma": Slow(1)})
    thread.start()
    try:
        assert inside.wait(TIMEOUT)
        assert in_child(ka.RBF, 2.0) == ka.RBF(2.0)
    finally:
        go_on.set()
        thread.join()


def test_spawn(calls, assert_as_here):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_as_here(list(pool.map(call, calls, timeout=TIMEOUT)))


def test_joblib_with_memory_mapped_arguments_and_its_thread_limit(calls, assert_as_here):
    with joblib.parallel_config("loky", inner_max_num_threads=3, max_nbytes=0):
        tasks = map(joblib.delayed(call), [ka.get_num_threads, *calls])
        threads, *results = joblib.Parallel(2, timeout=TIMEOUT)(tasks)
    assert threads == 3
    assert_as_here(results)
