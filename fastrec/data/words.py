"""Attributes as sparse words, without a cap: categories, lists, bands of numbers, and the words of texts."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from fastrec.data import attributes
from fastrec.data.ids import Ids
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, count_pairs

_TEXT_FROM = 1.5  # words in a column's average value


class Reading(TypedDict):
    """How one column gives words. It is plain data, so that it can be saved with a model."""

    is_text: bool
    edges: list[float] | None  # the lower edges of bands, for numbers


class Mentions(NamedTuple):
    """Pairs of a row and a word, such as ``"genre=drama"``."""

    rows: Array
    words: Array


def _reading(column: pd.Series) -> Reading:
    if column.dtype.kind in "iuf":
        return Reading(is_text=False, edges=attributes.learn_tree(column.to_frame())[0]["leaves"])
    rows, _, distinct = attributes.memberships(column)
    has_lists = (rows[1:] == rows[:-1]).any()
    lengths = [len(value.split()) for value in distinct[:1000].tolist() if isinstance(value, str)]
    return Reading(is_text=bool(lengths and not has_lists and np.mean(lengths) >= _TEXT_FROM), edges=None)


def readings_of(frame: pd.DataFrame) -> dict[str, Reading]:
    return {str(name): _reading(frame[name]) for name in frame.columns if frame[name].dtype.kind not in "Mm"}


def _mentions(column: pd.Series, reading: Reading) -> Mentions:
    if reading["edges"] is not None:
        values = attributes.numbers_of(column)
        rows = np.flatnonzero(~np.isnan(values) & bool(reading["edges"]))
        return Mentions(rows, np.searchsorted(reading["edges"][1:], values[rows], "right").astype(str).astype(object))
    rows, codes, distinct = attributes.memberships(column)
    labels = pd.Series([attributes.label_of(value) for value in distinct.tolist()], dtype=object)
    if not reading["is_text"]:
        return Mentions(rows, labels.to_numpy()[codes])
    words = labels.str.casefold().str.findall(r"\w+").take(codes).set_axis(rows).explode().dropna()
    return Mentions(words.index.to_numpy(np.int64), words.to_numpy(object))


def mentions_in(frame: pd.DataFrame, readings: Mapping[str, Reading], ids: Ids) -> Mentions:
    """The words of the frame's rows that are among ``ids``, by position."""
    positions = ids.positions(frame.index)
    frame, positions = frame[positions >= 0].rename(columns=str), positions[positions >= 0]
    found = {name: _mentions(frame[name], reading) for name, reading in readings.items() if name in frame}
    rows = np.concatenate([np.empty(0, np.int64), *(each.rows for each in found.values())])
    words = np.concatenate([np.empty(0, object), *(f"{name}=" + each.words for name, each in found.items())])
    return Mentions(positions[rows], words)


def as_matrix(mentions: Mentions, n_rows: int, vocabulary: Ids) -> Csr:
    """A 1 for each row's words that the vocabulary has."""
    columns = vocabulary.positions(mentions.words)
    return count_pairs(mentions.rows[columns >= 0], columns[columns >= 0], n_rows, len(vocabulary)).with_ones()


def one_row(values: Mapping[str, Any], readings: Mapping[str, Reading], vocabulary: Ids) -> Csr:
    frame = pd.DataFrame({name: pd.Series([value], dtype=object) for name, value in values.items()})
    return as_matrix(mentions_in(frame, readings, Ids(np.arange(1), "row")), 1, vocabulary)
