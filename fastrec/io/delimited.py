"""Delimited text as people save it. The csv module reads the layout off the first lines; Arrow parses.

Every field is read as text and converted afterwards, because a parser's own guesses would turn the id
``007`` into 7 and the id ``NA`` into nothing.
"""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastrec._checks import check, rules_of
from fastrec._runtime import require_memory
from fastrec.data.columns import OPTIONAL, Column, assign_roles, find_column, warn_if_rating_unclaimed
from fastrec.data.times import as_times
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.sparse import text
from fastrec_kernels.sparse.csr import offsets

# Rarer separators first: a file with semicolons may have commas in every line, but hardly the reverse.
_SEPARATORS = ("\t", "::", ";", "|", ",", " ")
_UNIT_SEPARATOR = "\x1f"  # stands in for "::", since both parsers take one character
_SAMPLE_BYTES = 1 << 16
_UNPACKED_BYTES = 1 << 24
_SAMPLE_LINES = 100
_MAX_TITLE_LINES = 20
_LINE = re.compile(rb"[^\r\n]*(\r\n?|\n)")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)*|[.,]\d+)([eE][-+]?\d+)?")
_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}.*|\d{9,}(\.\d+)?")
_GROUPING_SPACE = "[ \u00a0\u202f](\\d{3})"
_NUMBER_OR_BLANK = rf"(-?(0|[1-9]\d*)([.,]\d+|{_GROUPING_SPACE})*([eE][-+]?\d+)?)?|NA|N/A|n/a|NaN|nan|null|-"
# A spreadsheet runs a cell that starts like this, so our writer puts an apostrophe in front.
FORMULA_START = r"'*[=+\-@\t\r]"


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    """How a file is written. What is left at None is read off the file, or refused if it is ambiguous."""

    sep: str | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    dayfirst: bool | None = None
    encoding: str = "utf-8"
    ids: Literal["auto", "string"] = "auto"

    def __post_init__(self) -> None:
        for name, rule in rules_of(TextOptions).items():
            check(name, getattr(self, name), rule)
        if self.sep not in (None, "::") and not re.fullmatch(r"[\t\x1f !#-~]", self.sep):
            raise ValueError(f"sep must be one ASCII character or '::', not {self.sep!r}")


class _Layout(NamedTuple):
    separator: str
    skipped_lines: int
    names: list[str] | None
    rows: list[list[str]]


def read_utf8(path: Path, encoding: str) -> Any:
    """A file's text as a UTF-8 buffer, unpacked if its name says so, and without a byte order mark."""
    if path.suffix.lower() in (".zip", ".xz", ".xlsx", ".xls", ".ods"):
        raise ValueError("This kind of file is not read; save it as CSV, which may be gzipped, or as Parquet")
    size = path.stat().st_size
    require_memory(4 * size, f"Reading {path.name}", "Read a part of it.")
    try:
        with pa.input_stream(path) as stream:
            parts = [stream.read_buffer(size)]
            while part := stream.read_buffer(_UNPACKED_BYTES):  # only a compressed file has more
                parts.append(part)
                require_memory(3 * sum(map(len, parts)), f"Unpacking {path.name}", "Read a part of it.")
        data = parts[0] if len(parts) == 1 else pa.py_buffer(b"".join(parts))
        if codecs.lookup(encoding).name != "utf-8":
            data = pa.py_buffer(codecs.decode(data, encoding).encode())
    except LookupError:
        raise ValueError(f"Unknown encoding {encoding!r}") from None
    return data[3:] if data[: min(3, len(data))].to_pybytes() == codecs.BOM_UTF8 else data


def _split_lines(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of lines before it."""
    if separator == "::":
        marked = (line.replace(separator, _UNIT_SEPARATOR) for line in lines)
        reader = csv.reader(marked, delimiter=_UNIT_SEPARATOR, quoting=csv.QUOTE_NONE)
    elif separator == " ":
        reader = csv.reader((line.strip() for line in lines), delimiter=" ", skipinitialspace=True)
    else:
        reader = csv.reader(lines, delimiter=separator)
    rows, before = [], 0
    for row in reader:
        if any(fields := [field.strip() for field in row]):
            rows.append((before, fields))
        before = reader.line_num
    return rows


def _names_roles(row: list[str], roles: Mapping[str, Column]) -> bool:
    """Whether a row is a header, because it has the given or usual name of every required column."""
    names = {role: None if isinstance(given, int) else given for role, given in roles.items()}
    return all(find_column(row, role, names[role]) is not None for role in roles if role not in OPTIONAL)


def _is_figure(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field) or _DATE.fullmatch(field))


def _starts_with_header(rows: list[list[str]]) -> bool:
    """Whether a first row without usual names is a header: it has words where all others have figures."""
    if any(map(_is_figure, rows[0])):
        return False
    columns = list(zip(*(row for row in rows if len(row) == len(rows[0])), strict=True))
    figures = [column for column in columns if column[1:] and all(map(_is_figure, filter(None, column[1:])))]
    if any(column[0] and any(column[1:]) for column in figures):
        return True
    if len(rows) == 1 or any(column[0] in column[1:] for column in columns):
        return False
    raise ValueError(f"Cannot tell whether {rows[0]} is a header; pass header=True or header=False")


def _sniff(data: Any, roles: Mapping[str, Column], options: TextOptions) -> _Layout:
    sample = codecs.getincrementaldecoder("utf-8")().decode(_head(data))
    if "\0" in sample:
        raise UnicodeError
    lines = list(itertools.islice(io.StringIO(sample, newline=""), _SAMPLE_LINES + 1))
    lines = lines[: min(_SAMPLE_LINES, max(1, len(lines) - (len(data) > _SAMPLE_BYTES)))]
    best: tuple[float, str, list[tuple[int, list[str]]]] | None = None
    for separator in [options.sep] if options.sep else [s for s in _SEPARATORS if s in sample]:
        rows = _split_lines(lines, separator)
        if options.header is not False:
            for place, (_, row) in enumerate(rows[:_MAX_TITLE_LINES]):
                if len(row) < 2 or all(map(str.isdigit, row)) or not _names_roles(row, roles):
                    continue
                below = [fields for _, fields in rows[place + 1 :]]
                if _are_titles(rows[:place], row) and (not below or len(row) in map(len, below)):
                    return _Layout(separator, rows[place + 1][0] if below else len(lines), row, below)
        widths = Counter(len(row) for _, row in rows if len(row) > 1)
        if widths and (best is None or max(widths.values()) > best[0]):
            best = max(widths.values()), separator, rows
    if best is None:
        raise ValueError("Found no columns; pass sep= with the separator" if sample.strip() else "The file is empty")
    _, separator, rows = best
    while len(rows) > 1 and not any(rows[0][1][1:]) and not _is_figure(rows[0][1][0]):
        rows = rows[1:]  # a title: one cell of words
    table = [row for _, row in rows]
    if _starts_with_header(table) if options.header is None else options.header:
        return _Layout(separator, rows[1][0] if table[1:] else len(lines), table[0], table[1:])
    return _Layout(separator, rows[0][0], None, table)


def _are_titles(rows: list[tuple[int, list[str]]], header: list[str]) -> bool:
    """Whether the rows above a header can be passed over: none of them could be a row of data."""
    return not any(len(row) == len(header) and all(row) and _is_figure(row[0]) for _, row in rows)


def _roles_by_order(layout: _Layout, roles: Mapping[str, Column]) -> dict[str, int]:
    """Without a header, roles take the columns in order. A last column of dates is the time."""
    width = len(layout.rows[0])
    if named := [given for given in roles.values() if isinstance(given, str)]:
        raise ValueError(f"Found no header with {named[0]!r}; give columns by number, from 0, or pass header=True")
    taken = [given for given in roles.values() if given is not False]
    free = [number for number in range(width) if number not in taken]
    numbers = dict(roles)
    for role in [role for role, given in roles.items() if given is None]:
        if not free:
            break
        column = [row[free[0]] for row in layout.rows if len(row) == width]
        if role == "rating" and all(map(_DATE.fullmatch, column)):
            if len(free) > 1:
                raise ValueError(f"Column {free[0]} holds times; pass rating= and time= with column numbers")
            continue
        numbers[role] = free.pop(0)
    return assign_roles(range(width), numbers)


def _as_array(buffer: Any, dtype: type) -> Array:
    return np.frombuffer(memoryview(buffer or b"").toreadonly(), dtype)


def _head(data: Any) -> bytes:
    return data[: min(_SAMPLE_BYTES, len(data))].to_pybytes()


def _holds(data: Any, character: str) -> bool:
    content = _as_array(data, np.uint8)
    return any(spread(lambda start, stop: (content[start:stop] == ord(character)).any(), len(content), 1 << 20))


def _parse_numeric(data: Any, layout: _Layout, rating: int, options: TextOptions) -> list[Array] | None:
    """Large rating files hold nothing but plain numbers, which a kernel reads several times faster than Arrow."""
    point_may_group = layout.separator == ";" or options.decimal == ","
    width = len(layout.names or layout.rows[0])
    if options.ids == "string" or point_may_group or width > 8 or not all(map(_NUMBER.fullmatch, layout.rows[0])):
        return None
    return text.parse_lines(_as_array(data, np.uint8), layout.separator.encode(), width, rating)


def _parse(data: Any, layout: _Layout, wanted: list[int]) -> pa.Table:
    width, separator, quote = len(layout.names or layout.rows[0]), layout.separator, '"'
    may_span_lines = separator != "::" and _holds(data, quote)
    if separator == " ":
        data = re.sub(rb'("[^"\n]*")|^ +| +(?=[ \r\n]|\Z)', rb"\1", data.to_pybytes(), flags=re.MULTILINE)
    elif separator == "::":
        # Of three colons before a last field of digits, the first ends the text before them.
        separator, quote, mark = _UNIT_SEPARATOR, "", _UNIT_SEPARATOR.encode()
        data = re.sub(rb"(?m):::(?=\d+\r?$)", b":" + mark, data.to_pybytes()).replace(b"::", mark)
    ragged: list[str] = []

    def on_ragged_row(row: Any) -> str:
        ragged.extend([row.text] if row.text.strip(f" \t{separator}") else [])
        return "error" if ragged else "skip"

    names = [str(number) for number in range(width)]
    read = names if may_span_lines else [names[number] for number in wanted]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=quote or False,
                newlines_in_values=may_span_lines,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()),
                include_columns=read,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0][:80].replace(separator, layout.separator)
        raise ValueError(
            f"The row {row!r} does not have {width} fields like the others; mend it, or pass sep= "
            f"if {layout.separator!r} is not the separator"
        ) from None
    for column in table.columns if may_span_lines else ():
        _refuse_swallowed_rows(column, layout)
    return table.select([names[number] for number in wanted])


def _refuse_swallowed_rows(column: pa.ChunkedArray, layout: _Layout) -> None:
    """A quote that is left open takes the rows below into its field, and the parser sees nothing wrong."""
    shape = list(map(_is_figure, layout.rows[0]))
    for value in column.filter(pc.match_substring(column, "\n")).to_pylist():
        first, *others = value.decode(errors="replace").splitlines()
        if any(list(map(_is_figure, map(str.strip, line.split(layout.separator)))) == shape for line in others):
            raise ValueError(f"The field that starts with {first[:40]!r} holds whole rows; a quote is left open")


def _plain_integers(column: pa.ChunkedArray) -> Array | None:
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    starts, out = offsets(np.array([len(chunk) for chunk in chunks])), np.empty(len(column), np.int64)

    def parse(index: int, _: int) -> bool:
        _, ends, content = chunks[index].buffers()
        strings = _as_array(ends, np.int32)[chunks[index].offset :], _as_array(content, np.uint8)
        return bool(text.parse_plain(*strings, out[starts[index] : starts[index + 1]]))

    return out if all(spread(parse, len(chunks))) else None


def _as_text(column: pa.ChunkedArray, padding: str) -> pa.ChunkedArray:
    try:
        return pc.utf8_trim(column.cast(pa.string()), padding)
    except pa.ArrowInvalid:
        raise UnicodeError from None


def _all_match(column: pa.ChunkedArray, pattern: str) -> bool:
    return all(pc.all(pc.match_substring_regex(part, f"^({pattern})$")).as_py() for part in (column[:64], column))


def _text_column(column: pa.ChunkedArray) -> pd.Series:
    if pc.any(pc.starts_with(column, "'")).as_py():
        column = pc.replace_substring_regex(column, f"^'({FORMULA_START})", r"\1")
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


def _parse_ids(column: pa.ChunkedArray, padding: str, kind: str) -> Any:
    """Integers if every value is a plain integer, of any size, and otherwise strings."""
    encoded = column.dictionary_encode().combine_chunks()  # ids repeat, so look at each only once
    distinct, codes = _as_text(pa.chunked_array([encoded.dictionary]), padding), encoded.indices.to_numpy()
    if kind == "auto" and (plain := _plain_integers(distinct)) is not None:
        return plain[codes]
    if kind == "auto" and _all_match(distinct, "0|-?[1-9][0-9]{0,99}"):
        return np.array([int(value) for value in distinct.to_pylist()], object)[codes]
    merged, names = pd.factorize(_text_column(distinct).to_numpy(object))
    return pd.Categorical.from_codes(merged[codes], names)


def _numbers(column: pa.ChunkedArray, layout: _Layout, decimal: str | None) -> Array:
    """Floats, with either decimal mark. Raises ArrowInvalid for text that is not a number."""
    if pc.any(pc.match_substring_regex(column, _GROUPING_SPACE)).as_py():
        column = pc.replace_substring_regex(column, _GROUPING_SPACE, r"\1")
    for value in column.filter(pc.match_substring_regex(column, r",.*\.|\..*,"))[:1].to_pylist():
        decimal = decimal or max(".,", key=value.rfind)  # with both marks, the last is the decimal one
    if decimal is None:
        has_comma = pc.any(pc.match_substring(column, ",")).as_py()
        decimal = "," if has_comma else "."
        could_group = has_comma or layout.separator == ";"
        if could_group and _all_match(column, rf"(-?\d+|-?[1-9]\d{{0,2}}(\{decimal}\d{{3}})+)?"):
            for value in column.filter(pc.match_substring(column, decimal))[:1].to_pylist():
                raise ValueError(f"The number {value!r} is ambiguous; pass decimal='.' or decimal=','")
    grouping = "," if decimal == "." else "."
    if pc.any(pc.match_substring(column, grouping)).as_py():
        if not _all_match(column, rf"[^{grouping}]*|-?[1-9]\d{{0,2}}(\{grouping}\d{{3}})+(\{decimal}\d*)?"):
            raise pa.ArrowInvalid("both decimal marks")
        column = pc.replace_substring(column, grouping, "")
    column = pc.replace_substring(column, ",", ".") if decimal == "," else column
    return pc.if_else(pc.equal(column, ""), None, column).cast(pa.float64()).to_numpy()


def _convert(column: pa.ChunkedArray, role: str | None, layout: _Layout, options: TextOptions) -> Any:
    """A column of ratings or times. One without a role is an attribute: numbers or text."""
    is_blank = pc.equal(column, "")
    if role is not None or _all_match(column, _NUMBER_OR_BLANK):
        try:
            is_blank = is_blank if role else pc.match_substring_regex(column, r"^\D*$")
            numbers = _numbers(pc.if_else(is_blank, "", column), layout, options.decimal)
        except pa.ArrowInvalid:
            if role == "rating":
                texts = _text_column(column)
                words = texts[~texts.str.fullmatch(_NUMBER.pattern)]
                cause = f"in row {words.index[0]} is {words.iloc[0]!r}" if len(words) else "column mixes '.' and ','"
                raise ValueError(f"The rating {cause}; ratings must be numbers") from None
        else:
            if role or not np.isnan(numbers).all():
                return numbers
    texts = _text_column(pc.if_else(pc.equal(column, ""), None, column))
    return as_times(texts, options.dayfirst) if role == "time" else texts.astype(object).where(texts.notna(), None)


def read_columns(path: Path, roles: Mapping[str, Column], options: TextOptions, others: bool = False) -> dict[str, Any]:
    """A file's columns by role and, if ``others``, its remaining columns by name."""
    data = read_utf8(path, options.encoding)
    layout = _sniff(data, roles, options)
    if not layout.rows:
        raise ValueError("The table is empty: it has a header but no rows")
    found = assign_roles(layout.names, roles) if layout.names else _roles_by_order(layout, roles)
    names = layout.names or [f"column {number}" for number in range(len(layout.rows[0]))]
    spare = [number for number in range(len(names)) if number not in found.values()]
    first = dict(enumerate(layout.rows[0]))
    warn_if_rating_unclaimed(roles, found, [names[n] for n in spare if _NUMBER.fullmatch(first.get(n, ""))])
    wanted = [*found.items(), *((names[number], number) for number in spare if others and names[number])]
    if len(dict(wanted)) < len(wanted):
        raise ValueError(f"Two columns have the same name, among {names}")
    # People type spaces around values. A program that quotes its text, as our writer does, means them.
    quotes_text = data[:1].to_pybytes() == b'"' and layout.names is not None
    data = data[sum(len(line[0]) for line in itertools.islice(_LINE.finditer(_head(data)), layout.skipped_lines)) :]
    if columns := _parse_numeric(data, layout, found.get("rating", -1), options):
        return {name: columns[number] for name, number in wanted}
    table = _parse(data, layout, [number for _, number in wanted])
    del data

    raw = dict(zip(dict(wanted), table.columns, strict=True))
    del table
    numeric = [name for name in raw if options.ids == "auto" or name in OPTIONAL or name not in found]
    done = {name: plain for name in numeric if (plain := _plain_integers(raw[name])) is not None}
    if not done:  # a spreadsheet saves an empty row as bare separators
        filled = np.any([pc.binary_length(column).to_numpy() > 0 for column in raw.values()], axis=0)
        raw = raw if filled.all() else {name: column.filter(filled) for name, column in raw.items()}
    others_left = [name for name in raw if name not in done]

    def convert(index: int, _: int) -> Any:
        name = others_left[index]
        padding = "" if quotes_text and name not in OPTIONAL else " "
        if name in found and name not in OPTIONAL:
            return _parse_ids(raw[name], padding, options.ids)
        column = _as_text(raw[name], padding)
        plain = _plain_integers(column)
        return _convert(column, name if name in found else None, layout, options) if plain is None else plain

    done |= dict(zip(others_left, spread(convert, len(others_left)), strict=True))
    return {name: done[name] for name in raw}


def first_line(path: Path, encoding: str) -> str:
    with pa.input_stream(path) as stream:
        sample = codecs.getincrementaldecoder(encoding)().decode(stream.read(_SAMPLE_BYTES))
    return "".join(sample.lstrip("\ufeff\r\n").splitlines()[:1])


def read_lists(path: Path, roles: Mapping[str, Column], options: TextOptions) -> tuple[Array, Any] | None:
    """A file with any number of values a line, as offsets and values; or None if a header names the roles."""
    lines = io.StringIO(str(read_utf8(path, options.encoding), "utf-8"), newline="").readlines()
    sample = "".join(lines[:_SAMPLE_LINES]).strip(" \t\r\n")
    if "\0" in sample:
        raise UnicodeError
    counts = {mark: sum(mark in line for line in sample.splitlines()) for mark in _SEPARATORS[:-1]}
    separator = options.sep or (max(counts, key=counts.__getitem__) if any(counts.values()) else " ")
    rows = [row for _, row in _split_lines(lines, separator)]
    if options.header is not False and any(_names_roles(row, roles) for row in rows[:_MAX_TITLE_LINES]):
        return None
    if any("\n" in value for row in rows for value in row):
        raise ValueError("An item runs over several lines; a quote is left open")
    rows = [list(filter(None, row)) for row in rows]  # a spreadsheet pads short rows with separators
    n_headings = _count_headings(rows)
    if options.header is None and n_headings:
        raise ValueError(f"Cannot tell whether {rows[0][:5]} is a basket or a header; pass header=True or header=False")
    if not (rows := rows[max(1, n_headings) if options.header else 0 :]):
        raise ValueError("The file is empty")
    values = pa.chunked_array([pa.array(list(itertools.chain.from_iterable(rows)), pa.string())])
    return offsets(np.array([len(row) for row in rows])), _parse_ids(values, "", options.ids)


def _count_headings(rows: list[list[str]]) -> int:
    """How many leading rows may not be baskets: words that never recur, alone, like item1, or above numbers."""
    is_numeric = all(map(_is_figure, itertools.chain(*rows[_MAX_TITLE_LINES:_SAMPLE_LINES], *rows[-1:])))
    for count, row in enumerate(rows[: min(_MAX_TITLE_LINES, len(rows) - 1)]):
        names_columns = all(re.fullmatch(r"(?i)(item|product|col(umn)?)s?[ _(]*(\d*|s\))", value) for value in row)
        is_odd = names_columns or ((len(row) == 1 or is_numeric) and not all(map(_is_figure, row)))
        if not is_odd or any(row[0] in other for other in rows[count + 1 :]):
            return count
    return min(_MAX_TITLE_LINES, max(0, len(rows) - 1))
