"""Tag assignments from files."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastrec._files import PathLike
from fastrec._messages import Message, Option
from fastrec.data.columns import Column
from fastrec.data.ids import Ids
from fastrec.data.tags import Tags
from fastrec.io.source import Source, reading
from fastrec.io.tables import read_table

_CITEULIKE = re.compile(r"\d+\|[0-9a-f]{16,}\|\d{4}-\d\d-\d\d[^|]*\|[^|]*")
_TAGREC = re.compile(r'"[^"]*";"[^"]*";"\d+";"[^"]*"(;"[^"]*")+')


def _read_citeulike(source: Source) -> pd.DataFrame:
    frame = pd.DataFrame(read_table(source, {"item": 0, "user": 1, "time": 2, "tag": 3}))
    return frame[frame["tag"] != "no-tag"]  # the dump's mark for a post without tags


def _read_tagrec(source: Source) -> pd.DataFrame:
    frame = pd.DataFrame(read_table(source, {"user": 0, "item": 1, "time": 2, "tag": 3}, may_be_blank="tag"))
    frame = frame.assign(tag=frame["tag"].astype(str).str.split(",")).explode("tag")
    return frame[frame["tag"] != ""]


def _named_tags(tags: pd.Series, names_file: Path) -> pd.Series:
    """HetRec keeps its tags' names in a file of their own."""
    with reading(names_file, encoding="latin-1") as source:
        names = read_table(source, {"id": "tagID", "tag": "tagValue"})
    ids, positions = Ids.encode(names["id"], "tag")
    return pd.Series(np.asarray(names["tag"], object)[positions.argsort()][ids.require(tags)], dtype=object)


def read_tags(
    path: PathLike,
    *,
    user: Column = None,
    item: Column = None,
    tag: Column = None,
    time: Column = None,
    **file_options: Any,
) -> Tags:
    """Read tag assignments from a table with a row for each, with the options of ``read_ratings``.

    Without a header the columns are user, item, tag and time. A raw CiteULike dump and TagRec's file of
    posts are known by their lines. HetRec's tag ids get their names from the ``tags.dat`` beside the file.
    """
    roles = {"user": user, "item": item, "tag": tag, "time": time}
    with reading(path, **file_options) as source:
        if source.options.layout not in (None, "long"):
            raise ValueError(Message("Tags are read only with ", Option("layout", "long")))
        line = source.first_line if source.format == "text" and set(roles.values()) == {None} else ""
        if _CITEULIKE.fullmatch(line) or _TAGREC.fullmatch(line):
            columns = dict(_read_citeulike(source) if _CITEULIKE.fullmatch(line) else _read_tagrec(source))
        else:
            columns = read_table(source, roles)
        if "tagID" in line.split("\t") and (names_file := source.path.with_name("tags.dat")).is_file():
            columns["tag"] = _named_tags(columns["tag"], names_file)
        return Tags.from_columns(columns, source.options.dayfirst)
