"""Many jobs over the same data, on whatever joblib backend is active."""

import contextlib
import functools
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastrec._runtime import progress
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.forks import imported


class _Parcel:
    """Shared data, pickled once. A worker process unpacks it once, and keeps only the latest."""

    def __init__(self, content: Any) -> None:
        cloudpickle = imported("cloudpickle")  # it also carries model classes that were defined in a script or notebook
        self.name, self.payload = uuid.uuid4().hex, cloudpickle.dumps(content)

    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Parcel) and self.name == other.name


@functools.lru_cache(maxsize=1)
def _unpack(parcel: _Parcel) -> Any:
    return pickle.loads(parcel.payload)


def _run_with_parcel(job: Callable[[Any, Any], Any], parcel: _Parcel, n_threads: int, task: Any) -> Any:
    return _run_with_share(job, _unpack(parcel), n_threads, task)


def _run_with_share(job: Callable[[Any, Any], Any], shared: Any, n_threads: int, task: Any) -> Any:
    with threads.limit(n_threads):
        return job(shared, task)


def _run_on_dask(job: Callable[[Any, Any], Any], name: str, task: Any) -> Any:
    import distributed

    # Dask runs as many tasks at once as a worker has threads, so each task keeps to one.
    shipment: Any = distributed.get_worker().plugins[name]
    return _run_with_share(job, shipment.content(), 1, task)


@contextlib.contextmanager
def _shipped(client: Any, shared: Any) -> Iterator[str]:
    """Send data to every Dask worker once. Unlike scattered data, a plugin also reaches a worker's replacement."""
    import distributed

    class Shipment(distributed.WorkerPlugin):
        def __init__(self, parcel: _Parcel) -> None:
            self.parcel = parcel

        def content(self) -> Any:
            return _unpack(self.parcel)

        def teardown(self, worker: Any) -> None:
            _unpack.cache_clear()

    parcel = _Parcel(shared)
    client.register_plugin(Shipment(parcel), name=parcel.name)
    try:
        yield parcel.name
    finally:
        client.unregister_worker_plugin(parcel.name)


def count_workers(n_jobs: int | None) -> int:
    """How many jobs would run at once. None takes the number from joblib's active configuration."""
    if n_jobs in (None, 1) and "joblib" not in sys.modules:  # nobody can have configured it
        return 1
    return int(imported("joblib").effective_n_jobs(n_jobs))


def run_jobs(
    job: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], n_jobs: int | None, description: str
) -> list[Any]:
    """``job(shared, task)`` for each task, in order. The jobs together use each core once."""
    n_workers, results = count_workers(n_jobs), []
    with contextlib.ExitStack() as stack:
        advance = stack.enter_context(progress(description, len(tasks), "jobs"))
        outcomes: Any = (job(shared, task) for task in tasks)
        if client := _dask_client():
            call = functools.partial(_run_on_dask, job, stack.enter_context(_shipped(client, shared)))
            # joblib would run the jobs here if the cluster had a single thread.
            outcomes = (client.submit(call, task, pure=False).result() for task in tasks)
        if n_workers > 1:
            joblib = imported("joblib")
            backend, share = joblib.parallel.get_active_backend()[0], max(1, threads.available() // n_workers)
            if getattr(backend, "uses_threads", False):
                call = functools.partial(_run_with_share, job, shared, share)
            elif not client:
                call = functools.partial(_run_with_parcel, job, _Parcel(shared), share)
            parallel = joblib.Parallel(n_jobs, return_as="generator" if backend.supports_return_generator else "list")
            outcomes = parallel(joblib.delayed(call)(task) for task in tasks)
        for outcome in outcomes:
            results.append(outcome)
            advance(1)
    return results


def _dask_client() -> Any:
    if "joblib" not in sys.modules:
        return None
    return getattr(sys.modules["joblib"].parallel.get_active_backend()[0], "client", None)
