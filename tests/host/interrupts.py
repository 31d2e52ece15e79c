"""Pressing Ctrl-C during a call, from another Python thread."""

import contextlib
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

# All times are the calling thread's CPU time, which other load on the machine does not stretch.
MAX_DELAY = 0.5
HEAD_START = 0.03


def assert_ctrl_c_stops(call):
    """The signal is sent only once `call` has made progress while another thread held the GIL."""
    clock = time.pthread_getcpuclockid(threading.get_ident())
    sent = []

    def press():
        progress = 0.0
        while progress < HEAD_START:
            time.sleep(0.002)
            before, until = time.clock_gettime(clock), time.monotonic() + 0.02
            while time.monotonic() < until:
                pass
            progress += time.clock_gettime(clock) - before
        sent.append(time.clock_gettime(clock))
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setswitchinterval(1.0)  # So that `press` keeps the GIL while it spins.
    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    assert time.clock_gettime(clock) - sent[0] < MAX_DELAY


def longest_deaf_spell(call, seconds):
    """The longest time for which `call` runs no signal handler, over its first `seconds`."""
    times = [time.thread_time()]

    def handler(*_):
        times.append(time.thread_time())
        if times[-1] - times[0] > seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    with contextlib.suppress(KeyboardInterrupt):
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    return max(np.diff([*times, time.thread_time()]))
