"""The two steps around Arrow's CSV parser that would otherwise take longer than the parsing."""

import numpy as np

from .bits import load_word
from .jit import Array, kernel
from .threads import spread

_MINUS, _ZERO, _COLON, _NEWLINE = b"-0:\n"
UNIT_SEPARATOR = 0x1F
_MAX_DIGITS = 18
_EACH_BYTE = 0x0101010101010101
_HIGH_BITS = 0x80 * _EACH_BYTE - 2**64


@kernel(inline=True)
def _digits(text: Array, start: int, count: int) -> int:
    """Up to eight digits as a number, or -1. They are checked and combined in one word, without a branch."""
    word = 0
    if start + 8 <= len(text):
        word = load_word(text, start)
    else:
        for place in range(count):
            word |= np.int64(text[start + place]) << 8 * place  # type: ignore[assignment]
    word = (word ^ _ZERO * _EACH_BYTE) << 8 * (8 - count)
    stray = (word | (word & ~_HIGH_BITS) + (0x80 - 10) * _EACH_BYTE) & _HIGH_BITS
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
    return -1 if stray else (word * 10_000 + (word >> 32)) & 0xFFFFFFFF


@kernel
def parse_plain(ends: Array, text: Array, out: Array) -> bool:
    """Parse Arrow strings, unless one is not exactly how an integer of up to 18 digits is printed."""
    for index in range(len(out)):
        start, stop = np.int64(np.uint32(ends[index])), np.int64(np.uint32(ends[index + 1]))
        negative = start < stop and text[start] == _MINUS
        start += negative
        if not 0 < stop - start <= _MAX_DIGITS or (text[start] == _ZERO and (negative or stop - start > 1)):
            return False
        value = 0
        while start < stop:
            count = (stop - start - 1 & 7) + 1
            digits = _digits(text, start, count)
            if digits < 0:
                return False
            value, start = value * 100_000_000 + digits, start + count
        out[index] = -value if negative else value
    return True


@kernel
def _narrow_lines(text: Array, start: int, stop: int, out: Array) -> None:
    """Rewrite the lines that begin in a stretch. Blank lines, which the parser skips, take up the slack."""
    while 0 < start < len(text) and text[start - 1] != _NEWLINE:
        start += 1
    while start < stop < len(text) and text[stop - 1] != _NEWLINE:
        stop += 1
    filled, after_colon = start, False
    for at in range(start, stop):
        byte = text[np.uint64(at)]
        is_second = after_colon & (byte == _COLON)
        filled -= is_second
        out[np.uint64(filled)] = UNIT_SEPARATOR if is_second else byte
        filled += 1
        after_colon = (byte == _COLON) ^ is_second
    for at in range(filled, stop):
        out[np.uint64(at)] = _NEWLINE


def narrow_double_colons(text: Array, out: Array) -> None:
    """Turn each ``::`` into the unit separator, since the parser takes only separators of one byte."""
    spread(lambda start, stop: _narrow_lines(text, start, stop, out), len(text), 1 << 20)
