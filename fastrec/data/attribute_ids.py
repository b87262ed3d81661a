"""Whose attributes are in which row of a frame."""

import contextlib
from typing import Any

import pandas as pd

from fastrec.data.columns import Column, as_frame, id_column, is_id_name, own_id_column
from fastrec.data.ids import Ids


def index_attributes(attributes: Any, ids: Ids, called: Column) -> pd.DataFrame:
    """A copy of the attributes, indexed by sorted id. The ids' column in the ratings is ``called`` so."""
    frame = as_frame(attributes)
    if not frame.columns.is_unique:
        raise ValueError(f"The {ids.noun} attributes have two columns of the same name")
    if may_be_row_numbers(frame.index):
        frame = _find_ids(frame, ids, called)
    own, positions = Ids.encode(frame.index, ids.noun)
    if len(own) < len(frame):
        repeated = frame.index[frame.index.duplicated()].tolist()[0]
        raise ValueError(f"The {ids.noun} attributes have several rows for {repeated!r}")
    if not (ids.positions(own) >= 0).any():
        raise ValueError(f"No id in the {ids.noun} attributes is in the ratings; index the frame by {ids.noun} id")
    return frame.iloc[positions.argsort()].set_axis(own.index).rename(columns=str)


def may_be_row_numbers(index: pd.Index) -> bool:
    """Row numbers outlast filtering and shuffling, so any integers without a name may be just those."""
    return index.name is None and index.dtype.kind in "iu"


def _count_known(values: Any, ids: Ids) -> int:
    with contextlib.suppress(TypeError, ValueError):  # they are no ids of this kind
        return int((ids.positions(values.dropna().unique()) >= 0).sum())
    return 0


def _find_ids(frame: pd.DataFrame, ids: Ids, called: Column) -> pd.DataFrame:
    """Index by the column that is named for the ids. Without one, the index holds them unless there is a rival."""
    names, by_index = frame.columns.tolist(), _count_known(frame.index, ids)
    number = id_column(names, ids.noun, called)
    is_default = frame.index.equals(pd.RangeIndex(len(frame)))
    named = None if number is None else names[number]
    # Beside an index of real ids, a column such as artist_id only describes the rows.
    if named is not None and (is_default or own_id_column([named], ids.noun, called) is not None):
        return frame.set_index(named)
    keep_index = f"frame.rename_axis({ids.noun!r}) if its index holds them"
    for name, column in frame.items():
        is_rival = _count_known(column, ids) >= (1 if name == named else max(1, by_index))
        if is_rival and (column.is_unique or (is_default and is_id_name(name))) and list(column) != list(frame.index):
            raise ValueError(
                f"The column {name!r} of the {ids.noun} attributes could hold the ids; "
                f"pass frame.set_index({name!r}), or {keep_index}"
            )
    if is_default and by_index and not _count_known(pd.Index([0]), ids):
        raise ValueError(
            f"The {ids.noun} attributes have no id column, and their rows count from 0, which is no {ids.noun}; "
            f"index the frame by {ids.noun} id, or pass {keep_index}"
        )
    return frame
