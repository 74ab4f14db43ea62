"""Running a function over chunks in order: here, on this machine's cores, or on a Dask cluster."""

import logging
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from bnx.errors import BnxError, LimitError
from bnx.formats.table import Chunk
from bnx.version import __version__

Output = TypeVar("Output")

_AHEAD = 3  # chunks in flight for each worker, which bounds the memory
_POLL_SECONDS = 2

_Pool = tuple[Any, int, Callable[[Future[Any]], Any]]
"""An executor, its number of workers, and how to wait for a result."""


def in_order(
    function: Callable[[Chunk], Output],
    chunks: Iterable[Chunk],
    jobs: int,
    scheduler: str | None,
    worker_timeout: float = 30,
) -> Iterator[Output]:
    """`function` must be pure, since a cluster runs a chunk again if its worker dies.

    A cluster may be without any worker for `worker_timeout` seconds.
    """
    if jobs == 1 and not scheduler:
        yield from map(function, chunks)
        return
    pool = _cluster(scheduler, worker_timeout) if scheduler else _cores(jobs)
    with pool as (executor, workers, result):
        pending: deque[Any] = deque()
        for chunk in chunks:
            pending.append(executor.submit(function, chunk))
            while pending and (chunk.awaited or len(pending) > _AHEAD * workers):
                yield result(pending.popleft())
        while pending:
            yield result(pending.popleft())


@contextmanager
def _cores(jobs: int) -> Iterator[_Pool]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(jobs, get_context("spawn"), initializer=_follow_parent)
    try:
        yield pool, jobs, Future.result
    except BrokenProcessPool:
        raise LimitError(
            "a worker process died, perhaps for lack of memory; lower --jobs"
        ) from None
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even in the middle of a chunk."""
    import multiprocessing
    import threading

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str, worker_timeout: float) -> Iterator[_Pool]:
    try:
        import distributed
    except ImportError:
        raise BnxError('--scheduler needs Dask: in a clone of bnx, pip install ".[dask]"') from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BnxError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def result(future: Future[Output]) -> Output:
        # Dask keeps a task waiting for ever if no worker is left.
        while not wait([future], _POLL_SECONDS).done:
            _require_worker(client, worker_timeout)
        return future.result()

    with client:
        try:
            _require_worker(client, worker_timeout)
            if set(client.run(_version).values()) != {__version__}:
                raise ImportError
            yield client.get_executor(pure=False), sum(client.nthreads().values()), result
        except ImportError:
            raise BnxError(f"every Dask worker needs bnx {__version__}") from None
        except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
            raise LimitError(f"the Dask cluster could not finish: {error}") from None


def _require_worker(client: Any, timeout: float) -> None:
    if client.nthreads():
        return
    logging.getLogger(__name__).warning(
        "bnx: the Dask cluster has no worker; waiting %g seconds for one", timeout
    )
    try:
        client.wait_for_workers(1, timeout=timeout)
    except TimeoutError:
        raise LimitError(
            f"the Dask cluster has had no worker for {timeout:g} seconds; start one and run again"
        ) from None


def _version() -> str:
    return __version__
