"""Which column of a table plays which role."""

import functools
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

# A column's name, or its number from 0. None finds it by its usual names, and False does without it.
Column = str | int | None

_ID_ENDINGS = ("id", "", "no", "key", "code", "name")
_USUAL_NAMES = {
    "user": [
        *(stem + end for stem in ("user", "customer", "member", "visitor", "reviewer") for end in _ID_ENDINGS),
        "uid",
    ],
    "item": [
        *(
            stem + end
            for stem in ("item", "movie", "product", "artist", "book", "song", "track", "article", "resource")
            for end in _ID_ENDINGS
        ),
        *("iid", "sku", "isbn", "asin"),
    ],
    "rating": ["rating", "ratings", "bookrating", "score", "stars", "value", "weight", "plays", "playcount", "count"],
    "time": ["timestamp", "time", "datetime", "date", "ts", "createdat", "ratedat", "unixtime"],
    "tag": ["tag", "tagid", "tagname", "tagvalue", "tags"],
    "basket": [stem + end for stem in ("basket", "transaction", "order", "invoice") for end in _ID_ENDINGS],
    "id": ["id"],
}
_USUAL_NAMES["id"] += _USUAL_NAMES["user"] + _USUAL_NAMES["item"]
OPTIONAL = ("rating", "time")


@functools.lru_cache(256)
def _plain(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name)).lower()


def find_column(names: Sequence[Any], role: str, given: Column) -> int | None:
    """The number of the column that was named for a role, or that has one of the role's usual names."""
    if given is False:
        return None
    if given is not None and list(names).count(given) == 1:
        return list(names).index(given)
    if isinstance(given, int):
        return given if 0 <= given < len(names) else None
    plain = [_plain(name) for name in names]
    for wanted in _USUAL_NAMES[role] if given is None else [_plain(given)]:
        if plain.count(wanted) > 1:
            raise ValueError(f"Several columns are called {wanted!r}; pass {role}= with the number of one, from 0")
        if wanted in plain:
            return plain.index(wanted)
    return None


def assign_roles(names: Sequence[Any], roles: Mapping[str, Column]) -> dict[str, int]:
    """Each role's column number. An optional role may be left out; any other failure raises."""
    found: dict[str, int] = {}
    for role in sorted(roles, key=lambda role: roles[role] is None):
        given = roles[role]
        number = find_column(names, role, given)
        if number is not None and number in found.values():
            if given is not None:
                raise ValueError(f"The column {names[number]!r} was given for two roles")
            number = None
        if number is not None:
            found[role] = number
        elif role not in OPTIONAL or not (given is None or given is False):
            which = f"{role} column" if given is None else f"column {given!r}"
            raise ValueError(f"Found no {which} among {list(names)[:20]}; pass {role}= with its name")
    return found


def warn_if_rating_unclaimed(roles: Mapping[str, Column], found: Mapping[str, int], numeric: Sequence[Any]) -> None:
    """Ratings under an unusual name must not turn into implicit feedback unnoticed."""
    if "rating" in roles and roles["rating"] is None and "rating" not in found and numeric:
        warnings.warn(
            f"Found no rating column, so every row counts as 1. Pass rating={numeric[0]!r} to use that "
            "column, or rating=False to confirm.",
            stacklevel=4,
        )


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame from a pandas, polars or Arrow one, or from a dict of columns."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return pd.DataFrame(data, copy=False)
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        return pa.table(data).to_pandas(integer_object_nulls=True, date_as_object=False)
    hint = "; read a file with read_ratings or read_tags" if isinstance(data, str) or hasattr(data, "open") else ""
    raise TypeError(f"Expected a pandas, polars or Arrow frame, not {type(data).__name__}{hint}")


def pick_columns(data: Any, roles: Mapping[str, Column]) -> dict[str, pd.Series]:
    frame = as_frame(data)
    if not len(frame):
        raise ValueError("The table is empty: it has no rows")
    names, columns = frame.columns.tolist(), [column for _, column in frame.items()]
    found = assign_roles(names, roles)
    spare = [number for number in range(len(names)) if number not in found.values()]
    warn_if_rating_unclaimed(roles, found, [names[n] for n in spare if columns[n].dtype.kind in "iuf"])
    return {role: columns[number] for role, number in found.items()}
