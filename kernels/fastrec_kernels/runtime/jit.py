"""The one decorator that compiles kernels."""

import functools
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload
from numpy.typing import NDArray

from .cache import attach_cache
from .forks import hold_during_forks

Array = NDArray[Any]
Result = TypeVar("Result")

hold_during_forks(global_compiler_lock)


def kernel(function: Any = None, *, inline: bool = False) -> Any:
    """Compile a serial function that releases the GIL, lazily.

    ``inline`` marks a helper that only other kernels call. Reference counting puts atomic instructions
    in inner loops, so it is off: a kernel can neither make an array nor return one.
    Arithmetic is strict IEEE, so results do not depend on what the optimiser chose to reorder.
    """
    if function is None:
        return functools.partial(kernel, inline=inline)
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        forceinline=inline,
        no_cpython_wrapper=inline,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    if not inline:
        attach_cache(compiled)
    return compiled


def method(name: str) -> Any:
    """A function by which a kernel calls a named tuple's inline kernel of this name, chosen when it compiles."""

    def call(holder: Any, *args: Any) -> Any:
        raise NotImplementedError("Only a kernel can call this")

    @overload(call, jit_options={"forceinline": True, "_nrt": False})
    def _(holder, *args):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN002, ANN202 (Numba compares annotations)
        chosen = getattr(holder.instance_class, name)
        return lambda holder, *args: chosen(holder, *args)

    return call


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """A call's result and its seconds, less those spent compiling kernels or loading them from the cache."""
    compiling: list[float] = []
    with event.install_timer("numba:compiler_lock", compiling.append):
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
    return result, max(0.0, seconds - sum(compiling))
