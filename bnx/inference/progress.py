"""What a long query is doing, for whoever listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]
"""Takes the method at work, and the error that it has reached if it knows one."""

_LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


def announce(method: str, error: float | None = None) -> None:
    if listener := _LISTENER.get():
        listener(method, error)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)
