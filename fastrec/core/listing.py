"""From the keywords of a call for lists to the rules that ranking follows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastrec.core.catalog import Catalog
from fastrec.core.source import remembered
from fastrec.data.columns import as_frame, find_column, index_columns, pick_columns
from fastrec.data.ids import Ids, as_column
from fastrec.data.interactions import Interactions
from fastrec_kernels.ranking.rules import Rules, Variety
from fastrec_kernels.ranking.scores import Filters
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import count_pairs


def is_for_each_user(given: Any) -> bool:
    if given is None:
        return False
    if isinstance(given, pd.DataFrame):
        return given.shape[1] + len(index_columns(given)) > 1
    return isinstance(given, Interactions | Mapping) or len(getattr(given, "columns", "")) > 1


def _as_ids(given: Any) -> Any:
    """A frame of one column is that column."""
    return as_frame(given).to_numpy().ravel() if hasattr(given, "columns") else given


class Pairs:
    """A table of users and targets, or a mapping from each user to targets. Unknown targets are at position -1."""

    def __init__(self, given: Any, catalog: Catalog, names: Mapping[str, Any]) -> None:
        noun = catalog.targets.noun
        if isinstance(given, Mapping) and not _are_columns(list(given), noun, names):
            lists = [as_column(each) for each in given.values()]
            self.owners, lengths = as_column(list(given)), [len(each) for each in lists]
            self.users, targets = self.owners.repeat(lengths), np.concatenate([*lists] or [[]], dtype=object)
        elif len(frame := given.to_frame() if isinstance(given, Interactions) else as_frame(given)):
            columns = pick_columns(frame, remembered(frame, names, "user", noun))
            self.owners = self.users = as_column(columns["user"])
            targets = columns[noun]
        else:
            self.owners = self.users = targets = as_column([])
        self.targets = catalog.targets.positions(targets)

    def among(self, users: Ids) -> tuple[Array, Array]:
        """The positions of the pairs that have one of these users and a known target."""
        rows = users.positions(self.users)
        is_known = (rows >= 0) & (self.targets >= 0)
        return rows[is_known], self.targets[is_known]


def _are_columns(keys: list[Any], noun: str, names: Mapping[str, Any]) -> bool:
    if not all(isinstance(key, str) for key in keys) or len(keys) > 100:
        return False
    return all(names.get(role) in keys or find_column(keys, role, None) is not None for role in ("user", noun))


def rules_for(catalog: Catalog, filters: Filters, items: Any, exclude: Any, max_per: Any, diversity: float) -> Rules:
    """For ``items`` and ``exclude`` that hold for every list."""
    if items is not None or exclude is not None:
        if is_for_each_user(items) or is_for_each_user(exclude):
            raise TypeError("This call has no known user, so its filters must be plain item ids, and not a table")
        filters = filters._replace(penalty=catalog.penalty(_as_ids(items), _as_ids(exclude)))
    if max_per is not None and not isinstance(max_per, Mapping | pd.Series):
        raise TypeError(f"max_per must map item attributes to counts, as {{'category': 2}} does, not be {max_per!r}")
    caps = catalog.caps(dict(max_per)) if max_per is not None and len(max_per) else None
    return Rules(filters, None, caps, Variety(float(diversity), catalog.directions) if diversity else None)


def with_pairs(rules: Rules, catalog: Catalog, asked: Any, candidates: Pairs | None, barred: Pairs | None) -> Rules:
    """The rules for the users ``asked``, by id, with each one's own candidates and exclusions."""
    if not len(asked):
        return rules
    (distinct, rows), filters = Ids.encode(asked, "user"), rules.filters
    if barred:
        seen_rows = np.empty(len(distinct), np.int32)
        seen_rows[rows] = filters.rows
        seen, (users, targets) = filters.seen.take_rows(seen_rows), barred.among(distinct)
        both = np.append(seen.row_of_entries, users), np.append(seen.indices, targets)
        filters = filters._replace(seen=count_pairs(*both, len(distinct), len(catalog)), rows=rows)
    own = count_pairs(*candidates.among(distinct), len(distinct), len(catalog)).take_rows(rows) if candidates else None
    return rules._replace(filters=filters, candidates=own)
