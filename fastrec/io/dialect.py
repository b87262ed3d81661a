"""What the first lines of delimited text say: its separator, its header, and where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from fastrec._messages import Message, Option
from fastrec.data.columns import OPTIONAL, Column, assign_roles, matching_columns
from fastrec.io.source import Source

# Rarer separators first: a file with semicolons may have commas in every line, but hardly the reverse.
SEPARATORS = ("\t", "::", ";", "|", ",", " ")
UNIT_SEPARATOR = "\x1f"  # stands in for "::", since both parsers take one character
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)*|[.,]\d+)([eE][-+]?\d+)?")
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,3}[-/. ]\d{1,4}.*|\d{9,}([.,]\d+)?|[A-Z][a-z]+ \d\d?, \d{4}.*")
_MAX_PLAIN_COLUMNS = 4
MAX_TITLE_LINES = 20
HEADER_OR_NOT = Message("pass ", Option("header", True), " or ", Option("header", False))

# Given a row, the columns that it names as a header would; none, if it is no header.
HeaderTest = Callable[[list[str]], list[int]]


class Line(NamedTuple):
    number: int  # from 1
    fields: list[str]


class Dialect(NamedTuple):
    separator: str
    names: list[str] | None
    rows: list[Line]  # a sample

    @property
    def width(self) -> int:
        return len(self.names or self.rows[0].fields)


def split_lines(lines: Iterable[str], separator: str) -> Iterator[Line]:
    """The rows that are not blank."""
    csv.field_size_limit(2**31 - 1)
    if separator == "::":
        marked = (line.replace(separator, UNIT_SEPARATOR) for line in lines)
        reader = csv.reader(marked, delimiter=UNIT_SEPARATOR, quoting=csv.QUOTE_NONE)
    else:
        is_space = separator == " "
        reader = csv.reader(
            map(str.strip, lines) if is_space else lines, delimiter=separator, skipinitialspace=is_space
        )
    before = 0
    for row in reader:
        if any(fields := list(map(str.strip, row))):
            yield Line(before + 1, fields)
        before = reader.line_num


def is_figure(field: str) -> bool:
    return bool(NUMBER.fullmatch(field) or _DATE.fullmatch(field))


def naming(roles: Mapping[str, Column]) -> HeaderTest:
    """A header has the given or usual name of every required column."""

    def test(row: list[str]) -> list[int]:
        found = {r: matching_columns(row, r.split()[0], n if isinstance(n, str) else None) for r, n in roles.items()}
        is_header = all(numbers or role in OPTIONAL for role, numbers in found.items())
        return [numbers[0] for numbers in found.values() if numbers] if is_header else []

    return test


def sniff(source: Source, named_columns: HeaderTest) -> Dialect:
    """A header with known names settles the separator. Otherwise it is the one that splits most lines alike."""
    sep, header = source.options.sep, source.options.header
    marks = [sep] if sep else [mark for mark in SEPARATORS if any(mark in line for line in source.sample)]
    readings = {}
    for mark in marks:
        rows = readings[mark] = list(split_lines(source.sample, mark))
        if header is not False and (place := _find_header(rows, mark, named_columns, header)) is not None:
            return _headed(mark, rows[place:])
    widths = {mark: Counter(len(row) for _, row in rows if len(row) > 1) for mark, rows in readings.items()}
    if not any(widths.values()):
        raise ValueError(Message("Found no columns; pass ", Option("sep"), " with the separator"))
    mark = max(widths, key=lambda mark: max(widths[mark].values(), default=0))
    rows = readings[mark]
    while len(rows) > 1 and not any(rows[0].fields[1:]) and not is_figure(rows[0].fields[0]):
        rows = rows[1:]  # a title: one cell of words
    return _headed(mark, rows) if (_is_header(rows) if header is None else header) else Dialect(mark, None, rows)


def _headed(separator: str, rows: list[Line]) -> Dialect:
    if len(rows) < 2:
        raise ValueError("The table is empty: it has a header but no rows")
    return Dialect(separator, rows[0].fields, rows[1:])


def _find_header(rows: list[Line], separator: str, named_columns: HeaderTest, header: bool | None) -> int | None:
    """The place of a row of known names. Rows above it are a title, unless they have the table's shape."""
    for place, (number, names) in enumerate(rows):
        columns, below = named_columns(names) if len(names) > 1 else [], rows[place + 1 :]
        is_prose = separator == " " and any(mark in "".join(names) for mark in SEPARATORS)  # as "1,Red Book" is
        if not columns or is_prose or (below and all(len(row) != len(names) for _, row in below)):
            continue
        if len(columns) == 1 and (is_figure(names[0]) or place > MAX_TITLE_LINES):
            return None
        for above, row in rows[:place]:
            if len(row) == len(names) and all(row[column] for column in columns) and any(row[1:]):
                if len(columns) == 1:  # one word, such as "Movie", is as likely a value as a name
                    return None
                if not header:
                    cause = f"Line {number} looks like the header, but line {above} above it looks like data; move the "
                    raise ValueError(Message(cause, "header up, or pass ", Option("header", True), " to start at it"))
        return place
    return None


def _is_header(rows: list[Line]) -> bool:
    """Whether a first row without known names is a header: it has only words, and one stands above figures."""
    number, first = rows[0]
    columns = list(zip(first, *(row for _, row in rows if len(row) == len(first) and row != first), strict=True))
    has_figures = any(map(is_figure, first))
    heads_figures = any(
        top and not is_figure(top) and any(rest) and all(map(is_figure, filter(None, rest))) for top, *rest in columns
    )
    if heads_figures != has_figures:
        return heads_figures
    if not has_figures and (len(rows) == 1 or any(top in rest for top, *rest in columns)):
        return False
    raise ValueError(Message(f"Cannot tell whether line {number}, {first[:6]}, is a header; ", HEADER_OR_NOT))


def roles_by_order(dialect: Dialect, roles: Mapping[str, Column], layout: str | None) -> dict[str, int]:
    """Without a header, the columns are user, item, rating and time. Of three, the last may be dates."""
    width, numbers = dialect.width, dict(roles)
    if named := [given for given in roles.values() if isinstance(given, str)]:
        cause = f"Found no header with {named[0]!r}; give columns by number, from 0, or pass "
        raise ValueError(Message(cause, Option("header", True)))
    if width > _MAX_PLAIN_COLUMNS and layout is None and None in roles.values():
        cause = f"Line {dialect.rows[0].number} has {width} fields, and there is no header; pass "
        long = Message(Option("layout", "long"), f" if the columns begin with {', '.join(roles)}, or else ")
        raise ValueError(Message(cause, long, Option("layout", "lists"), " or ", Option("layout", "wide")))
    free = [number for number in range(width) if number not in [n for n in roles.values() if n is not False]]
    for role, given in roles.items():
        if not free or not (given is None or given is False):
            continue
        cells = [row[free[0]] for _, row in dialect.rows if len(row) == width and row[free[0]]]
        if role == "rating" and cells and all(map(_DATE.fullmatch, cells)):
            if len(free) > 1 and given is None:
                cause = f"Column {free[0]} holds times; pass "
                raise ValueError(Message(cause, Option("rating"), " and ", Option("time"), " with column numbers"))
            continue
        number = free.pop(0)  # a column that is ignored still has its place
        numbers[role] = number if given is None else False
    return assign_roles(range(width), numbers)
