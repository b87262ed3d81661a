"""What long or large work owes its caller: a progress bar, and a refusal before memory runs out."""

import contextlib
from collections.abc import Callable, Iterator

from fastrec._messages import Message
from fastrec_kernels.runtime.cache import someone_is_watching
from fastrec_kernels.runtime.forks import imported
from fastrec_kernels.runtime.machine import free_memory

_ALWAYS_FITS = 2**27


@contextlib.contextmanager
def progress(description: str, total: float, unit: str) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances a bar. The bar shows on a terminal or in a notebook, after a second."""
    if total <= 1 or not someone_is_watching():
        yield lambda _: None
        return
    tqdm = imported("tqdm").tqdm
    layout = "{l_bar}{bar}| {n:,.0f}/{total:,.0f} {unit} [{elapsed}<{remaining}]"
    with tqdm(desc=description, total=total, unit=unit, delay=1, leave=False, bar_format=layout) as bar:
        yield lambda done: bar.update(min(done, total - bar.n))


def require_memory(n_bytes: float, job: str, way_out: str) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := free_memory()):
        raise MemoryError(Message(f"{job} needs {n_bytes / 1e9:,.1f} GB, and {free / 1e9:.1f} GB is free. ", way_out))
