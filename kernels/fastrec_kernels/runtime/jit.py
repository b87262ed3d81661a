"""The one decorator that compiles kernels, with a disk cache that cannot go stale."""

import contextlib
import functools
import hashlib
import logging
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Array = NDArray[Any]
Result = TypeVar("Result")


def someone_is_watching() -> bool:
    """Whether messages go to a terminal or a notebook, and not to a log."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@functools.cache
def _announce_compilation() -> None:
    level = logging.WARNING if someone_is_watching() else logging.INFO
    logging.getLogger("fastrec").log(level, "Compiling kernels for this machine; later runs reuse them.")


@functools.cache
def _source_digest(path: Path) -> str:
    """A hash of a module and of every sibling that it imports, however indirectly."""
    source = path.read_text(encoding="utf-8")
    siblings = re.findall(r"^from \.(\w+) import", source, flags=re.MULTILINE)
    digests = [_source_digest(path.with_name(f"{name}.py")) for name in siblings]
    return hashlib.sha256("".join([source, *digests]).encode()).hexdigest()


class _Cache(FunctionCache):
    """Numba's own cache watches a kernel's file alone, and so misses a change to an inlined helper."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest(Path(function.__code__.co_filename))

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), bool(numba.config.BOUNDSCHECK))

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba would first import all that it needs to compile, which is a third of a short process's time.
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        _announce_compilation()
        with contextlib.suppress(OSError):  # a full disk costs a compilation, not the result
            super().save_overload(signature, compiled)


def kernel(function: Any = None, *, inline: bool = False, allocates: bool = False) -> Any:
    """Compile a serial function that releases the GIL, lazily.

    ``inline`` marks a helper that only other kernels call. Reference counting puts atomic instructions
    in inner loops, so it is off unless the kernel ``allocates``; without it, never return an array.
    Arithmetic is strict IEEE, so results do not depend on what the optimiser chose to reorder.
    """
    if function is None:
        return functools.partial(kernel, inline=inline, allocates=allocates)
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        forceinline=inline,
        no_cpython_wrapper=inline,
        no_cfunc_wrapper=True,
        _nrt=allocates,
    )
    if not inline:
        with contextlib.suppress(RuntimeError):  # nowhere is writable: compile in every process
            compiled._cache = _Cache(function)
    return compiled


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """A call's result and its seconds, less those spent compiling kernels or loading them from the cache."""
    compiling: list[float] = []
    with event.install_timer("numba:compiler_lock", compiling.append):
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
    return result, max(0.0, seconds - sum(compiling))
