"""Dates as people write them. Nothing is filled in or swapped: text has one reading, or it is refused."""

import contextlib
import datetime
import re
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastrec._messages import Message, Option
from fastrec.data.rows import Row
from fastrec_kernels.runtime.jit import Array

_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?[\s\pZ]?(?P<half>[ap]m)? ?"
    r"(?:Z|UTC|GMT)? ?(?:(?P<sign>[-+])(?P<zone_hour>[01]?\d):?(?P<zone_minute>[0-5]\d)?)?"
)
# JavaScript ends with the zone's name in brackets, and C puts the year last.
_PARTS = rf"(?is)^(?P<date>.*?)(?:(?:T|,? +(?:at )?){_CLOCK}(?: \(.*\))?(?P<year> \d{{4}})?)?$"
_NUMERIC = re.compile(r"(\d{1,4})[-/.] ?(\d{1,2})[-/.] ?(\d{1,4})")
_WITH_MONTH_NAME = re.compile(r"(?=.*[A-Za-z]{3})[^\d:]*\d+[^\d:]+\d+[^\d:]*")
_ORDERS = {None: ("dmy", "mdy", "ymd"), True: ("dmy",), False: ("mdy", "ymd")}


def iso_dates(texts: Any) -> Any:
    """Arrow's reading of ISO 8601, where every time has a zone or none has; and otherwise None."""
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            texts[:1].cast(pa.timestamp("us", zone))  # a cast that fails is slow to give up
            return texts.cast(pa.timestamp("us", zone)).cast(pa.timestamp("us"))
    return None


def parse_dates(texts: Any, rows: Any, dayfirst: bool | None) -> Array:
    """Arrow strings as datetime64 in UTC. ``rows`` gives the row of a text, for errors."""
    if (dates := iso_dates(texts)) is not None:
        return dates.to_numpy(zero_copy_only=False)

    def refuse(is_bad: Array, *cause: str | Option) -> NoReturn:
        place = int(is_bad.argmax())
        raise ValueError(Message(f"The time {texts[place].as_py()!r} in ", Row.at(rows(place)), *cause))

    parts = pc.extract_regex(texts, _PARTS)
    days = pc.binary_join_element_wise(parts.field("date"), parts.field("year"), "").dictionary_encode()
    codes, written = days.indices.to_numpy(), days.dictionary.to_pylist()
    readings = [np.array([_day(text, order) for text in written], "datetime64[us]") for order in _ORDERS[dayfirst]]
    ignore = ", or pass ", Option("time", False), " to ignore times"
    if (unread := np.logical_and.reduce(np.isnat(readings))).any():
        cause = " is not a date" if dayfirst is None else Message(" is not a date with ", Option("dayfirst", dayfirst))
        refuse(unread[codes], cause, "; write it as 2024-01-31 18:00, with any zone as +01:00", *ignore)
    whole = [reading for reading in readings if not np.isnat(reading).any()]
    if not whole:
        fits_longest = max(readings, key=lambda reading: np.isnat(reading).argmax())
        refuse(np.isnat(fits_longest)[codes], " mixes day-month orders with those above; use one", *ignore)
    if dayfirst is None and (differ := np.logical_or.reduce(np.array(whole) != whole[0])).any():
        refuse(differ[codes], " is ambiguous; pass ", Option("dayfirst", True), " or ", Option("dayfirst", False))
    return whole[0][codes] + _time_of_day(parts)


def _day(text: str, order: str) -> datetime.datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        if numeric := _NUMERIC.fullmatch(text):
            fields = dict(zip("ymd" if len(numeric[1]) == 4 else order, numeric.groups(), strict=True))
            layout = "%Y %m %d" if len(fields["y"]) == 4 else "%y %m %d"
            return datetime.datetime.strptime("{y} {m} {d}".format(**fields), layout)
        if re.match(r"\d{4}-\d\d$|\d{8}T|\d{4}-\d\d-\d\d[T ]\d\d$", text):
            return pd.to_datetime(text, format="ISO8601", utc=True).tz_localize(None).to_pydatetime()
        if _WITH_MONTH_NAME.fullmatch(text):
            return pd.Timestamp(text).tz_localize(None).to_pydatetime()
    return None


def _time_of_day(parts: Any) -> Array:
    """From midnight of the written date, in UTC, to the written time."""

    def number(name: str) -> Array:
        digits = pc.binary_join_element_wise("0", pc.replace_substring(parts.field(name), ",", "."), "")
        return digits.cast(pa.float64()).to_numpy()

    def says(name: str, word: str) -> Array:
        return pc.equal(pc.ascii_lower(parts.field(name)), word).to_numpy(zero_copy_only=False)

    hour = number("hour")
    hour = hour + 12 * (says("half", "pm") & (hour < 12)) - 12 * (says("half", "am") & (hour == 12))
    zone = (60 * number("zone_hour") + number("zone_minute")) * np.where(says("sign", "-"), -1, 1)
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    return np.rint(seconds * 1e6).astype("timedelta64[us]")
