"""Text with any number of values a line: a basket, or a user and their items."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastrec._messages import Message, Option
from fastrec.io.delimited import LARGE_BLOCK
from fastrec.io.dialect import HEADER_OR_NOT, MAX_TITLE_LINES, SEPARATORS, is_figure, split_lines
from fastrec.io.fields import PADDING, as_column, as_ids, is_text
from fastrec.io.source import Source
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.sparse.csr import offsets

_BYTES_AT_ONCE = 1 << 19
_PLACE_NAME = re.compile(r"(?i)(item|product|col(umn)?)s?[ _(]*(\d*|s\))")


class Lists(NamedTuple):
    """The values of the lines that have any, end to end, and those lines' numbers in the file."""

    indptr: Array
    values: pd.Series
    lines: Array

    def row(self, number: int) -> list[str]:
        values = self.values.array[self.indptr[number] : self.indptr[number + 1]]
        return [str(value) for value in values.tolist()]

    def below(self, n_rows: int) -> "Lists":
        start = self.indptr[n_rows]
        return Lists(self.indptr[n_rows:] - start, self.values.iloc[start:], self.lines[n_rows:])

    def split_first(self) -> tuple[pd.Series, "Lists"]:
        """The first value of each line, and the others."""
        is_rest = np.ones(len(self.values), bool)
        is_rest[self.indptr[:-1]] = False
        rest = Lists(self.indptr - np.arange(len(self.indptr)), pd.Series(self.values.array[is_rest]), self.lines)
        return self.values.iloc[self.indptr[:-1]], rest


def list_separator(source: Source) -> str:
    """The mark that is in most lines. Spaces separate only where there is no other."""
    counts = {mark: sum(mark in line.strip() for line in source.sample) for mark in SEPARATORS[:-1]}
    return source.options.sep or (max(counts, key=counts.__getitem__) if any(counts.values()) else " ")


def read_lists(source: Source) -> Lists:
    """Every line, headings included."""
    if source.format != "text":
        raise ValueError(Message("Only text is read with ", Option("layout", "lists")))
    separator = list_separator(source)
    lists, lines = _split_quoted(source, separator) if source.has_quotes else _split_plain(source, separator)
    indptr = offsets(pc.list_value_length(lists).to_numpy())
    values = pd.Series(as_column(pc.list_flatten(lists), "item", PADDING, source.options, separator), copy=False)
    if is_text(values) and values.hasnans:
        filled = np.flatnonzero(values.notna())
        indptr, values = filled.searchsorted(indptr), values.iloc[filled]
        indptr, lines = np.unique(indptr), lines[np.diff(indptr) > 0]
    if not len(lines):
        raise ValueError("The file is empty")
    return Lists(indptr, values, lines)


def _split_plain(source: Source, separator: str) -> tuple[pa.ChunkedArray, Array]:
    longest = max(map(len, source.sample))
    with source.open() as stream:
        lines = pyarrow.csv.read_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=["line"], block_size=min(LARGE_BLOCK, (1 << 22) + 100 * longest)),
            pyarrow.csv.ParseOptions(delimiter="\x1e", ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types={"line": pa.binary()}),
        )["line"]

    def split(start: int, stop: int) -> tuple[pa.ChunkedArray, Array]:
        try:  # a spreadsheet pads short rows with separators
            part = pc.ascii_trim(lines[start:stop].cast(pa.string()), " \t" + (separator if separator != "::" else ""))
        except pa.ArrowInvalid:
            raise UnicodeError from None
        is_filled = pc.not_equal(part, "").to_numpy(zero_copy_only=False)
        part = part if is_filled.all() else part.filter(is_filled)
        return pc.ascii_split_whitespace(part) if separator == " " else pc.split_pattern(part, separator), is_filled

    lists, is_filled = zip(*spread(split, len(lines), 1 + _BYTES_AT_ONCE * len(lines) // lines.nbytes), strict=True)
    chunks = [chunk for part in lists for chunk in part.chunks]
    return pa.chunked_array(chunks, lists[0].type), np.flatnonzero(np.concatenate(is_filled)) + 1


def _split_quoted(source: Source, separator: str) -> tuple[pa.ChunkedArray, Array]:
    rows = list(split_lines(source.lines(), separator))
    for number, fields in rows:
        if any("\n" in field for field in fields):
            raise ValueError(f"An item in line {number} runs over several lines; a quote is left open")
    lists = [fields for _, fields in rows]
    if not any(any(fields[1:]) for fields in lists):  # each list was saved as one cell
        lists = [fields[0].split(separator) for fields in lists]
    return pa.chunked_array([pa.array(lists, pa.list_(pa.string()))]), np.array([number for number, _ in rows])


def names_places(row: list[str]) -> bool:
    """Whether a row has names such as item1 and item2, which only lists have above them."""
    return all(map(_PLACE_NAME.fullmatch, row[1:] or row))


def count_headings(lists: Lists) -> int:
    """How many leading lines may be no data: words that never recur, unlike others, or a frame's column numbers."""
    n_rows, first = len(lists.lines), lists.row(0)
    is_widest = len(first) == np.diff(lists.indptr).max()
    if n_rows > 1 and is_widest and len(first) > 1 and first == [str(number) for number in range(len(first))]:
        return 1
    if not is_text(lists.values):
        return 0
    codes = lists.values.cat.codes.to_numpy()
    counts = np.bincount(codes)
    is_numeric = all(map(is_figure, itertools.chain(*map(lists.row, range(min(n_rows - 1, 20), min(n_rows, 100))))))
    for count in range(min(MAX_TITLE_LINES, n_rows - 1)):
        row, own = lists.row(count), codes[lists.indptr[count] : lists.indptr[count + 1]]
        is_title = len(row) == len(first) == 1 or (count == 0 and counts.max() > 1)
        is_odd = names_places(row) or ((is_title or is_numeric) and not all(map(is_figure, row)))
        if not is_odd or (counts[own] > np.bincount(own)[own]).any():
            return count
    return min(MAX_TITLE_LINES, n_rows - 1)


def without_headings(lists: Lists, source: Source) -> Lists:
    header, n_headings = source.options.header, 0 if source.options.header is False else count_headings(lists)
    if header is None and n_headings:
        raise ValueError(
            Message(f"Cannot tell whether line {lists.lines[0]}, {lists.row(0)[:5]}, is a header; ", HEADER_OR_NOT)
        )
    if not len((lists := lists.below(max(1, n_headings) if header else 0)).lines):
        raise ValueError("The file is empty below its header")
    return lists


def refuse_joined(lone_items: pd.Series, marks: Sequence[str]) -> None:
    """Where no list has two items, and most items hold a separator, each is a whole list."""
    joined = [item for item in lone_items.iloc[:100] if any(mark in str(item) for mark in marks)]
    if len(joined) > max(1, len(lone_items.iloc[:100]) / 2):
        cause = f"Each list would be one item, such as {joined[0][:40]!r}; write a list a line, and pass "
        raise ValueError(Message(cause, Option("layout", "lists"), " and ", Option("sep"), " with its separator"))


def items_of(lists: Lists, source: Source) -> pd.Series:
    if source.options.sep is None and np.diff(lists.indptr).max() == 1:
        refuse_joined(lists.values, SEPARATORS)
    return as_ids(lists.values, source.options)


def read_user_lists(source: Source) -> dict[str, pd.Series]:
    """Each line as a user and their items. An item's place in the line is its time."""
    users, lists = without_headings(read_lists(source), source).split_first()
    users, sizes = as_ids(users, source.options), np.diff(lists.indptr)
    if (repeats := users.duplicated().to_numpy()).any():
        cause = f"Line {lists.lines[repeats.argmax()]} is a second one for the user {users[repeats].tolist()[0]!r}; "
        raise ValueError(Message(cause, "join them, or pass ", Option("layout", "long"), " if a line is one event"))
    if not sizes.any():
        raise ValueError(Message("No line has an item after its user; pass ", Option("sep"), " with the separator"))
    return {
        "user": pd.Series(users.array.repeat(sizes)),
        "item": items_of(lists, source),
        "time": pd.Series(np.arange(len(lists.values)) - np.repeat(lists.indptr[:-1], sizes)),
    }
