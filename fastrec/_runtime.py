"""What long or large work owes its caller: a progress bar, and a refusal before memory runs out."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from fastrec_kernels.runtime.jit import someone_is_watching

_ALWAYS_FITS = 2**27


@contextlib.contextmanager
def progress(description: str, total: float, unit: str) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances a bar. The bar shows on a terminal or in a notebook, after a second."""
    if total <= 1 or not someone_is_watching():
        yield lambda _: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {n:,.0f}/{total:,.0f} {unit} [{elapsed}<{remaining}]"
    with tqdm(desc=description, total=total, unit=unit, delay=1, leave=False, bar_format=layout) as bar:
        yield lambda done: bar.update(min(done, total - bar.n))


def free_memory() -> int:
    """The bytes that this process can still take, within the limits of its machine, container and shell."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    limits = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap - used.vms)
    with contextlib.suppress(OSError, ValueError):  # no container, or one whose limit is "max"
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - used.rss)
    return int(min(limits))


def require_memory(n_bytes: float, job: str, way_out: str) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := free_memory()):
        raise MemoryError(f"{job} needs {n_bytes / 1e9:,.1f} GB, and {free / 1e9:.1f} GB is free. {way_out}")
