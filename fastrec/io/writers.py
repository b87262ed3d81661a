"""Results to files. Arrow writes CSV and Parquet; a slice at a time is in memory as text."""

import contextlib
import csv
import functools
import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastrec._files import PAGE_ENDINGS, PathLike, replacing, require_writable
from fastrec.data.columns import as_frame, index_columns, plain_columns
from fastrec.io.fields import FORMULA_START
from fastrec_kernels.runtime.threads import spread

_SLICE_ROWS = 1 << 16
_ROWS_AT_ONCE = 4 * _SLICE_ROWS
_GUARDED_BYTES = list(b"'=+-@\t\r")


def check_destination(path: PathLike) -> str:
    """The format that a file name asks for. Call it before long work, so that the work is not lost."""
    require_writable(path)
    if (ending := Path(path).suffix.lower()) not in _WRITERS:
        pages = "; write_report writes pages" * (ending in PAGE_ENDINGS)
        raise ValueError(f"Cannot tell the format of {path}; end its name in {', '.join(_WRITERS)}{pages}")
    return ending


def _plain(value: Any) -> Any:
    """A value that JSON can hold. It has no infinity, so that is null, as a missing value is."""
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if pd.isna(value) is True or (isinstance(value, float | np.floating) and not np.isfinite(value)):
        return None
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, str | int | float) else str(value)


def _as_text(value: Any) -> str | None:
    value = _plain(value)
    return (
        json.dumps(value, ensure_ascii=False)
        if isinstance(value, list | dict)
        else value
        if value is None
        else str(value)
    )


def _guarded(value: Any) -> str | None:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA_START, value) else _as_text(value)


def _as_arrow(column: pd.Series) -> Any:
    """None if the column mixes types, or holds what Arrow has no type for."""
    with contextlib.suppress(pa.ArrowException, OverflowError):
        return pa.array(column, from_pandas=True)
    return None


def _csv_column(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.cat.categories.array.take(column.cat.codes.to_numpy(), allow_fill=True))
    values = _as_arrow(column)
    if values is None or not (_is_text(values.type) or _is_figure(values.type)):
        return pa.array([_guarded(value) for value in column], pa.string())
    if _is_text(values.type) and _may_run(values):
        return pc.replace_substring_regex(values, f"^({FORMULA_START})", r"'\1")
    return values


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _is_figure(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_float32, pa.types.is_float64, pa.types.is_boolean, pa.types.is_timestamp
    return any(test(kind) for test in tests)


def _may_run(texts: Any) -> bool:
    """Whether any text begins with a character that may need the guard; the pattern itself is much slower."""
    firsts = pc.binary_slice(texts.cast(pa.large_binary()), 0, 1).unique()
    return any(first and first[0] in _GUARDED_BYTES for first in firsts.to_pylist())


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    # A quoted header tells our readers that spaces around the text are meant.
    has_text, header = any(dtype.kind not in "iufM" for dtype in frame.dtypes), io.StringIO()
    quoting: Any = csv.QUOTE_ALL if has_text else csv.QUOTE_MINIMAL
    csv.writer(header, quoting=quoting, lineterminator="\n").writerow(map(_guarded, frame.columns))
    file.write(header.getvalue().encode())

    def as_bytes(offset: int, start: int, stop: int) -> Any:
        rows = frame.iloc[offset + start : offset + stop]
        table = pa.table([_csv_column(column) for _, column in rows.items()], list(rows.columns))
        pyarrow.csv.write_csv(table, text := pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=False))
        return text.getvalue()

    for offset in range(0, len(frame), _ROWS_AT_ONCE):
        n_rows = min(_ROWS_AT_ONCE, len(frame) - offset)
        file.writelines(spread(functools.partial(as_bytes, offset), n_rows, _SLICE_ROWS))


def _write_parquet(frame: pd.DataFrame, file: BinaryIO) -> None:
    """A column has one type, so one that mixes them is written as text, with its lists as JSON."""
    from pyarrow import parquet

    try:
        table = pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowException, OverflowError):
        mixed = [name for name, column in frame.items() if _as_arrow(column) is None]
        texts = {name: pd.array([_as_text(value) for value in frame[name]], "string") for name in mixed}
        table = pa.Table.from_pandas(frame.assign(**texts), preserve_index=False)
    parquet.write_table(table, file)


def _json_values(column: pd.Series) -> list[Any]:
    is_plain = not column.hasnans and (
        np.isfinite(column).all() if column.dtype.kind in "iufb" else pd.api.types.infer_dtype(column) == "string"
    )
    return column.tolist() if is_plain else _plain(column.tolist())


def _write_json(frame: pd.DataFrame, file: BinaryIO) -> None:
    """Arrow writes no JSON, and pandas' encoder rounds floats and refuses integers beyond 64 bits."""
    names = frame.columns.tolist()
    file.write(b"[")
    for start in range(0, len(frame), _SLICE_ROWS):
        columns = [_json_values(column) for _, column in frame.iloc[start : start + _SLICE_ROWS].items()]
        records = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        file.write(b", " * (start > 0) + json.dumps(records, ensure_ascii=False)[1:-1].encode())
    file.write(b"]")


_WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".json": _write_json,
}


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a frame as CSV, Parquet or JSON, by the name's ending, and atomically. A named index is written too.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe, which fastrec's
    readers take off again.
    """
    ending, frame = check_destination(path), as_frame(frame)
    columns = index_columns(frame) + plain_columns(frame)
    named = {_as_text(column.name) or "": column for column in columns}
    if len(named) < len(columns):
        raise ValueError(f"Two columns have the same name, among {[column.name for column in columns][:20]}")
    with replacing(path) as file:
        _WRITERS[ending](pd.DataFrame(named, copy=False), file)
