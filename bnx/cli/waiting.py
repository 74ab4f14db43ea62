"""A status line on a terminal, while a command has worked for some time without a word."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

_PATIENCE, _TICK = 2.0, 0.2  # seconds
_ERASE = "\r\x1b[K"


class _Status:
    def __init__(self) -> None:
        self._lock, self._is_shown, self._is_over = threading.Lock(), False, threading.Event()
        self._start, self._doing = time.monotonic(), "working"

    def hear(self, method: str, error: float | None) -> None:
        is_known = error is not None and error < 1
        self._doing = f"method {method}" + (f", error {error:.1g} so far" if is_known else "")

    def run(self) -> None:
        cpu = time.process_time()
        while not self._is_over.wait(_TICK):
            # A command that waits for its input is not at work, and its user may be typing.
            is_busy, cpu = time.process_time() - cpu > _TICK / 20, time.process_time()
            if (seconds := time.monotonic() - self._start) > _PATIENCE and is_busy:
                with self._lock, suppress(OSError):
                    if not self._is_over.is_set():
                        self._is_shown = True
                        self._put(f"{_ERASE}bnx: {self._doing} ({seconds:.0f} s)")

    @contextmanager
    def aside(self, for_good: bool) -> Iterator[None]:
        with self._lock:
            if for_good:
                self._is_over.set()
            if self._is_shown:
                self._is_shown = False
                with suppress(OSError):
                    self._put(_ERASE)
            yield

    @staticmethod
    def _put(text: str) -> None:
        """Past Python's buffer, whose lock a forked worker could inherit."""
        os.write(sys.stderr.fileno(), text.encode())


_STATUS = _Status()


@contextmanager
def showing_status() -> Iterator[None]:
    if sys.stderr is None or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    from bnx.inference.progress import listening

    threading.Thread(target=_STATUS.run, daemon=True).start()
    try:
        with listening(_STATUS.hear):
            yield
    finally:
        end_status()


def status_aside() -> AbstractContextManager[None]:
    """For writing a message in its place."""
    return _STATUS.aside(for_good=False)


def end_status() -> None:
    """Before output or a progress bar takes the terminal."""
    with _STATUS.aside(for_good=True):
        pass
