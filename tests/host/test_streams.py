"""A call gives its result whatever has become of `sys.stderr`."""

import io
import sys

import kernalign as ka
import pytest
from kernalign import _progress
from support import dependent_samples


class Logger:
    def write(self, text):
        pass


class LostReader(io.StringIO):
    def isatty(self):
        return True

    def write(self, text):
        raise BrokenPipeError


def closed():
    stream = io.StringIO()
    stream.close()
    return stream


@pytest.mark.parametrize("progress", [None, True])
@pytest.mark.parametrize("stream", [Logger, LostReader, closed, lambda: None])
def test_a_long_call(stream, progress, monkeypatch):
    x, y = dependent_samples(12_000)
    expected = ka.cka(x, y, kernel="matern", progress=False)
    shown, show = [], _progress.Bar.show
    monkeypatch.setattr(_progress.Bar, "show", lambda *args: shown.append(show(*args)))
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    assert ka.cka(x, y, kernel="matern", progress=progress) == expected
    assert shown
