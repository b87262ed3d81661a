"""Plain numbers in text: a column that Arrow has split off, or whole lines that hold nothing else.

Both give up at the first thing that is not plain, so they decide nothing about what a file means.
"""

import numpy as np

from ..runtime.bits import load_word, lowest_bit
from ..runtime.jit import Array, kernel
from ..runtime.threads import spread
from .csr import offsets

_MINUS, _ZERO, _POINT, _RETURN, _NEWLINE = b"-0.\r\n"
_MAX_DIGITS = 18
_EACH_BYTE = 0x0101010101010101
_HIGH_BITS = 0x80 * _EACH_BYTE - 2**64
_POWERS = 10 ** np.arange(_MAX_DIGITS + 1)
_CHUNK = 1 << 18


@kernel(inline=True)
def _digits(text: Array, start: int, stop: int) -> tuple[int, int]:
    """The value and length of a run of digits. Eight at a time are found and combined in one word."""
    value, at, count = 0, start, 8
    while count == 8:
        word = 0
        if at + 8 <= len(text):
            word = load_word(text, at)
        else:
            for place in range(len(text) - at):
                word |= np.int64(text[at + place]) << 8 * place  # type: ignore[assignment]
        word ^= _ZERO * _EACH_BYTE
        strays = (word | (word & ~_HIGH_BITS) + (0x80 - 10) * _EACH_BYTE) & _HIGH_BITS
        count = min(lowest_bit(strays) >> 3 if strays else 8, stop - at)
        word = word << 4 * (8 - count) << 4 * (8 - count)  # in two steps, since a shift by 64 is undefined
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
        value = value * _POWERS[np.uint8(count)] + ((word * 10_000 + (word >> 32)) & 0xFFFFFFFF)
        at += count
    return value, at - start


@kernel(inline=True)
def _plain_digits(text: Array, start: int, stop: int) -> tuple[int, int]:
    """The value and the end of up to 18 digits with no leading zero. The end is -1 for anything else."""
    value, count = _digits(text, start, stop)
    is_plain = 0 < count <= _MAX_DIGITS and (value >= _POWERS[np.uint8(count - 1)]) | (count == 1)
    return value, start + count if is_plain else -1


@kernel
def parse_plain(ends: Array, text: Array, out: Array) -> bool:
    """Parse Arrow strings, unless one is not exactly how an integer of up to 18 digits is printed."""
    for index in range(len(out)):
        start, stop = np.int64(np.uint32(ends[index])), np.int64(np.uint32(ends[index + 1]))
        negative = start < stop and text[start] == _MINUS
        value, end = _plain_digits(text, start + negative, stop)
        if end != stop or (negative and not value):
            return False
        out[index] = -value if negative else value
    return True


@kernel
def _count_lines(text: Array) -> int:
    count = np.int32(0)
    for at in range(len(text)):
        count = np.int32(count + (text[at] == _NEWLINE))
    return count  # type: ignore[return-value]


@kernel
def _parse_lines(
    text: Array, span: Array, separator: Array, decimal_column: int, columns: tuple, decimals: Array
) -> bool:
    """``span`` is a stretch of the text, and the rows that are the lines which start in it."""
    at, size = span[0], len(text)
    while 0 < at < size and text[at - 1] != _NEWLINE:
        at += 1
    for row in range(max(span[1], 0), span[2]):
        for column in range(len(columns)):
            negative = False
            if at < size and text[np.uint64(at)] == _MINUS:  # a branch, so that the next load need not wait
                negative, at = True, at + 1
            value, at = _plain_digits(text, at, size)
            if at < 0:
                return False
            if column == decimal_column:
                number = np.float64(value)
                if at < size and text[np.uint64(at)] == _POINT:
                    fraction, count = _digits(text, at + 1, size)
                    if not 0 < count <= _MAX_DIGITS:
                        return False
                    number, at = number + fraction / _POWERS[count], at + 1 + count
                decimals[row] = -number if negative else number
            elif negative and not value:
                return False
            else:
                columns[column][row] = -value if negative else value
            if column < len(columns) - 1:
                if at + len(separator) >= size or text[np.uint64(at)] != separator[0]:
                    return False
                at += len(separator)
                if text[np.uint64(at - 1)] != separator[0]:
                    return False
        if at < size and text[np.uint64(at)] == _RETURN:
            at += 1
        if at < size and text[np.uint64(at)] != _NEWLINE:
            return False
        at += 1
    return True


def parse_lines(text: Array, separator: bytes, width: int, decimal_column: int) -> list[Array] | None:
    """The columns of lines of plain integers, one of which (if not -1) may hold decimals; or None."""
    tail = text[-64:].tobytes()
    text = text[: len(text) - len(tail) + len(tail.rstrip(b"\r\n"))]
    # A line starts at 0, and after every newline.
    counts = spread(lambda a, b: _count_lines(text[max(a - 1, 0) : b - 1]) + (a == 0), len(text), _CHUNK)
    rows = offsets(np.array(counts))
    if rows[-1] * (2 * width - 1) > len(text):
        return None
    columns = [np.empty(rows[-1] * (number != decimal_column), np.int64) for number in range(width)]
    decimals, marks = np.empty(rows[-1] * (decimal_column >= 0), np.float32), np.frombuffer(separator, np.uint8)

    def parse(part: int, _: int) -> bool:
        span = np.array([part * _CHUNK, rows[part], rows[part + 1]])
        return bool(_parse_lines(text, span, marks, decimal_column, tuple(columns), decimals))

    if not all(spread(parse, len(counts))):
        return None
    return [decimals if number == decimal_column else column for number, column in enumerate(columns)]
