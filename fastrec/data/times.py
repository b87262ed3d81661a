"""Times, which may be dates or counts of seconds, milliseconds or finer units since 1970."""

import contextlib
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from fastrec_kernels.runtime.jit import Array

# No clock in seconds reaches this before the year 5000, and every clock in milliseconds passed it in 1973.
_LARGEST_SECONDS = 1e11
_ZONE = r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d)"
_DAY_OR_MONTH_FIRST = re.compile(r"\d{1,2}([-/.])\d{1,2}\1\d{2}")


def as_times(column: pd.Series, dayfirst: bool | None = None) -> Array:
    """A column as int64, float64 or datetime64 in UTC."""
    if (missing := column.isna().to_numpy()).any():
        raise ValueError(f"The time is missing in row {missing.argmax()}; pass time=False to ignore times")
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.dtype.categories.dtype)
    if column.dtype.kind not in "iufM":
        codes, distinct = pd.factorize(column)
        try:
            return as_times(pd.Series(pd.to_numeric(distinct)))[codes]
        except (ValueError, TypeError):
            return _parse_dates(pd.Index(distinct).astype(str).str.strip(), dayfirst)[codes]
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_localize(None).to_numpy()
    times = column.to_numpy(np.float64 if column.dtype.kind == "f" else np.int64)
    if times.dtype.kind == "f" and (infinite := np.isinf(times)).any():
        raise ValueError(f"The time in row {infinite.argmax()} is infinite")
    return times


def _parse_dates(texts: pd.Index, dayfirst: bool | None) -> Array:
    with contextlib.suppress(ValueError):
        return _as_utc(texts, "ISO8601")
    order_is_open = bool(_DAY_OR_MONTH_FIRST.match(texts[0]))
    orders = [False] if not order_is_open else [False, True] if dayfirst is None else [dayfirst]
    readings = [dates for order in orders if (dates := _read_in_order(texts, order)) is not None]
    if not readings:
        unread = texts[pd.isna(pd.to_datetime(texts, format="mixed", errors="coerce", utc=True))]
        cause = f"{unread[0]!r} is not a time" if len(unread) else f"Times such as {texts[0]!r} mix day-month orders"
        raise ValueError(f"{cause}; write times as 2024-01-31, or pass time=False to ignore them")
    if (differ := readings[0] != readings[-1]).any():
        raise ValueError(f"The date {texts[differ.argmax()]!r} is ambiguous; pass dayfirst=True or dayfirst=False")
    return readings[0]


def _read_in_order(texts: pd.Index, dayfirst: bool) -> Array | None:
    """The dates, if every one can be read with the day first, or with the month first."""
    with warnings.catch_warnings(action="ignore"):
        layouts = [guess_datetime_format(texts[0], dayfirst=dayfirst) or "mixed", "mixed"]
        for layout in layouts:  # one fixed layout is a hundred times faster, where it fits
            with contextlib.suppress(ValueError):
                dates = _as_utc(texts, layout, dayfirst)
                # pandas swaps day and month in silence when the order asked for does not fit.
                leading = texts.str.extract(r"^(\d{1,2})[-/.]\d{1,2}[-/.]", expand=False).astype(float)
                local = pd.DatetimeIndex(dates)
                if not (abs(leading - (local.day if dayfirst else local.month)) > 0).any():
                    return dates
    return None


def _as_utc(texts: pd.Index, layout: str, dayfirst: bool = False) -> Array:
    dates, has_zone = np.empty(len(texts), "datetime64[us]"), np.asarray(texts.str.contains(_ZONE))
    for part in (has_zone, ~has_zone):  # pandas 2 would give a time without a zone that of the time before it
        dates[part] = pd.to_datetime(texts[part], format=layout, dayfirst=dayfirst, utc=True).tz_localize(None)
    if np.isnat(dates).any():
        raise ValueError("a time is blank")
    return dates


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
