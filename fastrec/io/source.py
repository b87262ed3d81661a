"""A file that is being read: how it is written, its text, and errors that point into it."""

import codecs
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from fastrec._checks import check, rules_of
from fastrec._files import PathLike
from fastrec._messages import Message, Option, message_of
from fastrec._runtime import require_memory
from fastrec.data.rows import Missing, Row
from fastrec_kernels.runtime.forks import derived

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_BLOCK_BYTES = 1 << 20
_SAMPLE_LINES = 100


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a file is written. What is left at None is read off the file, or refused if it is ambiguous."""

    sep: str | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    dayfirst: bool | None = None
    encoding: str = "utf-8"
    ids: Literal["auto", "string"] = "auto"
    layout: Literal["long", "lists", "wide", "categories"] | None = None
    missing: Missing = "error"

    def __post_init__(self) -> None:
        for name, rule in rules_of(FileOptions).items():
            check(name, getattr(self, name), rule)
        if self.sep not in (None, "::") and not re.fullmatch(r"[\t\x1f !#-~]", self.sep):
            raise ValueError(f"sep must be one ASCII character or '::', not {self.sep!r}")


@dataclass
class Source:
    """Whoever finds the rows in the text sets ``line_of``, which gives a row's line in the file."""

    path: Path
    options: FileOptions
    line_of: Callable[[int], int] | None = None

    @derived
    def format(self) -> str:
        endings = [ending.lower() for ending in self.path.suffixes if ending.lower() not in _CODECS] or [""]
        if self.path.is_dir() or endings[-1] in (".parquet", ".pq"):
            return "parquet"
        if endings[-1] in (".zip", ".xz", ".xlsx", ".xls", ".ods"):
            raise ValueError("This kind of file is not read; save it as CSV, which may be gzipped, or as Parquet")
        if endings[-1] in (".json", ".jsonl", ".ndjson") or self.first_line.startswith('{"'):
            return "json"
        return "arff" if ".arff" in endings else "text"

    @derived
    def _utf8(self) -> Any:
        """The file itself if it is plain UTF-8, which is then never in memory whole; otherwise its text."""
        path, codec, encoding = self.path, _CODECS.get(self.path.suffix.lower()), self.options.encoding
        require_memory(4 * path.stat().st_size, f"Reading {path.name}", "Read a part of it.")
        try:
            is_utf8 = codecs.lookup(encoding).name == "utf-8"
        except LookupError:
            raise ValueError(f"Unknown encoding {encoding!r}") from None
        if is_utf8 and not codec:
            return path
        content = bytearray()
        with pa.input_stream(path, codec) as stream:
            while part := stream.read(16 * _BLOCK_BYTES):
                content += part
                require_memory(3 * len(content), f"Unpacking {path.name}", "Read a part of it.")
        return pa.py_buffer(content if is_utf8 else content.decode(encoding).encode())

    def open(self) -> Any:
        """The text as a stream of UTF-8 bytes."""
        return pa.input_stream(self._utf8, None)

    def lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self.open(), "utf-8-sig", newline="") as text:
            yield from text

    @derived
    def sample(self) -> list[str]:
        lines = list(itertools.islice(self.lines(), _SAMPLE_LINES))
        if any("\0" in line for line in lines):
            raise UnicodeError
        if not any(map(str.strip, lines)):
            raise ValueError("The file is empty")
        return lines

    @property
    def first_line(self) -> str:
        return next(filter(None, map(str.strip, self.sample)))

    @derived
    def has_quotes(self) -> bool:
        with self.open() as stream:
            return any(b'"' in block for block in iter(lambda: stream.read(_BLOCK_BYTES), b""))

    def explain(self, message: Message) -> Message:
        """With the file's name in front, and lines in place of rows."""
        parts = [f"line {self.line_of(p.number)}" if isinstance(p, Row) and self.line_of else p for p in message.parts]
        return Message(f"{self.path.name}: ", *parts)


@contextlib.contextmanager
def reading(path: PathLike, **options: Any) -> Iterator[Source]:
    """Make whatever is wrong with the content say where it is."""
    source = Source(Path(path).expanduser(), FileOptions(**options))
    if not (source.path.is_file() or source.path.is_dir()):
        raise FileNotFoundError(f"There is no file {source.path}")
    try:
        yield source
    except UnicodeError:
        cause = f"The text is not {source.options.encoding}; pass "
        text = Message(cause, Option("encoding"), ", such as 'cp1252', 'latin-1' or 'utf-16'")
        raise ValueError(source.explain(text)) from None
    except PermissionError:
        raise
    except (ValueError, OSError, csv.Error, pa.ArrowException) as error:
        raise ValueError(source.explain(message_of(error))) from None
    except TypeError as error:  # a typed file's ids may be of no use as ids
        raise TypeError(source.explain(message_of(error))) from error
