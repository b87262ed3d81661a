"""Tables with a row for each user or item."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fastrec._checks import check, unknown_name
from fastrec._files import PathLike
from fastrec._messages import Message, Option
from fastrec.data.attribute_ids import may_be_row_numbers
from fastrec.data.columns import TYPE_SUFFIX, Column, assign_roles, id_column, is_id_name
from fastrec.data.rows import Row, complete_rows
from fastrec.io.delimited import read_columns
from fastrec.io.dialect import naming, sniff
from fastrec.io.fields import NO_NUMBER, as_ids, as_numbers, distinct_texts, is_text, matches, number_readings
from fastrec.io.source import Source, reading
from fastrec.io.tables import typed_ids
from fastrec.io.typed_files import read_frame
from fastrec_kernels.runtime.jit import Array

Kind = Literal["number", "text", "list"]
_DECLARED = {":token": "text", ":float": "number", ":token_seq": "words"}
_LIST_SHARE = 0.05


def read_attributes(
    path: PathLike, of: str = "id", *, id: Column = None, types: Mapping[str, Kind] | None = None, **file_options: Any
) -> pd.DataFrame:
    """Read a table with a row for each user or item (``of``), as a frame indexed by the column ``id``.

    That column is found by its usual names, or else is the first. Text such as ``Action|Comedy`` becomes a list.
    ``types`` says of a column of a text file that it is a ``"number"``, ``"text"`` or a ``"list"``.
    """
    with reading(path, **file_options) as source:
        return attributes_of(source, of, id, None, types or {})


def attributes_of(source: Source, of: str, given: Column, called: Column, types: Mapping[str, Kind]) -> pd.DataFrame:
    """The attributes of ids whose column in the ratings is ``called`` so."""

    def id_number(names: list[Any]) -> int:
        if given is not None:
            return assign_roles(names, {"id": given})["id"]
        return id_column(names, of, called) or int(names[0] == "" and len(names) > 1 and is_id_name(names[1]))

    def names_id(row: list[str]) -> list[int]:
        if isinstance(given, str):
            return naming({"id": given})(row)
        return [number or 0] if (number := id_column(row, of, called)) is not None or is_id_name(row[0]) else []

    if source.format != "text":
        frame = read_frame(source)
        names = frame.columns.tolist()
        is_bare = frame.index.equals(pd.RangeIndex(len(frame))) or id_column(names, of, called) is not None
        if given not in (None, frame.index.name) or (may_be_row_numbers(frame.index) and is_bare):
            frame = frame.set_index(names[id_number(names)])
        return frame.set_axis(pd.Index(typed_ids(frame.index.to_series(), source)))
    dialect = sniff(source, names_id)
    names = dialect.names or [f"column {number}" for number in range(dialect.width)]
    number, kinds = id_number(names), _kinds(names, types)
    wanted = {place: "text" if kinds.get(place) else None for place, name in enumerate(names) if name}
    columns = read_columns(source, dialect, wanted | {number: "id"})
    ids = as_ids(complete_rows({"id": columns.pop(number)}, source.options.missing)["id"], source.options)
    if is_text(ids) and source.options.ids == "auto" and len(ids) > 2 and not is_text(as_ids(ids[:-1], source.options)):
        cause = f" is {ids.iloc[-1]!r}, below integers; remove it if it is a total, or pass "
        raise ValueError(Message("The id in ", Row.at(ids.index[-1]), cause, Option("ids", "string")))
    index = pd.Index(ids.tolist() if is_text(ids) else ids.to_numpy(), name=of)
    attributes = {}
    for place, column in columns.items():
        if (name := TYPE_SUFFIX.sub("", names[place])) in attributes:
            raise ValueError(f"Two columns have the same name, among {names}")
        column = column if len(column) == len(ids) else column.loc[ids.index]
        column.name = name
        attributes[name] = _convert(column, kinds.get(place), source, dialect.separator)
        attributes[name].index = index
    return pd.DataFrame(attributes, index, copy=False)


def _kinds(names: list[str], types: Mapping[str, Kind]) -> dict[int, str | None]:
    """What the caller, or a typed header, says that each column is."""
    bare = [TYPE_SUFFIX.sub("", name) for name in names]
    for name, kind in types.items():
        check(f"The type of {name!r}", kind, Kind)
        if name not in bare:
            raise unknown_name("column", name, bare)
    return {n: types.get(bare[n]) or _DECLARED.get(name.removeprefix(bare[n])) for n, name in enumerate(names)}


def _is_mostly_numbers(codes: Array, texts: Any) -> bool:
    counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:] * ~matches(texts, "|".join(NO_NUMBER))
    if 2 * counts[matches(texts, "[^A-DF-Za-df-z]*")].sum() <= counts.sum():  # most have a letter that no number has
        return False
    is_number = ~np.isnan(list(number_readings(texts, None).values())).all(axis=0)
    are_codes = matches(texts, r"(\+|-?0)\d+").any()  # as 01234 and +4930 are
    return bool(2 * counts[is_number].sum() > counts.sum() and not are_codes)


def _as_lists(codes: Array, texts: Any, mark: str | None) -> pd.Series:
    lists = [[*filter(None, map(str.strip, text.split(mark)))] for text in texts.to_numpy()]
    own = map(list.copy, map([*lists, []].__getitem__, codes.tolist()))
    return pd.Series(np.fromiter(own, object, len(codes)), dtype=object, copy=False)


def _count_values(texts: Any, mark: str) -> int:
    """The distinct ones, if the texts were lists."""
    values = pc.unique(pc.utf8_trim_whitespace(pc.list_flatten(pc.split_pattern(texts, mark))))
    return len(values) - (pc.index(values, "").as_py() >= 0)


def _convert(column: pd.Series, kind: str | None, source: Source, separator: str) -> pd.Series:
    if not is_text(column):
        return column
    name, options, (codes, texts) = column.name, source.options, distinct_texts(column)

    def either(one: str, other: str) -> Message:
        return Message("mend the file, or give read_attributes ", Option("types", {name: one}), f" or {other!r}")

    if kind is None and _is_mostly_numbers(codes, texts):
        return as_numbers(column, str(name), options, separator, either("number", "text"))
    if kind == "number":
        return as_numbers(column, str(name), options, separator, None)
    marks = [mark for mark in "|,;" if pc.any(pc.match_substring(texts, mark)).as_py()]
    shares = {mark: np.append(matches(texts, rf"(?s).*[{mark}].*\S.*"), False)[codes] for mark in marks}
    marks = [mark for mark in marks if shares[mark].mean() > (0 if kind else _LIST_SHARE)]
    if kind in ("list", "words") or (kind is None and marks[:1] == ["|"]):
        return _as_lists(codes, texts, None if kind == "words" else (marks or ["|"])[0])
    cells = pd.Series(np.append(texts.to_numpy(), np.array([None]))[codes], dtype=object, copy=False)
    if kind is None and marks and _count_values(texts, marks[0]) <= len(texts):  # lists draw on few; prose does not
        first = shares[marks[0]].argmax()
        cause = f" is {cells.iloc[first]!r}, which could be a list such as 'a|b'; "
        raise ValueError(Message(f"The {name} in ", Row.at(column.index[first]), cause, either("list", "text")))
    return cells
