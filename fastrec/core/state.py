"""Declaring what a model learns."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from fastrec._checks import memoized
from fastrec_kernels.sparse.csr import writable


class Layout(NamedTuple):
    kind: Any
    shape: tuple[str | int, ...]
    indexes: str | None
    since: int


def fitted(kind: "str | type[Part]", *shape: str | int, indexes: str | None = None, since: int = 1) -> Any:
    """Declare a piece of learned state, which the base then saves, and checks when loading.

    ``kind`` is a NumPy dtype, ``"csr"`` (which may be a SciPy matrix) or ``"json"``. A named dimension, such
    as ``"users"``, has one size throughout the model. ``indexes`` names the dimension that the array's values
    are positions in. ``since`` is the first format of model files that holds the piece.
    """
    return dataclasses.field(init=False, metadata={"layout": Layout(kind, shape, indexes, since)})


@memoized
def layouts_of(cls: type) -> dict[str, Layout]:
    return {field.name: field.metadata["layout"] for field in dataclasses.fields(cls) if "layout" in field.metadata}


def without_derived(holder: object) -> dict[str, Any]:
    """An object's attributes, but for cached properties, which are rebuilt on use."""
    return {
        name: value for name, value in vars(holder).items() if not hasattr(getattr(type(holder), name, 0), "attrname")
    }


def unpickled(attributes: dict[str, Any]) -> dict[str, Any]:
    """Worker processes receive read-only arrays, for which every kernel would compile again."""
    return {
        name: writable(value) if type(value) in (np.ndarray, np.memmap) else value for name, value in attributes.items()
    }


class Part:
    """Learned state with methods of its own. A model holds one, or None, under ``fitted(TheClass)``."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(init=False, frozen=True, eq=False, repr=False)(cls)

    def __init__(self, **pieces: Any) -> None:
        vars(self).update({name: pieces[name] for name in layouts_of(type(self))})

    def __getstate__(self) -> dict[str, Any]:
        return without_derived(self)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(unpickled(attributes))
