"""Attributes of users or items as numbers: the one encoding that K-LFM, BCF and CategoryCF share.

Each column is a branch of the attribute tree, and its values or bands are the leaves.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd

from fastrec._checks import unknown_name
from fastrec._runtime import require_memory
from fastrec_kernels.runtime.jit import Array

_MAX_LEAVES = 100
_N_BANDS = 7
_LISTS = (list, tuple, set, frozenset, np.ndarray)


class Branch(TypedDict):
    """How one column is encoded. It is plain data, so that it can be saved with a model."""

    name: str
    kind: Literal["category", "bands", "number"]
    leaves: list[Any]  # the categories, the lower edges of the bands, or a number's mean and spread


def label_of(value: Any) -> str:
    """One spelling for a category, whether it arrives as 3, 3.0 or "3"."""
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


def memberships(column: pd.Series) -> tuple[Array, Array, Any]:
    """For each value, or each value in a list: its row and its number among the distinct; and the distinct."""
    values, rows = column.array, np.arange(len(column))
    if column.dtype == object:
        cells = [cell if isinstance(cell, _LISTS) else (cell,) for cell in column.to_numpy()]
        rows = np.repeat(rows, np.fromiter(map(len, cells), int, len(cells)))
        values = np.fromiter(itertools.chain.from_iterable(cells), object, len(rows))
    codes, distinct = pd.factorize(values)
    return rows[codes >= 0], codes[codes >= 0], distinct


def numbers_of(column: pd.Series) -> Array:
    try:
        values = pd.to_numeric(column).to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise ValueError(f"The attribute {column.name!r} takes numbers: {error}") from None
    return np.where(np.isfinite(values), values, np.nan)


def _branch(column: pd.Series, numbers: Literal["bands", "number"]) -> Branch:
    name = str(column.name)
    if column.dtype.kind in "iuf":
        values = numbers_of(column)
        values = values[~np.isnan(values)]
        if len(distinct := np.unique(values)) < 2:
            return Branch(name=name, kind="category", leaves=[])
        if numbers == "number":
            return Branch(name=name, kind="number", leaves=[float(values.mean()), float(values.std())])
        if len(distinct) > _N_BANDS:
            distinct = np.unique(np.quantile(values, np.arange(_N_BANDS) / _N_BANDS, method="higher"))
        return Branch(name=name, kind="bands", leaves=distinct.tolist())
    _, codes, distinct = memberships(column)
    if len(distinct) > max(30, len(codes) / 2):  # titles or postcodes: they name rows, and do not group them
        return Branch(name=name, kind="category", leaves=[])
    counts: Counter[str] = Counter()
    for value, count in zip(distinct.tolist(), np.bincount(codes), strict=True):
        counts[label_of(value)] += count
    shared = [label for label, count in counts.most_common(_MAX_LEAVES) if count > 1]
    return Branch(name=name, kind="category", leaves=sorted(shared))


def learn_tree(frame: pd.DataFrame | None, numbers: Literal["bands", "number"] = "bands") -> list[Branch]:
    """Choose each column's leaves. Numbers fall into bands of equal size, or are standardised."""
    return [] if frame is None else [_branch(frame[name], numbers) for name in frame.columns]


def leaf_names(tree: Sequence[Branch]) -> list[str]:
    names = []
    for branch in tree:
        name, leaves = branch["name"], branch["leaves"]
        if branch["kind"] == "bands":
            lows = ["", *(f"{edge:g} ≤ " for edge in leaves[1:])]
            highs = [*(f" < {edge:g}" for edge in leaves[1:]), ""]
            names += [f"{low}{name}{high}" for low, high in zip(lows, highs, strict=True)]
        else:
            names += [name] if branch["kind"] == "number" else [f"{name} = {leaf}" for leaf in leaves]
    return names


def leaf_branches(tree: Sequence[Branch]) -> Array:
    """The number of each leaf's branch."""
    return np.repeat(np.arange(len(tree)), [len(leaf_names([branch])) for branch in tree])


def encode(tree: Sequence[Branch], frame: pd.DataFrame | None, ids: pd.Index) -> Array:
    """A row for each id and a column for each leaf. What is missing or was never seen stays 0."""
    branches = leaf_branches(tree)
    require_memory(16 * len(ids) * len(branches), "Encoding the attributes", "Pass fewer columns.")
    encoded = np.zeros((len(ids), len(branches)), np.float32)
    if frame is None:
        return encoded
    targets = np.arange(len(ids)) if frame.index.equals(ids) else ids.get_indexer(frame.index)
    if (targets < 0).any():
        frame, targets = frame[targets >= 0], targets[targets >= 0]
    for number, branch in enumerate(tree):
        if branch["name"] not in frame or not branch["leaves"]:
            continue
        column, leaves, first = frame[branch["name"]], branch["leaves"], branches.searchsorted(number)
        if branch["kind"] == "category":
            rows, codes, distinct = memberships(column)
            places = {leaf: place for place, leaf in enumerate(leaves)}
            found = np.array([places.get(label_of(value), -1) for value in distinct.tolist()], int)[codes]
            encoded[targets[rows[found >= 0]], first + found[found >= 0]] = 1
            continue
        values = numbers_of(column)
        rows, values = targets[~np.isnan(values)], values[~np.isnan(values)]
        if branch["kind"] == "bands":
            encoded[rows, first + np.searchsorted(leaves[1:], values, "right")] = 1
        else:
            encoded[rows, first] = (values - leaves[0]) / leaves[1]
    return encoded


def check_names(tree: Sequence[Branch], attributes: Mapping[str, Any]) -> None:
    known = [branch["name"] for branch in tree]
    if not known:
        raise ValueError("This model was fitted without user attributes, so it cannot use any")
    for name in attributes:
        if name not in known:
            raise unknown_name("attribute", name, known)


def encode_one(tree: Sequence[Branch], attributes: Mapping[str, Any] | None) -> Array:
    frame = pd.DataFrame({name: pd.Series([value], dtype=object) for name, value in (attributes or {}).items()})
    return encode(tree, frame if attributes else None, pd.RangeIndex(1))


def ridge(features: Array, targets: Array, strength: float) -> Array:
    """Coefficients of a ridge regression, with the intercept in the last row."""
    center, level = features.mean(axis=0, dtype=float), targets.mean(axis=0, dtype=float)
    centered = features - center
    slopes = np.linalg.solve(centered.T @ centered + strength * np.eye(len(center)), centered.T @ targets)
    return np.vstack([slopes, level - center @ slopes])
