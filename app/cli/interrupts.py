"""Ctrl-C and SIGTERM: unwind if the program can, and end within seconds even if it cannot."""

import os
import signal
import socket
import sys
import threading
import time
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_UNWIND = 3
_SHOW_CURSOR = "\x1b[?25h"


class Interrupted(BaseException):
    """In place of `KeyboardInterrupt`, which Typer would swallow."""


class Interrupts:
    """`exit_code` is set once a signal has come, whatever a library made of the exception."""

    def __init__(self, message: str) -> None:
        self.message = message
        self.exit_code: int | None = None
        # Python runs a handler only between bytecodes, but writes to this socket at once.
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        threading.Thread(target=self._end_if_stuck, daemon=True).start()
        for number in _SIGNALS:
            signal.signal(number, self._unwind)

    def _unwind(self, number: int, _frame: FrameType | None) -> None:
        # Wrappers pass a signal on a second time, which must not cut the clean-up short.
        if self.exit_code is None:
            self.exit_code = 128 + number
            sys.unraisablehook = lambda _: None
            raise Interrupted

    def _end_if_stuck(self) -> None:
        while (number := self._reader.recv(1)[0]) not in _SIGNALS:
            pass
        time.sleep(_SECONDS_TO_UNWIND)
        # Not through Rich, whose lock the stuck thread may hold. Workers end when this does.
        cursor = _SHOW_CURSOR if sys.stderr.isatty() else ""
        try:
            os.write(sys.stderr.fileno(), f"{cursor}{self.message}\n".encode())
        finally:
            os._exit(128 + number)
