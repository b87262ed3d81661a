"""Results to files."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from fastrec._files import PathLike, replacing, require_writable
from fastrec.io.delimited import FORMULA_START

_ENDINGS = (".csv", ".parquet", ".json")


def check_destination(path: PathLike) -> str:
    """The format that a file name asks for. Call it before long work, so that the work is not lost."""
    require_writable(path)
    if (ending := Path(path).suffix.lower()) not in _ENDINGS:
        raise ValueError(f"Cannot tell the format of {path}; end its name in {', '.join(_ENDINGS)}")
    return ending


def _as_cell(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA_START, value) else value


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a frame as CSV, Parquet or JSON, by the name's ending, and atomically.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe, which fastrec's
    readers take off again.
    """
    ending = check_destination(path)
    with replacing(path) as file:
        if ending == ".parquet":
            frame.to_parquet(file, index=False)
        elif ending == ".json":
            # pandas' own encoder rounds floats, and refuses integers beyond 64 bits.
            records = frame.astype(object).where(frame.notna(), None).to_dict("records")
            file.write(json.dumps(records, ensure_ascii=False, default=str).encode())
        else:
            texts = {name: frame[name].map(_as_cell) for name in frame.select_dtypes(exclude=["number", "datetime"])}
            guarded = frame.assign(**texts).rename(columns=_as_cell)
            quoting: Any = csv.QUOTE_NONNUMERIC if texts else csv.QUOTE_MINIMAL
            guarded.to_csv(file, index=False, quoting=quoting, lineterminator="\n")
