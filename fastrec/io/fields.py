"""Fields of text to ids and numbers. Arrow converts a plain column; any other is judged by its distinct values."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastrec._messages import Message, Option
from fastrec.data.dates import iso_dates
from fastrec.data.rows import Row
from fastrec.io.source import FileOptions
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import available, spread
from fastrec_kernels.sparse.csr import offsets

PADDING = " \t\u00a0\u202f\u200b\ufeff"
_ROWS_WORTH_A_THREAD = 30_000
_INTEGER = r"(0|-?[1-9]\d{0,99})([.,]00?)?"
NO_NUMBER = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "-"]
# A spreadsheet runs a cell that starts like this, so our writer puts an apostrophe in front.
FORMULA_START = r"'*[=+\-@\t\r]"


def matches(texts: Any, pattern: str) -> Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def _narrow(texts: Any) -> Any:
    """With full-width digits, as East Asian keyboards type them, made plain."""
    return pc.utf8_normalize(texts, "NFKC")


def spans_of(texts: pa.Array) -> tuple[Array, Array]:
    """Where each text starts and the last one ends, and the bytes that those places are in."""
    _, starts, content = texts.buffers()
    return np.frombuffer(starts, np.int32, len(texts) + 1, 4 * texts.offset), np.frombuffer(content, np.uint8)


def _plain_integers(texts: pa.Array) -> pa.Array | None:
    """Arrow also takes 007, -0 and 0x10 for integers, which as ids they are not."""
    integers = texts.cast(pa.int64())
    starts, content = spans_of(texts)
    is_odd = content.take(starts[:-1]) < ord("1")  # a tenth of the time of comparing the texts
    return integers if not is_odd.any() or matches(texts.filter(is_odd), r"0|-[1-9]\d*").all() else None


def _cast(texts: pa.ChunkedArray, convert: Any, dtype: Any) -> Array | None:
    """The whole column, on all threads, or None if any part of it does not convert."""
    chunks, out = texts.chunks, np.empty(len(texts), dtype)
    starts = offsets(np.array([len(chunk) for chunk in chunks], int))

    def fill(index: int, _: int) -> None:
        if (values := convert(chunks[index])) is None:
            raise pa.ArrowInvalid
        out[starts[index] : starts[index + 1]] = values.to_numpy()

    with contextlib.suppress(pa.ArrowInvalid):
        if convert(texts[:200].combine_chunks()) is not None:  # a cast that fails is slow to give up
            spread(fill, len(chunks))
            return out
    return None


def as_column(texts: pa.ChunkedArray, role: str | None, padding: str, options: FileOptions, separator: str) -> Any:
    """Numbers or times where the text has one reading as such, and otherwise categories, with blanks missing."""
    casts: list[tuple[Any, Any]] = []
    if role in ("rating", "time") or options.ids == "auto" or role is None:
        casts.append((_plain_integers, np.int64))
    if role in ("rating", "time") and separator != ";" and options.decimal != ",":
        casts.append((lambda part: part.cast(pa.float64()), np.float64))
    if role == "time":
        casts.append((lambda part: iso_dates(part.view(pa.string())), "datetime64[us]"))
    for convert, dtype in casts if role != "text" else ():
        if (values := _cast(texts, convert, dtype)) is not None:
            return values
    share = max(_ROWS_WORTH_A_THREAD, -(-len(texts) // available()))
    parts = spread(lambda start, stop: texts[start:stop].dictionary_encode().combine_chunks(), len(texts) or 1, share)
    encoded = pa.chunked_array(parts).combine_chunks()
    try:
        distinct = pc.utf8_trim(encoded.dictionary.cast(pa.string()), padding)
    except pa.ArrowInvalid:
        raise UnicodeError from None
    distinct = pc.replace_substring(distinct, "\u00a0", " ") if padding else distinct
    if pc.any(pc.starts_with(distinct, "'")).as_py():
        distinct = pc.replace_substring_regex(distinct, f"^'({FORMULA_START})", r"\1")
    is_blank = pc.is_in(distinct, pa.array(["", *(NO_NUMBER if role == "rating" else ())]))
    codes, categories = pd.arrays.ArrowStringArray(pc.if_else(is_blank, None, distinct)).factorize()
    return pd.Categorical.from_codes(
        codes.astype(np.int32).take(encoded.indices.to_numpy()), categories, validate=False
    )


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def distinct_texts(column: pd.Series) -> tuple[Array, pa.ChunkedArray]:
    """Each row's code, or -1 if it is blank, and the texts that occur, in their order."""
    codes, distinct = column.array.factorize()
    return codes, pa.table({"text": pa.array(distinct.categories.array)})["text"].take(distinct.codes).cast(pa.string())


def as_ids(column: pd.Series, options: FileOptions) -> pd.Series:
    """Integers if every value is a plain one, of any size, or ends in .0 as those of a frame with gaps do."""
    if not is_text(column) or options.ids == "string":
        return column
    if any(map(str.isalpha, "".join(column.array[:1].dropna()))):  # the usual text needs no closer look
        return column
    codes, texts = distinct_texts(column)
    if not matches(_narrow(texts), _INTEGER).all():
        return column
    texts = pc.replace_substring_regex(_narrow(texts), r"[.,].*", "")
    try:
        ids = texts.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        ids = np.array([int(text) for text in texts.to_pylist()], object)
    return pd.Series(ids.take(codes), column.index, ids.dtype, column.name)


def number_readings(texts: Any, decimal: str | None) -> dict[str, Array]:
    """The numbers that each decimal mark gives, with NaN where it does not fit. The better fit comes first."""
    texts = pc.replace_substring(pc.replace_substring_regex(_narrow(texts), r"(\d)[ '’](\d{3})", r"\1\2"), "−", "-")
    for sign in pc.extract_regex(texts, r"(?P<sign>[\p{Sc}%])").drop_null()[:1].to_pylist():
        texts = pc.replace_substring_regex(texts, f" ?[{sign['sign']}] ?", "")  # one currency is a unit; two are not
    readings = {}
    for mark in decimal or ".,":
        grouping = "," if mark == "." else "."
        digits = rf"(\d+|[1-9]\d{{0,2}}(\{grouping}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+"
        plain = pc.replace_substring(pc.replace_substring(texts, grouping, ""), ",", ".")
        fits = pa.array(matches(texts, rf"[-+]?({digits})([eE][-+]?\d+)?"), pa.bool_())
        readings[mark] = pc.if_else(fits, plain, "nan").cast(pa.float64()).to_numpy()
    return dict(sorted(readings.items(), key=lambda reading: np.isnan(reading[1]).sum()))


def as_numbers(column: pd.Series, what: str, options: FileOptions, separator: str, remedy: str | None) -> pd.Series:
    """Floats, with either decimal mark. Other text is refused with a ``remedy``, or without one is missing."""
    if not is_text(column):
        return column
    codes, texts = distinct_texts(column)

    def refuse(is_bad: Array, *cause: str) -> ValueError:
        row = Row.at(column.index[codes == is_bad.argmax()][0])
        return ValueError(Message(f"The {what} in ", row, f" is {texts[is_bad.argmax()].as_py()!r}", *cause))

    numbers, *rivals = number_readings(texts, options.decimal).values()
    if remedy and (is_bad := np.isnan(numbers) & ~matches(texts, "|".join(NO_NUMBER))).any():
        raise refuse(is_bad, ", and not a number like the others; ", remedy)
    # A point groups digits only where commas are not separators, or are seen to be decimal marks.
    may_group = separator == ";" or matches(texts, ".*,.*").any()
    for rival in rivals if may_group else ():
        if np.isnan(rival).sum() == np.isnan(numbers).sum() and (differ := np.abs(rival - numbers) > 0).any():
            raise refuse(
                differ, Message(", which is ambiguous; pass ", Option("decimal", "."), " or ", Option("decimal", ","))
            )
    return pd.Series(np.append(numbers, np.nan)[codes], column.index, name=column.name)
