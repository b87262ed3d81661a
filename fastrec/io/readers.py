"""Files to tables: delimited text, Parquet and the special formats of public data sets."""

import contextlib
import csv
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fastrec._files import PathLike
from fastrec.data.columns import OPTIONAL, Column, pick_columns
from fastrec.data.ids import Ids
from fastrec.data.ratings import Duplicates, Ratings
from fastrec.io.arff import read_arff
from fastrec.io.delimited import TextOptions, read_columns


@contextlib.contextmanager
def reading(path: PathLike, encoding: str = "utf-8") -> Iterator[Path]:
    """Put the file's name in front of whatever is wrong with its content."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"{file} is a folder, not a file" if file.is_dir() else f"There is no file {file}")
    try:
        yield file
    except UnicodeError:
        raise ValueError(
            f"{file.name}: The text is not {encoding}; pass encoding=, such as 'cp1252', 'latin-1' or 'utf-16'"
        ) from None
    except PermissionError:
        raise
    except (ValueError, OSError, csv.Error, pa.ArrowException) as error:
        raise ValueError(f"{file.name}: {error}") from None


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def read_table(path: Path, roles: Mapping[str, Column], options: TextOptions) -> dict[str, Any]:
    """The columns of a text, Parquet or ARFF file, by role."""
    if ".arff" in map(str.lower, path.suffixes):
        columns = pick_columns(read_arff(path, options.encoding), roles)
    elif is_parquet(path):
        columns = pick_columns(pd.read_parquet(path), roles)
    else:
        return read_columns(path, roles, options)
    as_text = options.ids == "string"
    return {
        role: column.astype("string") if as_text and role not in OPTIONAL else column
        for role, column in columns.items()
    }


def read_ratings(
    path: PathLike,
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    time: Column = None,
    user_attributes: Any = None,
    item_attributes: Any = None,
    duplicates: Duplicates = "last",
    **text_options: Any,
) -> Ratings:
    """Read ratings from delimited text (which may be compressed), Parquet or PREA's ARFF.

    Columns are given by name or by number from 0, as for ``Ratings``. Without a header they are taken to be
    user, item, rating and time. Attributes may be frames or paths. The ``text_options`` are ``sep``,
    ``header``, ``decimal``, ``dayfirst``, ``encoding`` and ``ids``; an error says when one is needed.
    """
    options = TextOptions(**text_options)
    with reading(path, options.encoding) as file:
        columns = read_table(file, {"user": user, "item": item, "rating": rating, "time": time}, options)
        ratings = Ratings(columns, rating=None if "rating" in columns else False, duplicates=duplicates)
    if user_attributes is None and item_attributes is None:
        return ratings

    def attributes(source: Any, noun: str, are_strings: bool) -> Any:
        if not isinstance(source, str | os.PathLike):
            return source
        ids = "string" if are_strings else "auto"
        return read_attributes(source, noun, encoding=options.encoding, decimal=options.decimal, ids=ids)

    return Ratings(
        ratings,
        user_attributes=attributes(user_attributes, "user", ratings.user_ids.are_strings),
        item_attributes=attributes(item_attributes, "item", ratings.item_ids.are_strings),
    )


def read_pairs(
    path: PathLike, users: Ids, items: Ids, *, user: Column = None, item: Column = None, **text_options: Any
) -> dict[str, Any]:
    """A file's user and item columns, in its own order, and as strings where a model's ids are strings."""
    options = TextOptions(**text_options)
    with reading(path, options.encoding) as file:
        columns = read_table(file, {"user": user, "item": item}, options)
    return {
        ids.noun: pd.Series(columns[ids.noun]).astype("string") if ids.are_strings else columns[ids.noun]
        for ids in (users, items)
    }


def read_attributes(path: PathLike, of: str = "id", *, id: Column = None, **text_options: Any) -> pd.DataFrame:
    """Read a table with a row for each user or item (``of``), as a frame indexed by the column ``id``.

    That column is found by its usual names, or else is the first. Text such as ``Action|Comedy`` becomes a list.
    """
    options = TextOptions(**text_options)
    with reading(path, options.encoding) as file:
        if is_parquet(file):
            frame = pd.read_parquet(file)
            return frame if id is None else frame.set_index(id)
        frame = pd.DataFrame(read_columns(file, {"id": id}, options, others=True)).set_index("id")
    for name in frame.select_dtypes(exclude="number"):
        if frame[name].str.contains("|", regex=False).mean() > 0.05:
            frame[name] = [text.split("|") if isinstance(text, str) else [] for text in frame[name]]
    return frame.set_axis(pd.Index(frame.index.tolist(), name=of))
