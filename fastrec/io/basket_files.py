"""Baskets from files, and which layout a file of them has."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastrec._files import PathLike
from fastrec._messages import Message, Option
from fastrec.data.baskets import Baskets
from fastrec.data.columns import Column
from fastrec.io.dialect import SEPARATORS, is_figure, naming, split_lines
from fastrec.io.fields import as_ids, is_text
from fastrec.io.lists import (
    Lists,
    count_headings,
    items_of,
    list_separator,
    names_places,
    read_lists,
    refuse_joined,
    without_headings,
)
from fastrec.io.source import Source, reading
from fastrec.io.tables import read_table
from fastrec.io.wide import FLAGS, label_by_name, read_categories, read_one_hot

_MANY_LINES = 20


def read_baskets(
    path: PathLike, *, basket: Column | Sequence[Column] = None, item: Column = None, **file_options: Any
) -> Baskets:
    """Read baskets, with the options of ``read_ratings``. An error says when ``layout`` is needed.

    ``"lists"`` is a basket a line, as FIMI has them. ``"long"`` is a row for each ``basket`` and ``item``, known by
    usual names such as ``order_id`` and ``product``; ``basket`` may list several columns. ``"wide"`` is one-hot, and
    ``"categories"`` makes an item such as ``smoker=yes`` of each cell. Where a row is a basket,
    ``basket`` gives a column that only labels it. Blank lines are not baskets.
    """
    keys: list[Any] = list(basket) if isinstance(basket, list | tuple) else [basket]
    with reading(path, **file_options) as source:
        is_given = item is not None or any(key is not None and key is not False for key in keys)
        layout = source.options.layout or ("long" if is_given or source.format != "text" else _plain_layout(source))
        if not keys or (layout != "long" and (len(keys) > 1 or item is not None)):
            raise ValueError(Message("These columns do not fit ", Option("layout", layout)))
        if layout == "long":
            return _read_long(source, keys, item)
        if layout in ("wide", "categories"):
            return (read_one_hot if layout == "wide" else read_categories)(source, keys[0])
        return _read_lines(source, keys[0])


def _plain_layout(source: Source) -> str:
    """A header of usual names, or words above nothing but flags, has one reading. All else may be lists."""
    rows = [row for _, row in split_lines(source.sample, list_separator(source))]
    if source.options.header is False:
        return "lists"
    if any(map(naming({"basket": None, "item": None}), rows)):
        return "long"
    names, *body = [row for row in rows if any(row[1:])] or [[]]
    is_named = not any(is_figure(name) or name.lower() in FLAGS for name in names)
    is_labelled = len(names) > 2 and label_by_name(names, "basket") == 0
    cells = {cell.lower() for row in body for cell in row[is_labelled:]}
    if is_named and cells and cells <= {"", *FLAGS} and all(len(row) == len(names) for row in body):
        source.options = dataclasses.replace(source.options, header=True)
        return "wide"
    return "lists"


def _read_long(source: Source, keys: list[Any], item: Column) -> Baskets:
    roles = {f"basket {place}" if place else "basket": key for place, key in enumerate(keys)}
    source.options = dataclasses.replace(source.options, layout="long")
    columns = read_table(source, {**roles, "item": item})
    baskets = Baskets.from_columns([columns[role] for role in roles], columns["item"])
    if len(baskets) == len(columns["item"]):
        refuse_joined(columns["item"], SEPARATORS[:-1])
    return baskets


def _read_lines(source: Source, basket: Any) -> Baskets:
    lists = read_lists(source)
    if source.options.layout is None:
        _refuse_table(source, lists)
    lists = without_headings(lists, source)
    if basket is None:
        _refuse_labels(lists)
    elif basket is not False:
        if basket != 0:
            raise ValueError(Message("Only a line's first value can label its basket; pass ", Option("basket", 0)))
        lists = lists.split_first()[1]
    return Baskets.from_items(lists.indptr, items_of(lists, source))


def _refuse_table(source: Source, lists: Lists) -> None:
    """Lines of one length, cells left blank, and a header over padded lines are all marks of a table."""
    n_headings = 0 if source.options.header is False else max(count_headings(lists), bool(source.options.header))
    if n_headings >= len(lists.lines) or (n_headings and names_places(lists.row(n_headings - 1))):
        return
    separator, body = list_separator(source), lists.below(n_headings)
    rows = [row for _, row in split_lines(source.sample, separator)]
    sizes = np.bincount(np.diff(body.indptr))
    is_even = len(lists.lines) > 1 and sizes.argmax() > 1 and sizes.max() >= 0.9 * len(body.lines)
    if is_even and separator == " " and sizes.argmax() > 4:  # FIMI's dense files list their items in rising order
        items = as_ids(
            body.values.iloc[: body.indptr[min(len(body.lines), 100)]], dataclasses.replace(source.options, ids="auto")
        )
        falls = np.flatnonzero(np.diff(items) <= 0) + 1 if items.dtype == np.int64 else [-1]
        is_even = not np.isin(falls, body.indptr).all()
    is_padded = len(set(map(len, rows[max(0, n_headings - 1) :]))) == 1
    is_headed = n_headings > 0 and len(lists.row(n_headings - 1)) > 1
    has_gaps = any("" in row[: sum(map(bool, row))] for row in rows[n_headings:])
    if is_even or (is_padded and (is_headed or has_gaps)):
        raise ValueError(
            Message(
                f"Line {lists.lines[0]}, {lists.row(0)[:5]}, could begin baskets or a table; pass ",
                *(Option("layout", "lists"), " for a basket a line, "),
                *(Option("layout", "long"), " for a row for each basket and item, "),
                *(Option("layout", "wide"), " for one-hot, or "),
                *(Option("layout", "categories"), " for column=value"),
            )
        )


def _refuse_labels(lists: Lists) -> None:
    """A count or an id at the start of each line must not become an item."""
    firsts, sizes = lists.values.iloc[lists.indptr[:-1]], np.diff(lists.indptr)
    texts = [str(value) for value in firsts.iloc[:100]]
    are_counts = texts == [str(size - 1) for size in sizes[:100]]
    are_ids = all(any(map(str.isdigit, text)) for text in texts) and len(set(texts)) == len(texts) and firsts.is_unique
    if are_ids and len(sizes) < _MANY_LINES:  # a few items may well differ; ids also never recur
        are_ids = is_text(lists.values) and lists.values.isin(firsts).sum() == len(firsts)
    if len(sizes) > 1 and sizes.max() > 1 and (are_counts or are_ids):
        cause = f"The first value of each line, such as {texts[0]!r} in line {lists.lines[0]}, may be no item; pass "
        label = Message(
            Option("layout", "lists"), " with ", Option("basket", 0), " if it is a count or an id, or with "
        )
        raise ValueError(Message(cause, label, Option("basket", False)))
