"""How a model's training data was read, so that later tables are read alike."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from fastrec.core.state import Part, fitted
from fastrec.data.columns import as_frame, find_column
from fastrec.data.ratings import Ratings, is_sparse


def remembered(frame: pd.DataFrame, names: Mapping[str, Any], *roles: str) -> dict[str, Any]:
    """For each role the column that had it in training, if the frame has one of that name, and otherwise None."""
    found = {role: names[role] if role in names and names[role] in frame.columns else None for role in roles}
    if "rating" in roles and names and "rating" not in names and find_column(list(frame), "rating", None) is None:
        found["rating"] = False  # training did without one too, so other numbers need no warning
    return found


class Source(Part):
    """The column that had each role, and what became of repeated pairs."""

    columns: dict[str, Any] = fitted("json")
    duplicates: Any = fitted("json")

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        return cls(columns=dict(ratings.column_names), duplicates=ratings.duplicates)

    def read(self, data: Any, is_implicit: bool) -> Ratings:
        """Later data. Where training had ratings, a column of ones holds one-star ratings."""
        if isinstance(data, Ratings) or is_sparse(data):
            ratings = Ratings(data)
        else:
            frame = as_frame(data)
            roles = remembered(frame, self.columns, "user", "item", "rating", "time")
            ratings = Ratings(frame, **roles, duplicates=None if self.duplicates == "error" else self.duplicates)
        ratings.is_implicit &= is_implicit or not ratings.has_rating_column
        return ratings
