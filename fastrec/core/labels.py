"""The item attributes that a model keeps for titles and caps."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from fastrec._checks import Count, check, unknown_name
from fastrec._messages import Message, Option
from fastrec.core.state import Part, fitted
from fastrec.data.attributes import label_of, memberships
from fastrec.data.columns import matching_columns
from fastrec.data.ids import Ids
from fastrec_kernels.ranking.caps import Caps, caps_of
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, count_pairs

_TITLE_NAMES = ("title", "name", "item name", "product name", "product title", "movie title", "description")


def _is_label(column: pd.Series) -> bool:
    """Dates, vectors and measurements that differ from item to item neither name an item nor group it."""
    if column.dtype.kind == "f":
        return bool((column.dropna() % 1 == 0).all() or column.nunique() <= max(100, len(column) // 2))
    first = next((cell for cell in column.array if pd.isna(cell) is not True), None)
    is_vector = isinstance(first, list | tuple | np.ndarray) and any(
        isinstance(each, float | np.floating) for each in first
    )
    return column.dtype.kind not in "Mm" and not is_vector


class Labels(Part):
    """A row for each item that has attributes, whether or not anyone has it yet."""

    table: pd.DataFrame = fitted("table")

    @classmethod
    def of(cls, attributes: pd.DataFrame | None, earlier: "Labels | None" = None) -> "Self | Labels | None":
        """The new attributes' cells take the place of any earlier ones."""
        if attributes is None:
            return earlier
        if earlier is None:
            return cls(table=attributes.copy())
        table = earlier.table.reindex(earlier.table.index.union(attributes.index)).astype(object)
        for name, column in attributes.items():
            cells = table[name].to_numpy(copy=True) if name in table else np.full(len(table), None)
            cells[table.index.get_indexer(attributes.index)] = column.to_numpy(object)
            table[name] = pd.Series(cells, table.index, object)
        return cls(table=table.infer_objects())

    def names(self) -> list[str]:
        return [str(name) for name, column in self.table.items() if _is_label(column)]

    def column(self, name: str) -> pd.Series:
        if name not in self.table:
            raise unknown_name("item attribute", name, self.names())
        if not _is_label(self.table[name]):
            raise ValueError(
                f"The item attribute {name!r} holds dates, vectors or measurements; cut it into bands first"
            )
        return self.table[name]

    def title_column(self) -> str | None:
        names = self.names()
        return next((names[place] for title in _TITLE_NAMES for place in matching_columns(names, "item", title)), None)

    def memberships(self, name: str, splits_text: bool = False) -> tuple[Array, Array, Array]:
        """For each value of a cell: its row, and its number among the distinct labels; and those."""
        column = self.column(name)
        if splits_text and column.dtype.kind == "O":  # as the readers do
            column = column.astype(object).map(lambda cell: cell.split("|") if isinstance(cell, str) else cell)
        rows, codes, distinct = memberships(column)
        numbers, labels = np.arange(len(distinct)), np.asarray(distinct, object)
        if pd.api.types.infer_dtype(labels) != "string":
            numbers, labels = pd.factorize(np.array([label_of(value) for value in distinct.tolist()], object))
        is_value = (labels != "")[numbers[codes]]
        return rows[is_value], numbers[codes][is_value], labels

    def as_saved(self) -> dict[str, Any]:
        """Plain data. A cell is None, its text, or a list of texts."""
        columns = {}
        for name in self.names():
            rows, codes, labels = self.memberships(name)
            cells, counts = np.full(len(self.table), None), np.bincount(rows, minlength=len(self.table))
            cells[rows], texts, stops = labels[codes], labels[codes].tolist(), counts.cumsum()
            columns[name], several = cells.tolist(), np.flatnonzero(counts > 1)
            for row, start, stop in np.stack([several, (stops - counts)[several], stops[several]], 1).tolist():
                columns[name][row] = texts[start:stop]
        return {"ids": self.table.index.tolist(), "columns": columns}


def _required(labels: Labels | None, option: str) -> Labels:
    if labels is None:
        cause = " needs item attributes, and this model was fitted without; give its data "
        raise ValueError(Message(Option(option), cause, Option("item_attributes")))
    return labels


def titles_of(labels: Labels | None, items: Ids, which: bool | str) -> Any:
    """Each item's title, as text, and after the last a missing one."""
    labels = _required(labels, "titles")
    if (name := which if isinstance(which, str) else labels.title_column()) is None:
        raise ValueError(
            f"No item attribute is called title, name or description; pass titles= one of {labels.names()}"
        )
    rows, codes, texts = labels.memberships(name)
    cells, titles = pd.Series(texts[codes], items.positions(labels.table.index)[rows]), np.full(len(items) + 1, None)
    cells = cells if cells.index.is_unique else cells[cells.index >= 0].groupby(level=0).agg(", ".join)
    titles[cells.index], titles[-1] = cells.to_numpy(), None
    return pd.array(titles, "string")


def caps_for(labels: Labels | None, items: Ids, max_per: Mapping[str, int]) -> Caps:
    """An item counts towards each of its values. One without a value is free of that cap."""
    labels, most, limits = _required(labels, "max_per"), len(items), np.empty(0, np.int32)
    positions, holders, values = items.positions(labels.table.index), [], []
    for name, limit in max_per.items():
        check(f"The cap on {name!r}", limit, Count)
        rows, codes, distinct = labels.memberships(name, splits_text=True)
        rows, codes, limit = positions[rows][positions[rows] >= 0], codes[positions[rows] >= 0], min(limit, len(items))
        firsts = np.unique(rows, return_index=True)[1]
        most = min(most, len(items) - len(firsts) + int(np.minimum(np.bincount(codes[firsts]), limit).sum()))
        holders.append(rows)
        values.append((codes + len(limits)).astype(np.int32))
        limits = np.append(limits, np.full(len(distinct), limit))
    pairs: Csr = count_pairs(np.concatenate(holders), np.concatenate(values), len(items), len(limits))
    return caps_of(pairs, limits, most)
