"""Formats that bring their own names and types: Parquet, JSON and ARFF."""

import itertools
import json

import pandas as pd

from fastrec.data.columns import as_frame
from fastrec.io.arff import read_arff
from fastrec.io.delimited import LARGE_BLOCK
from fastrec.io.source import Source


def read_frame(source: Source) -> pd.DataFrame:
    if source.format == "arff":
        return read_arff("".join(source.lines()))
    return _read_parquet(source) if source.format == "parquet" else _read_json(source)


def _read_parquet(source: Source) -> pd.DataFrame:
    """A file, or a folder of parts as Spark and Dask write them."""
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(source.path)
    if not table.num_columns:
        raise ValueError("This folder holds no Parquet parts")
    return as_frame(table)


def _read_json(source: Source) -> pd.DataFrame:
    """An object a line, or one list of objects as ``write_table`` writes it."""
    import pyarrow.json

    if source.first_line.startswith("["):
        return pd.DataFrame(json.loads("".join(source.lines())), dtype=object)

    def line_of(row: int) -> int:
        numbers = (number for number, line in enumerate(source.lines(), 1) if line.strip())
        return next(itertools.islice(numbers, row, None), row + 1)

    source.line_of = line_of
    try:
        with source.open() as stream:
            return as_frame(pyarrow.json.read_json(stream, pyarrow.json.ReadOptions(block_size=LARGE_BLOCK // 4)))
    except pyarrow.ArrowInvalid:
        for number, line in enumerate(source.lines(), 1):  # Arrow does not say where
            if line.strip() and not _is_object(line):
                raise ValueError(f"Line {number}, {line.strip()[:40]!r}, is not one JSON object") from None
        raise


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line, parse_constant=int), dict)  # int refuses NaN, as JSON does
    except ValueError:
        return False
