"""Times, which may be dates or counts of seconds, milliseconds or finer units since 1970."""

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastrec._messages import Message, Option
from fastrec.data.rows import Row, is_blank
from fastrec_kernels.runtime.jit import Array

# No clock in seconds reaches this before the year 5000, and every clock in milliseconds passed it in 1973.
_LARGEST_SECONDS = 1e11
_DATES_AS_NUMBERS = (25_000, 60_000), (19_700_101, 21_001_231)  # a spreadsheet's serial days, and 20240131


def times_of(columns: Mapping[str, pd.Series], dayfirst: bool | None) -> Array | None:
    """A table's times. A time of day joins the date beside it."""
    if "time" not in columns:
        return None
    time = columns["time"]
    if "date" in columns and time.iloc[:100].astype(str).str.match(r"\s*\d\d?:\d\d").any():
        time = columns["date"].astype("string").str.removesuffix(" 00:00:00") + " " + time.astype("string")
    if doubt := doubt_about_unit(times := as_times(time, dayfirst)):
        warnings.warn(f"{doubt}, or rely only on their order", stacklevel=4)
    return times


def doubt_about_unit(times: Array) -> str | None:
    for low, high in _DATES_AS_NUMBERS if times.dtype.kind != "M" else ():
        if low <= times[0] <= high and low <= times.min() and times.max() <= high:
            return f"Times such as {times[0]:.0f} look like dates, but count as seconds; write them as 2024-01-31"
    return None


def as_times(column: pd.Series, dayfirst: bool | None = None) -> Array:
    """A column as int64, float64 or datetime64 in UTC. Errors name a row by its label."""
    if (blank := is_blank(column)).any():
        row, ignore = Row.at(column.index[blank.argmax()]), Option("time", False)
        raise ValueError(Message("The time is missing in ", row, "; pass ", ignore, " to ignore times"))
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column).tz_convert(None).to_numpy() if column.dt.tz else column.to_numpy()
    if column.dtype.kind in "iuf":
        times = column.to_numpy(np.float64 if column.dtype.kind == "f" else np.int64)
    else:
        codes, distinct = pd.factorize(column)
        times = _from_objects(pd.Series(np.asarray(distinct)), lambda code: column.index[codes == code][0], dayfirst)
        times = times[codes]
    if times.dtype.kind == "f" and not (finite := np.isfinite(times)).all():
        raise ValueError(Message("The time in ", Row.at(column.index[finite.argmin()]), " is not finite"))
    return times


def _from_objects(distinct: pd.Series, row_of: Any, dayfirst: bool | None) -> Array:
    import pyarrow as pa

    from fastrec.data.dates import parse_dates

    if distinct.dtype.kind == "M":
        return as_times(distinct)
    with contextlib.suppress(ValueError, TypeError):
        numbers = pd.to_numeric(distinct)
        return numbers.to_numpy(np.float64 if numbers.dtype.kind == "f" else np.int64)
    texts = distinct.astype(str).str.strip().to_numpy(object)
    return parse_dates(pa.array(texts, pa.string()), row_of, dayfirst)


def as_dates(times: Array) -> Array:
    return times if times.dtype.kind == "M" else np.rint(to_seconds(times) * 1e6).astype(np.int64).view("M8[us]")


def to_seconds(times: Array) -> Array:
    """Float seconds since 1970. The typical size of plain numbers tells their unit."""
    if times.dtype.kind == "M":
        return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    typical, unit = np.median(np.abs(times)), 1.0
    while typical / unit >= _LARGEST_SECONDS:
        unit *= 1000
    return times / unit


def is_before(times: Array, moment: Any) -> Array:
    """Compare times with a date, or with a number in their own unit (seconds, if they are dates)."""
    if isinstance(moment, int | float | np.number):
        return (to_seconds(times) if times.dtype.kind == "M" else times) < moment
    return to_seconds(times) < pd.Timestamp(moment).timestamp()
