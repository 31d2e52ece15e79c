import contextlib
import os
import select
import subprocess

import pytest
from support import ENDLESS_CALL, TIMEOUT, python_command

termios = pytest.importorskip("termios")


def test_a_long_call_shows_a_bar_only_on_a_terminal_and_unless_declined():
    with contextlib.ExitStack() as cleanup:

        def start(script, *, terminal):
            reader, writer = os.openpty() if terminal else os.pipe()
            cleanup.callback(os.close, reader)
            cleanup.callback(os.close, writer)
            if terminal:
                termios.tcsetwinsize(writer, (24, 80))
            command = python_command("ka.set_num_threads(1)", script)
            child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=writer)
            cleanup.enter_context(child)
            cleanup.callback(child.kill)
            assert child.stdout.readline() == b"started\n"
            return reader

        # The quiet calls start first, so they are overdue by the time the bar appears.
        declined = start(ENDLESS_CALL.replace("kernel=", "progress=False, kernel="), terminal=True)
        piped = start(ENDLESS_CALL, terminal=False)
        shown = start(ENDLESS_CALL, terminal=True)
        assert select.select([shown], [], [], TIMEOUT)[0]
        assert b"%|" in os.read(shown, 4096)
        assert select.select([declined, piped], [], [], 0)[0] == []
