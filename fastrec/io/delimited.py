"""Delimited text to columns. Arrow splits it, and every field stays text until ``fields`` converts it.

A parser's own guesses would turn the id ``007`` into 7 and the id ``NA`` into nothing.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastrec._messages import Message, Option
from fastrec.data.rows import Row
from fastrec.io.dialect import UNIT_SEPARATOR, Dialect, Line, is_figure, split_lines
from fastrec.io.fields import PADDING, as_column, is_text, spans_of
from fastrec.io.source import Source

LARGE_BLOCK = 1 << 26  # no row may be longer than one of Arrow's blocks
_ROWS_WORTH_FREEING = 2_000_000  # handing memory back to the system is slow, and so is getting it again


def read_columns(source: Source, dialect: Dialect, wanted: Mapping[int, str | None]) -> dict[int, pd.Series]:
    """The columns of these numbers and roles, without blank rows and repeats of the header."""
    raw, options = _parse(source, dialect, list(wanted)), source.options
    # People type spaces around values. A program that quotes its text, as our writer does, means them.
    is_exact = dialect.names is not None and source.sample[0].startswith('"')
    columns = {}
    for number, role in wanted.items():
        padding = "" if is_exact and role not in ("rating", "time", "date") else PADDING
        column = as_column(raw.pop(number), role, padding, options, dialect.separator)
        columns[number] = pd.Series(column, name=dialect.names[number] if dialect.names else None, copy=False)
        if len(column) > _ROWS_WORTH_FREEING:
            pa.default_memory_pool().release_unused()

    def line_of(row: int) -> int:
        rows = (line for line in _rows(source, dialect) if any(line.fields[number] for number in wanted))
        return next(itertools.islice(rows, row, None), dialect.rows[-1]).number

    source.line_of = line_of
    if not all(map(is_text, columns.values())) or not all(_may_be_no_row(c, dialect.names) for c in columns.values()):
        return columns
    frame = pd.DataFrame(columns, copy=False).dropna(how="all").reset_index(drop=True)  # a spreadsheet's empty rows
    frame = frame[~_repeats_header(frame, dialect.names)] if dialect.names else frame
    if frame.empty:
        raise ValueError("The table is empty: it has no rows")
    return {number: frame[number].rename(column.name) for number, column in columns.items()}


def _are_names(column: pd.Series, names: list[str]) -> Any:
    """For each of its distinct texts."""
    return column.array.categories.str.lower().isin([name.lower() for name in names])


def _may_be_no_row(column: pd.Series, names: list[str] | None) -> bool:
    return column.hasnans or (names is not None and _are_names(column, names).any())


def _repeats_header(frame: pd.DataFrame, names: list[str]) -> Any:
    """Exports that were joined bring their headers along."""
    is_header, lowered = np.ones(len(frame), bool), [name.lower() for name in names]
    for _, column in frame.items():
        is_header &= np.append(_are_names(column, names), "" in names)[column.cat.codes]
    for row, cells in frame[is_header].iterrows():
        if any(cell.lower() != lowered[number] for number, cell in cells.dropna().items()):
            raise ValueError(Message("The header comes again in ", Row.at(row), ", in another order; mend the file"))
    return is_header


def _rows(source: Source, dialect: Dialect) -> Iterator[Line]:
    """The slow way through the file, which only an error takes, to find its line."""
    return (line for line in split_lines(source.lines(), dialect.separator) if line.number >= dialect.rows[0].number)


def _parse(source: Source, dialect: Dialect, numbers: list[int]) -> dict[int, pa.ChunkedArray]:
    separator, width = dialect.separator, dialect.width
    is_quoted = separator != "::" and source.has_quotes
    names = [str(number) for number in range(width)]

    def read(stream: Any, delimiter: str, names: list[str], block_size: int | None) -> dict[int, pa.ChunkedArray]:
        types = {name: pa.binary() if name.isdigit() else pa.null() for name in names}
        needed = [name for name in names if is_quoted or not name.isdigit() or int(name) in numbers]
        with stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=names, skip_rows=dialect.rows[0].number - 1, block_size=block_size
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char=is_quoted and '"',
                    newlines_in_values=is_quoted,
                    invalid_row_handler=lambda row: "error" if row.text.strip(f" \t{delimiter}") else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=types, include_columns=needed, null_values=[""]),
            )
        for column in table.columns if is_quoted else ():
            _refuse_swallowed_rows(column, dialect)
        return {number: table[str(number)] for number in numbers}

    with contextlib.suppress(pa.ArrowInvalid):
        if separator == "::":  # single colons, with an empty column between every two
            return read(source.open(), ":", [each for name in names for each in (name, f"gap {name}")][:-1], None)
        if separator != " " or not any(re.search(r"^ | \s", line) for line in source.sample):
            return read(source.open(), separator, names, None)
    try:
        return read(_tidied(source, separator), UNIT_SEPARATOR if separator == "::" else separator, names, LARGE_BLOCK)
    except pa.ArrowInvalid:
        for number, fields in _rows(source, dialect):
            if len(fields) != width:
                cause = f"Line {number}, {separator.join(fields)[:60]!r}, does not have {width} fields like the others"
                lists = Message(Option("layout", "lists"), " if a line is a user's items, or ")
                wrong = Message(Option("sep"), f" if {separator!r} is not the separator")
                raise ValueError(Message(cause, "; mend it, or pass ", "" if dialect.names else lists, wrong)) from None
        raise


def _tidied(source: Source, separator: str) -> Any:
    """The text with one character between every two fields."""
    if separator not in (" ", "::"):
        return source.open()
    with source.open() as stream:
        text, mark = stream.read().removeprefix(b"\xef\xbb\xbf"), UNIT_SEPARATOR.encode()
    if separator == " ":
        return pa.BufferReader(re.sub(rb'(?m)("[^"\n]*")|^ +| +(?=[ \r\n]|\Z)', rb"\1", text))
    # Of three colons before a last field of digits, the first ends the text before them.
    return pa.BufferReader(re.sub(rb"(?m):::(?=\d+\r?$)", b":" + mark, text).replace(b"::", mark))


def _refuse_swallowed_rows(column: pa.ChunkedArray, dialect: Dialect) -> None:
    """A quote that is left open takes the rows below into its field, and the parser sees nothing wrong."""
    if not any(ord("\n") in spans_of(chunk)[1] for chunk in column.chunks):
        return
    shape = list(map(is_figure, dialect.rows[0].fields))
    for value in column.filter(pc.match_substring(column, "\n")).to_pylist():
        first, *others = value.decode(errors="replace").splitlines()
        if any(list(map(is_figure, map(str.strip, line.split(dialect.separator)))) == shape for line in others):
            raise ValueError(f"The field that starts with {first[:40]!r} holds whole rows; a quote is left open")
