import signal
from functools import lru_cache, partial

import kernalign as ka
import numpy as np
import pytest
from support import run_python

from .child import in_child, linux_only
from .entry_points import ENTRY_POINTS, PAIRS, SMALL, WIDE, Data, each, plain
from .interrupts import MAX_DELAY, assert_ctrl_c_stops, longest_deaf_spell

pytestmark = linux_only


@pytest.fixture(scope="module")
def made():
    """Makes data, and keeps the last for the next test."""
    return lru_cache(maxsize=1)(lambda make: make())


@each(sorted((entry for entry in ENTRY_POINTS if entry.long), key=lambda entry: repr(entry.long)))
def test_other_threads_run_and_ctrl_c_leaves_the_library_usable(entry, made):
    long, short = entry.prepare(made(entry.long)), entry.prepare(SMALL())

    def interrupt_and_go_on():
        ka.set_num_threads(2)
        assert_ctrl_c_stops(long)
        return plain(short())

    assert in_child(interrupt_and_go_on) == plain(short())


def test_ctrl_c_with_one_thread():
    data = PAIRS()

    def interrupt():
        ka.set_num_threads(1)
        assert_ctrl_c_stops(partial(ka.cka, data.x, data.y, kernel="rbf"))

    in_child(interrupt)


def many_frequencies():
    return partial(ka.rff_features, Data(4, 30_000).x, rank=2_000)


def many_classes():
    x = Data(2_800, 1_400).x
    return partial(ka.LdaModel.fit, x, np.arange(len(x)) // 2, shrinkage=0.5)


def many_labels():
    labels = np.random.default_rng(0).integers(500_000, size=2_000_000)
    return partial(ka.cka, labels, labels[::-1], kernel="delta")


def many_rows():
    data = Data(2_000_000, 8)
    return partial(ka.hsic_test, data.x, data.labels, kernel=("linear", "delta"))


@pytest.mark.parametrize(
    ("prepare", "seconds"),
    [(many_frequencies, 0.6), (many_classes, 4), (many_labels, 2), (many_rows, 2)],
)
def test_the_later_steps_of_a_call_listen_too(prepare, seconds):
    assert in_child(lambda: longest_deaf_spell(prepare(), seconds)) < MAX_DELAY


def test_an_interrupted_update_changes_nothing():
    data = WIDE()
    moments, minibatch = ka.ClassMoments(), ka.MinibatchCKA()

    def interrupt(accumulator, start, rest):
        before = plain(accumulator.update(*start))
        assert_ctrl_c_stops(partial(accumulator.update, *rest))
        assert plain(accumulator) == before

    in_child(interrupt, moments, data.head(8), (data.x, data.labels))
    in_child(interrupt, minibatch, [[data.x[:8]]], [[data.x]])


def test_the_exception_of_any_signal_handler_arrives_unchanged():
    def time_out(*_):
        raise TimeoutError("my own")

    def call():
        data = PAIRS()
        signal.signal(signal.SIGALRM, time_out)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(TimeoutError, match="my own"):
            ka.cka(data.x, data.y, kernel="rbf")

    in_child(call)


@pytest.mark.parametrize("seconds", [0.005, 0.2], ids=["before its first poll", "later"])
def test_python_can_exit_while_a_daemon_thread_is_in_a_call(seconds):
    script = f"""
        import os, sys, threading, time
        os.dup2(1, 2)
        x = rng.normal(size=(200_000, 6))
        threading.Thread(target=ka.cka, args=(x, x), kwargs=dict(kernel="rbf"), daemon=True).start()
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        sys.slow = SlowExit()
        time.sleep({seconds})
    """
    assert run_python(script) == ""
