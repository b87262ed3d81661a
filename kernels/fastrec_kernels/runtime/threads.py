"""The one thread scheduler.

Numba's ``parallel=True`` aborts when two Python threads call it, or kills a forked child. So kernels are
serial, and run over chunks on these threads. Chunks depend on the job alone, never on the thread count,
which makes results the same on any number of threads.
"""

import contextlib
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, TypeVar

import threadpoolctl

from .forks import renew_after_forks
from .machine import usable_cores

Result = TypeVar("Result")

_WORTH_A_THREAD = 100_000

_budget: ContextVar[int | None] = ContextVar("thread_budget", default=None)
_outer_failed: ContextVar[Callable[[], bool]] = ContextVar("outer_failed", default=lambda: False)


class _Abandoned(BaseException):
    """Unwinds a nested job whose outer job has failed or was interrupted."""


class _Pool:
    """Daemon threads, started on demand. The standard pool refuses all work once the main thread has ended."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[tuple[Future[None], Callable[[], None]]] = queue.SimpleQueue()
        self.lock, self.n_spare = threading.Lock(), 0

    def submit(self, job: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        if self._count_spare(-1) < 0:
            self._count_spare(1)
            try:
                threading.Thread(target=self._serve, name="fastrec", daemon=True).start()
            except RuntimeError:  # no more threads may start, so the caller does the work
                return future
        self.jobs.put((future, job))
        return future

    def _count_spare(self, change: int) -> int:
        with self.lock:
            self.n_spare += change
            return self.n_spare

    def _serve(self) -> None:
        while True:
            self._run(*self.jobs.get())

    def _run(self, future: Future[None], job: Callable[[], None]) -> None:
        is_wanted, failure = future.set_running_or_notify_cancel(), None
        try:
            if is_wanted:
                job()
        except BaseException as error:
            failure = error
        self._count_spare(1)  # before the caller goes on, or its next job would start another thread
        if is_wanted:
            future.set_exception(failure) if failure else future.set_result(None)


def _start_pool() -> None:
    global _pool, _blas_lock
    _pool, _blas_lock = _Pool(), threading.RLock()


_pool: _Pool
_blas_lock: Any
_start_pool()
renew_after_forks(_start_pool)  # a child inherits the pool, but not its threads


def available() -> int:
    """The threads that the current call may use."""
    if budget := _budget.get():
        return budget
    cores = usable_cores()
    # joblib and Dask tell each worker process its share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(share) or cores) if share.isdecimal() else cores


@contextlib.contextmanager
def limit(n_threads: int | None) -> Iterator[None]:
    """Use ``n_threads`` inside the block; None keeps the present number."""
    token = _budget.set(n_threads or _budget.get())
    try:
        yield
    finally:
        _budget.reset(token)


@functools.cache
def _blas(_with_scipy: int) -> Any:
    """The loaded BLAS libraries. SciPy brings its own, so they are looked up again once it is imported."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


@contextlib.contextmanager
def blas_limit(n_threads: int) -> Iterator[None]:
    """Hold BLAS to a thread count. Small products want 1: idle BLAS threads spin on the cores that ours need."""
    with _blas_lock, contextlib.ExitStack() as stack:  # threadpoolctl's own limit takes ten times as long
        for library in _blas(len(sys.modules.keys() & {"scipy.linalg"})):
            stack.callback(library.set_num_threads, library.get_num_threads())
            library.set_num_threads(n_threads)
        yield


def spread(
    work: Callable[[int, int], Result],
    size: int,
    chunk: int = 1,
    on_progress: Callable[[int], object] | None = None,
) -> list[Result]:
    """Call ``work(start, stop)`` over ``range(size)`` in chunks, and return the results in order.

    The caller works too, so it sees Ctrl-C after each chunk. A job of one chunk never leaves its thread.
    """
    if 0 < size <= chunk and not on_progress:
        return [work(0, size)]
    n_chunks = -(-size // chunk)
    results: list[Any] = [None] * n_chunks
    pending = iter(range(n_chunks))
    failed, outer_failed = False, _outer_failed.get()
    lock = threading.Lock()

    def drain() -> None:
        nonlocal failed
        try:
            while not failed:
                if outer_failed():
                    raise _Abandoned
                with lock:
                    index = next(pending, None)
                if index is None:
                    return
                start, stop = index * chunk, min(size, (index + 1) * chunk)
                results[index] = work(start, stop)
                if on_progress:
                    on_progress(stop - start)
        except BaseException:
            failed = True
            raise

    def drain_alone() -> None:
        token = _outer_failed.set(lambda: failed)  # a nested job stops with this one
        try:
            with limit(1):  # every thread is busy already, so nested jobs stay where they are
                drain()
        except _Abandoned:
            pass  # the thread that failed first raises the real error
        finally:
            _outer_failed.reset(token)

    n_helpers = min(available(), n_chunks) - 1 if n_chunks > 1 else 0
    if not n_helpers:
        drain()
        return results
    helpers = [_pool.submit(drain_alone) for _ in range(n_helpers)]
    try:
        drain_alone()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def side_by_side(calls: list[Callable[[], Result]], n_elements: int) -> list[Result]:
    """The results of calls that each pass over so many elements. Few are not worth waking a thread."""
    if n_elements < _WORTH_A_THREAD:
        return [call() for call in calls]
    return spread(lambda index, _: calls[index](), len(calls))
