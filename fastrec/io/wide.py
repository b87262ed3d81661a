"""Tables with a row for each user or basket, and a column for each item or for each kind of category."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from fastrec._messages import Message, Option
from fastrec.data.baskets import Baskets
from fastrec.data.columns import Column, assign_roles, find_column, index_columns, is_id_name, plain_columns
from fastrec.data.rows import Row, complete_rows
from fastrec.io.delimited import read_columns
from fastrec.io.dialect import HEADER_OR_NOT, is_figure, naming, sniff
from fastrec.io.fields import as_ids, as_numbers, is_text
from fastrec.io.source import Source
from fastrec.io.tables import typed_ids
from fastrec.io.typed_files import read_frame
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import offsets

FLAGS = {"0": "0", "1": "1", "0.0": "0", "1.0": "1", "false": "0", "true": "1"}


def _read_all(source: Source, role: str, given: Column) -> tuple[list[Any] | None, list[pd.Series], str | None]:
    """The names, if there are any; every column; and the separator, if the file is text."""
    if source.format != "text":
        frame = read_frame(source)
        columns = index_columns(frame) + plain_columns(frame)
        return [column.name for column in columns], columns, None
    dialect = sniff(source, naming({role: given}))
    roles = dict.fromkeys(range(dialect.width)) | ({0: role} if source.options.ids == "string" else {})
    return dialect.names, list(read_columns(source, dialect, roles).values()), dialect.separator


def _rises(values: Any) -> bool:
    """Ids often count upwards, and three or more ratings seldom do."""
    numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(float)
    return len(numbers) > 2 and bool((np.diff(numbers) > 0).all())


def label_by_name(names: list[Any], role: str) -> int | None:
    return 0 if names[0] == "" or is_id_name(names[0]) else find_column(names, role, None)


def _label_column(names: list[Any] | None, columns: list[pd.Series], role: str, given: Column) -> int | None:
    """The column that holds the rows' ids, if one does."""
    if given is not None:
        return None if given is False else assign_roles(names or range(len(columns)), {role: given})[role]
    if names and (number := label_by_name(names, role)) is not None:
        return number
    texts = columns[0].dropna().astype(str)
    are_words = len(texts) > 1 and not any(is_figure(text) or text.lower() in FLAGS for text in texts[:100])
    if _rises(columns[0]) or (texts.is_unique and (are_words or len(texts) > 10)):
        cause = f"Cannot tell whether the first column holds {role} ids; pass "
        raise ValueError(Message(cause, Option(role, 0), " or ", Option(role, False)))
    return None


def _read_matrix(source: Source, role: str, given: Column) -> tuple[pd.Series, pd.Series, Array]:
    """The rows' ids, the columns' ids, and the cells, with NaN for blanks. What has no ids counts from 0."""
    options, (names, columns, separator) = source.options, _read_all(source, role, given)
    top = pd.Series([column.iloc[0] for column in columns], dtype=object)
    has_corner = pd.isna(top[0]) and top.is_unique
    if names is None and options.header is None and (has_corner or _rises(top) or _rises(top[1:])):
        raise ValueError(Message("Cannot tell whether the first line holds item ids; ", HEADER_OR_NOT))
    rows = pd.Series(np.arange(len(columns[0])), columns[0].index)
    if (label := _label_column(names, columns, role, given)) is not None:
        rows = complete_rows({role: columns.pop(label)}, options.missing)[role]
        rows = as_ids(rows, options) if separator else typed_ids(rows, source)
        names = names and names[:label] + names[label + 1 :]
    filled = [number for number, column in enumerate(columns) if column.notna().any()]
    items = pd.Series(filled if names is None else pd.Categorical([str(names[number]) for number in filled]))
    if not items.is_unique or "" in items.tolist() or not filled:
        raise ValueError("Each item needs one column, with a name of its own")
    cells = np.empty((len(rows), len(filled)), np.float32)
    for place, number in enumerate(filled):
        column = columns[number].loc[rows.index]
        if separator and is_text(column):
            column = column.map(lambda text: FLAGS.get(text.lower(), text), na_action="ignore").astype("category")
            column = as_numbers(column, f"value for {items[place]}", options, separator, "mend it")
        cells[:, place] = column.to_numpy(np.float32, na_value=np.nan)
    return rows, as_ids(items, options), cells


def read_wide_ratings(source: Source, user: Column) -> dict[str, pd.Series]:
    """A blank is no rating. In a table without blanks, a 0 is none."""
    users, items, cells = _read_matrix(source, "user", user)
    is_blank = np.isnan(cells)
    rows, columns = np.nonzero(~is_blank if is_blank.any() else cells)
    if not len(rows):
        raise ValueError("The table is empty: it holds only zeros")
    picked = {"user": users.array[rows], "item": items.array[columns], "rating": cells[rows, columns]}
    return {role: pd.Series(values, users.index[rows]) for role, values in picked.items()}


def read_one_hot(source: Source, basket: Column) -> Baskets:
    """A basket holds the items whose cells are above 0, so counts serve as well as ones."""
    baskets, items, cells = _read_matrix(source, "basket", basket)
    if (is_negative := (cells < 0).any(axis=1)).any():
        raise ValueError(Message("A count in ", Row.at(baskets.index[is_negative.argmax()]), " is negative"))
    rows, columns = np.nonzero(cells > 0)
    return Baskets.from_items(offsets(np.bincount(rows, minlength=len(cells))), items.to_numpy()[columns])


def read_categories(source: Source, basket: Column) -> Baskets:
    """A row is a basket of ``column=value``, for each cell that is not blank."""
    if source.options.header is None:
        source.options = dataclasses.replace(source.options, header=True)
    names, columns, _ = _read_all(source, "basket", basket)
    label = _label_column(names, columns, "basket", basket)
    items = {
        number: f"{names[number] if names else number}=" + column.astype("string")
        for number, column in enumerate(columns)
        if number != label
    }
    cells = pd.DataFrame(items).to_numpy(object)
    is_filled = pd.notna(cells)
    return Baskets.from_items(offsets(is_filled.sum(axis=1)), cells[is_filled])
