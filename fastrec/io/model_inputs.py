"""Files that go with a fitted model or its data: their ids are read as the kinds that it has."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastrec._files import PathLike
from fastrec.data.columns import Column, matching_columns
from fastrec.data.ids import Ids
from fastrec.io.delimited import read_columns
from fastrec.io.dialect import SEPARATORS, Dialect, is_figure, naming, sniff, split_lines
from fastrec.io.fields import as_ids
from fastrec.io.readers import read_layout
from fastrec.io.source import Source, reading
from fastrec.io.tables import read_table
from fastrec.io.typed_files import read_frame


def _names_in(source: Source, roles: Mapping[str, Column]) -> list[Any]:
    """A header is known by these names for the roles, or by the usual ones."""
    if source.format != "text":
        return read_frame(source).columns.tolist()
    return sniff(source, lambda row: naming(roles)(row) or naming(dict.fromkeys(roles))(row)).names or []


def column_names(path: PathLike, roles: Mapping[str, Column], **file_options: Any) -> list[Any]:
    with reading(path, **file_options) as source:
        return _names_in(source, roles) if source.options.layout in (None, "long") else []


def _read_like(source: Source, kinds: list[Ids], read: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Columns by role, as strings where the ids in ``kinds`` are strings."""
    by_kind, options = {}, source.options
    for are_strings in {ids.are_strings for ids in kinds}:
        source.options = dataclasses.replace(options, ids="string") if are_strings else options
        by_kind[are_strings] = columns = read()
    return columns | {ids.noun: by_kind[ids.are_strings][ids.noun].to_numpy() for ids in kinds}


def read_pairs(
    path: PathLike, users: Ids, items: Ids, *, user: Column = None, item: Column = None, **file_options: Any
) -> dict[str, Any]:
    """A file's user and item columns, in its own order."""
    with reading(path, **file_options) as source:
        return _read_like(source, [users, items], lambda: read_layout(source, {"user": user, "item": item}))


def read_lists_like(path: PathLike, data: Any) -> pd.DataFrame:
    """Any tool's lists, with their ``rank`` or ``score`` if they have one."""
    own = [data.user_ids, getattr(data, "tag_ids", data.item_ids)]
    roles: dict[str, Column] = {"user": None, own[1].noun: None}
    with reading(path) as source:
        names = _names_in(source, roles)
        order = next((name for key in ("rank", "score") for name in names if str(name).lower() == key), False)
        columns = _read_like(source, own, lambda: read_layout(source, {**roles, "rating": order}))
    return pd.DataFrame({str(order) if role == "rating" else role: np.asarray(each) for role, each in columns.items()})


def read_ids(path: PathLike, ids: Ids, users: Ids | None, called: Mapping[str, Any], **file_options: Any) -> Any:
    """One id a line, or a table's column of them. If it also has a column of ``users``, a frame of those pairs.

    In the training data, each role's column was ``called`` so.
    """
    with reading(path, **file_options) as source:
        kinds = [ids, *([users] if users else [])]
        if source.format == "text" and _is_bare_header(source, ids.noun, called.get(ids.noun)):
            return np.empty(0, object)
        if source.format == "text" and _is_one_column(source):
            return _read_column(source, ids, called.get(ids.noun))
        names = _names_in(source, {ids.noun: called.get(ids.noun)})
        roles = {each.noun: called[each.noun] if called.get(each.noun) in names else None for each in kinds}
        kinds = [each for each in kinds if matching_columns(names, each.noun, roles[each.noun])]
        if ids not in kinds:
            raise ValueError(f"A table needs a header that names its {ids.noun} column; or give one id a line")
        columns = _read_like(source, kinds, lambda: read_table(source, {each.noun: roles[each.noun] for each in kinds}))
    return pd.DataFrame(columns) if len(kinds) > 1 else columns[ids.noun]


def _is_named(row: list[str], noun: str, called: Column) -> bool:
    return any(matching_columns(row, noun, name) for name in (None, "id", str(called)))


def _is_bare_header(source: Source, noun: str, called: Column) -> bool:
    """A day on which nothing is sold out is no mistake."""
    readings = (list(split_lines(source.sample, mark)) for mark in SEPARATORS if mark != " ")
    return any(len(rows) == 1 and _is_named(rows[0].fields, noun, called) for rows in readings)


def _is_one_column(source: Source) -> bool:
    marks = [mark for mark in SEPARATORS if mark != " "]
    return all(len(row.fields) == 1 for mark in marks for row in split_lines(source.sample[:1], mark))


def _read_column(source: Source, ids: Ids, called: Column) -> Any:
    rows = list(split_lines(source.sample, ","))
    first = rows[0].fields
    has_header = _is_named(first, ids.noun, called) or (len(rows) > 1 and not (ids.are_strings or is_figure(first[0])))
    source.options = dataclasses.replace(source.options, ids="string" if ids.are_strings else "auto")
    column = read_columns(source, Dialect(",", first if has_header else None, rows[has_header:]), {0: ids.noun})[0]
    return ids.same_kind(np.asarray(as_ids(column, source.options)))
