"""BLAS on parts of a float32 matrix, in place and without the GIL. NumPy can do neither, and SciPy's wrappers copy.

BLAS reads by columns, so it sees each of our matrices transposed.
"""

import ctypes
import functools
from typing import Any

import numpy as np
from numba.core import event
from numba.extending import get_cython_function_address

from .forks import imported
from .jit import Array


@functools.cache
def _routine(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def load_blas() -> None:
    """Call this before limiting BLAS's threads, since SciPy brings a library of its own."""
    with event.trigger_event("numba:compiler_lock"):  # so that ``timed`` leaves it out, as it does other loading
        imported("scipy.linalg.cython_blas")


def _call(name: str, flags: str, *values: Any) -> None:
    arguments: list[Any] = [flag.encode() for flag in flags]
    for value in values:
        if isinstance(value, np.ndarray):
            assert value.dtype == np.float32 and value.strides[1] == 4
            arguments += [value.ctypes.data, ctypes.byref(ctypes.c_int(max(value.shape[1], value.strides[0] // 4)))]
        else:
            arguments.append(ctypes.byref((ctypes.c_float if isinstance(value, float) else ctypes.c_int)(value)))
    _routine(name, len(arguments))(*arguments)


def subtract_product(out: Array, left: Array, right: Array) -> None:
    """``out -= left @ right.T``"""
    _call("sgemm", "TN", len(right), len(left), left.shape[1], -1.0, right, left, 1.0, out)


def subtract_square(out: Array, rows: Array) -> None:
    """``out -= rows @ rows.T``, on and above the diagonal."""
    _call("ssyrk", "LT", len(rows), rows.shape[1], -1.0, rows, 1.0, out)


def times_triangle(rows: Array, upper: Array, transposed: bool) -> None:
    """``rows = rows @ upper``, or ``rows @ upper.T``."""
    _call("strmm", "LLTN" if transposed else "LLNN", len(upper), len(rows), 1.0, upper, rows)
