"""Tag assignments and baskets from files."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastrec._files import PathLike
from fastrec.data.baskets import Baskets
from fastrec.data.columns import Column
from fastrec.data.ids import Ids
from fastrec.data.tags import Tags
from fastrec.io.delimited import TextOptions, first_line, read_lists
from fastrec.io.readers import is_parquet, read_table, reading
from fastrec_kernels.sparse.csr import group

_CITEULIKE = re.compile(r"\d+\|[0-9a-f]{16,}\|\d{4}-\d\d-\d\d[^|]*\|[^|]*")
_TAGREC = re.compile(r'"[^"]*";"[^"]*";"\d+";"[^"]*"(;"[^"]*")+')


def _read_citeulike(path: Path, options: TextOptions) -> Any:
    frame = pd.DataFrame(read_table(path, {"item": 0, "user": 1, "time": 2, "tag": 3}, options))
    return frame[frame["tag"] != "no-tag"]  # the dump's mark for a post without tags


def _read_tagrec(path: Path, options: TextOptions) -> Any:
    frame = pd.DataFrame(read_table(path, {"user": 0, "item": 1, "time": 2, "tag": 3}, options))
    frame = frame.assign(tag=frame["tag"].astype(str).str.split(",")).explode("tag")
    return frame[frame["tag"] != ""]


def _name_tags(columns: dict[str, Any], names_file: Path) -> dict[str, Any]:
    """HetRec keeps its tags' names in a file of their own."""
    names = read_table(names_file, {"id": "tagID", "tag": "tagValue"}, TextOptions(encoding="latin-1"))
    ids, positions = Ids.encode(names["id"], "tag")
    return {**columns, "tag": np.asarray(names["tag"], object)[positions.argsort()][ids.require(columns["tag"])]}


def read_tags(
    path: PathLike,
    *,
    user: Column = None,
    item: Column = None,
    tag: Column = None,
    time: Column = None,
    **text_options: Any,
) -> Tags:
    """Read tag assignments from a table, with the options of ``read_ratings``.

    Without a header the columns are user, item, tag and time. A raw CiteULike dump and TagRec's file of
    posts are known by their lines. HetRec's tag ids get their names from the ``tags.dat`` beside the file.
    """
    options, roles = TextOptions(**text_options), {"user": user, "item": item, "tag": tag, "time": time}
    with reading(path, options.encoding) as file:
        line = "" if is_parquet(file) or set(roles.values()) != {None} else first_line(file, options.encoding)
        if _CITEULIKE.fullmatch(line):
            return Tags(_read_citeulike(file, options))
        if _TAGREC.fullmatch(line):
            return Tags(_read_tagrec(file, options))
        columns = read_table(file, roles, options)
        if "tagID" in line.split("\t") and file.with_name("tags.dat").is_file():
            columns = _name_tags(columns, file.with_name("tags.dat"))
        return Tags(columns)


def read_baskets(path: PathLike, *, basket: Column = None, item: Column = None, **text_options: Any) -> Baskets:
    """Read one basket a line, as FIMI has them, or a table with a row for each basket and item.

    A table is known by a header with usual names, such as ``order_id`` and ``product``, or by ``basket`` and
    ``item``. Blank lines are not baskets. The text options are those of ``read_ratings``.
    """
    options = TextOptions(**text_options)
    with reading(path, options.encoding) as file:
        roles = {"basket": basket, "item": item}
        is_table = is_parquet(file) or basket is not None or item is not None
        if is_table or (lists := read_lists(file, roles, options)) is None:
            columns = read_table(file, roles, options)
            (baskets, rows), (items, positions) = (Ids.encode(columns[role], role) for role in roles)
            indptr, order = group(rows, len(baskets))
            return Baskets.from_rows(indptr, positions[order], items.values)
        items, positions = Ids.encode(lists[1], "item")
        return Baskets.from_rows(lists[0], positions, items.values)
