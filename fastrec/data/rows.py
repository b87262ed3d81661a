"""Rows that lack something, and how an error points at a row."""

import warnings
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from fastrec._checks import check
from fastrec._messages import Message, Option
from fastrec_kernels.runtime.jit import Array

Missing = Literal["error", "drop"]


class Row(str):
    """The words "row 3" in a ``Message``. Whoever read the table from a file puts the file's line in their place."""

    @classmethod
    def at(cls, number: int) -> "Row":
        return cls(f"row {number}")

    @property
    def number(self) -> int:
        return int(self.split()[1])


def is_blank(column: pd.Series) -> Array:
    values = column.array
    blank = np.asarray(values.isna())
    if values.dtype.kind not in "OU" or (isinstance(values, pd.Categorical) and "" not in values.categories.array):
        return blank
    is_empty = values == "" if isinstance(values, pd.arrays.ArrowExtensionArray) else column.eq("")
    return blank | (is_empty if isinstance(is_empty, np.ndarray) else is_empty.to_numpy(bool, na_value=True))


def with_coded_ids(columns: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
    """Long columns of ids that are Python objects become categories, so that the objects are visited once."""
    coded = dict(columns)
    for role, column in columns.items():
        if role in ("user", "item", "tag") and column.dtype == object and len(column) > 10_000:
            codes, distinct = pd.factorize(column.to_numpy())
            categories = pd.Categorical.from_codes(codes, pd.Index(distinct, object), validate=False)
            coded[role] = pd.Series(categories, name=column.name, copy=False)
    return coded


def complete_rows(columns: Mapping[str, pd.Series], missing: Missing) -> dict[str, pd.Series]:
    """The rows that have all their ids and their rating. They keep their numbers, for later errors."""
    check("missing", missing, Missing)
    blanks = {
        role if role in ("rating", "id") else f"{role} id": blank
        for role, column in columns.items()
        if role not in ("time", "date") and (blank := is_blank(column)).any()
    }
    if not blanks:
        return dict(columns)
    dropped = np.logical_or.reduce(list(blanks.values()))
    if missing == "error" or dropped.all():
        what = next(what for what, blank in blanks.items() if blank[dropped.argmax()])
        if dropped.all():
            raise ValueError(f"No row is complete: the first lacks its {what}")
        hint = Message("pass ", Option("missing", "drop"), f" to pass over such rows ({dropped.sum():,})")
        raise ValueError(Message(f"The {what} is missing in ", Row.at(dropped.argmax()), "; ", hint))
    warnings.warn(f"Dropped {dropped.sum():,} of {len(dropped):,} rows with no {' or no '.join(blanks)}", stacklevel=3)
    return {role: column[~dropped] for role, column in columns.items()}
