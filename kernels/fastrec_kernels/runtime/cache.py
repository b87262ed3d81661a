"""The disk cache of compiled kernels, which can never serve old code.

Numba's own watches a kernel's file alone, and writes an index before its data. Here a file's name is a digest
of every kernel source and of what was compiled, so there is no index, and a file is either right or not looked for.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import logging
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import FunctionCache, NullCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

_CHECKSUM_BYTES = 32


def someone_is_watching() -> bool:
    """Whether messages go to a terminal or a notebook, and not to a log."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@functools.cache
def _announce_compilation() -> None:
    level = logging.WARNING if someone_is_watching() else logging.INFO
    logging.getLogger("fastrec").log(level, "Compiling kernels for this machine; later runs reuse them.")


def _sources(folder: Any) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.name.encode() + entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


def _digest(*parts: object) -> str:
    return hashlib.sha256(pickle.dumps([str(part) for part in parts], 4)).hexdigest()[:16]


def _source_digest() -> str:
    return hashlib.sha256(b"\0".join(_sources(importlib.resources.files(__name__.partition(".")[0])))).hexdigest()


_SOURCES_AT_IMPORT = _source_digest()


class _Files:
    """One kernel's compilations, in place of Numba's index and numbered files."""

    def __init__(self, folder: str, function: Callable[..., Any], own_stamp: object) -> None:
        self.folder = Path(folder)
        self.stem = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"
        self.edition = _digest(_SOURCES_AT_IMPORT, own_stamp)

    def _path(self, key: object) -> Path:
        tools = numba.__version__, llvmlite.__version__, sys.implementation.cache_tag, numba.config.BOUNDSCHECK
        return self.folder / f"{self.stem}-{self.edition}-{_digest(key, *tools)}.nbc"

    def load(self, key: object) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        if b"NRT_" in payload:  # Numba's runtime takes longer to start than ten kernels to load, and ours do without
            rtsys.initialize(cpu_target.target_context)
        saved_key, compiled = pickle.loads(payload)
        return compiled if saved_key == key else None

    def save(self, key: object, compiled: Any) -> None:
        if _source_digest() != _SOURCES_AT_IMPORT:  # this process may hold a mix of two editions
            return
        payload, partial = serialize.dumps((key, compiled)), self.folder / f"{secrets.token_hex(8)}.partial"
        try:
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
            partial.replace(self._path(key))
        finally:
            partial.unlink(missing_ok=True)
        for path in self.folder.glob(f"{self.stem}-*.nb[ci]"):
            if self.edition not in path.name:
                path.unlink(missing_ok=True)


class _Cache(FunctionCache):
    """Numba still chooses the folder, the key and the form of compiled code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, function, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba would first import all that it needs to compile, which is a third of a short process's time.
        with self._guard_against_spurious_io_errors():  # Windows refuses a file that another process has open
            return self._load_overload(signature, target_context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        _announce_compilation()
        with contextlib.suppress(OSError):  # a full disk costs a compilation, not the result
            super().save_overload(signature, compiled)


class _Deferred:
    """Looks for the cache's folder at first use, since a process calls few of the kernels that it imports."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher

    def __getattr__(self, name: str) -> Any:
        try:
            self.dispatcher._cache = _Cache(self.dispatcher.py_func)
        except (RuntimeError, OSError):  # nowhere is writable: compile in every process
            self.dispatcher._cache = NullCache()
        return getattr(self.dispatcher._cache, name)


def attach_cache(dispatcher: Any) -> None:
    dispatcher._cache = _Deferred(dispatcher)
    dispatcher._compilation_chain_init_hook = lambda: None  # it searches all packages for extensions; we use none
