"""Ratings from files."""

import os
from typing import Any

from fastrec._checks import check
from fastrec._files import PathLike
from fastrec._messages import Message, Option
from fastrec.data.columns import Column
from fastrec.data.ids import Ids
from fastrec.data.ratings import Duplicates, Ratings
from fastrec.io.attribute_files import attributes_of
from fastrec.io.lists import read_user_lists
from fastrec.io.source import Source, reading
from fastrec.io.tables import read_table
from fastrec.io.wide import read_wide_ratings


def read_layout(source: Source, roles: dict[str, Column]) -> dict[str, Any]:
    layout = source.options.layout
    if layout in (None, "long"):
        return read_table(source, roles)
    if layout == "categories":
        raise ValueError(Message("Only baskets are read with ", Option("layout", layout)))
    for role, given in roles.items():
        if given is not None and given is not False and (layout, role) != ("wide", "user"):
            raise ValueError(Message(Option(role), " does not apply to ", Option("layout", layout)))
    columns = read_user_lists(source) if layout == "lists" else read_wide_ratings(source, roles["user"])
    return {
        role: column.rename(None) for role, column in columns.items() if role == "user" or roles.get(role) is not False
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
    **file_options: Any,
) -> Ratings:
    """Read ratings from delimited text or JSON Lines (which may be compressed), Parquet, or PREA's ARFF.

    Columns are given by name or by number from 0, as for ``Ratings``. Without a header they are taken to be
    user, item, rating and time. Attributes may be frames or paths. The ``file_options`` are ``layout``
    (``"long"``, ``"lists"`` or ``"wide"``), ``missing``, ``sep``, ``header``, ``decimal``, ``dayfirst``,
    ``encoding`` and ``ids``; an error says when one is needed.
    """
    check("duplicates", duplicates, Duplicates)
    with reading(path, **file_options) as source:
        columns = read_layout(source, {"user": user, "item": item, "rating": rating, "time": time})
        ratings = Ratings.from_columns(columns, duplicates, source.options.dayfirst)

    def attributes(given: Any, ids: Ids) -> Any:
        if not isinstance(given, str | os.PathLike):
            return given
        shared = {name: getattr(source.options, name) for name in ("encoding", "decimal", "missing")}
        with reading(given, **shared, ids="string" if ids.are_strings else "auto") as file:
            return attributes_of(file, ids.noun, None, ratings.column_names.get(ids.noun), {})

    return Ratings(
        ratings,
        user_attributes=attributes(user_attributes, ratings.user_ids),
        item_attributes=attributes(item_attributes, ratings.item_ids),
    )
