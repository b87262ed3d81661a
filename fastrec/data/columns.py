"""Which column of a table plays which role."""

import functools
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fastrec._messages import Message, Option

# A column's name, or its number from 0. None finds it by its usual names, and False does without it.
Column = str | int | None
OPTIONAL = ("rating", "time")
TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?$")  # as RecBole's headers have them

_ID_ENDINGS = ("id", "no", "key", "code")
_TIME_WORDS = ("timestamp", "time", "datetime", "date")


def _spellings(stems: str, endings: Sequence[str] = ("",)) -> list[list[str]]:
    return [[stem + ending for ending in endings] for stem in stems.split()]


def _id_ranks(own: str, stems: str, codes: str = "") -> list[list[list[str]]]:
    return [
        _spellings(own, ("id", "", *_ID_ENDINGS[1:])),
        _spellings(stems, _ID_ENDINGS),
        _spellings(codes),
        _spellings(f"{own} {stems}", ("", "name")),
    ]


# Each role's usual names, in ranks. A rank lists things, each with its spellings; two things of one rank are a tie.
_USUAL_NAMES = {
    "user": _id_ranks("user", "customer member visitor reviewer", "uid"),
    "item": _id_ranks("item", "movie product artist book song track article resource", "iid sku isbn asin stockcode"),
    "basket": _id_ranks("basket", "transaction order invoice"),
    "tag": [[["tag", "tagid", "tagname", "tagvalue", "tags"]]],
    "rating": [
        [["rating", "ratings", "bookrating"]],
        [*_spellings("score stars value weight count"), ["plays", "playcount"]],
    ],
    "time": [
        [[*_TIME_WORDS, "ts"]],
        [*_spellings("createdat ratedat unixtime"), *_spellings("invoice order transaction event", _TIME_WORDS)],
    ],
}
_ALL_USUAL_NAMES = {name for ranks in _USUAL_NAMES.values() for rank in ranks for thing in rank for name in thing}


@functools.lru_cache(256)
def _plain(name: object) -> str:
    return re.sub(r"[\W_]+", "", TYPE_SUFFIX.sub("", str(name))).lower()


def is_id_name(name: object) -> bool:
    return bool(re.search(r"((?:^|[\W_])(?i:id|no|number|key|code)|[a-z](Id|ID|No|Number|Key|Code))\W*$", str(name)))


def matching_columns(names: Sequence[Any], role: str, given: Column = None) -> list[int]:
    """The numbers of the columns that were named for a role, or that have its most usual names."""
    if given is False:
        return []
    if given is not None and list(names).count(given) == 1:
        return [list(names).index(given)]
    if isinstance(given, int):
        return [given] if 0 <= given < len(names) else []
    plain = list(map(_plain, names))
    if given is not None:
        return [number for number, name in enumerate(plain) if name == _plain(given)]
    for rank in () if _ALL_USUAL_NAMES.isdisjoint(plain) else _USUAL_NAMES[role]:
        if present := [next(filter(plain.__contains__, thing)) for thing in rank if set(thing) & set(plain)]:
            return [number for number, name in enumerate(plain) if name in present]
    return []


def find_column(names: Sequence[Any], role: str, given: Column, taken: Sequence[int] = ()) -> int | None:
    """The one column for a role, if there is one. Usual names are not sought among those ``taken``."""
    free = ["" if number in taken and given is None else name for number, name in enumerate(names)]
    numbers = matching_columns(free, role, given)
    if len(numbers) > 1:
        tie = f"Both {names[numbers[0]]!r} and {names[numbers[1]]!r} could be the {role}; pass "
        raise ValueError(Message(tie, Option(role), " with the name of one, or its number from 0"))
    return numbers[0] if numbers else None


def assign_roles(names: Sequence[Any], roles: Mapping[str, Column]) -> dict[str, int]:
    """Each role's column number. An optional role may be left out; any other failure raises.

    A time that is found beside its date, such as ``Time`` beside ``Date``, brings that along as the role "date".
    """
    found: dict[str, int] = {}
    for role in sorted(roles, key=lambda role: roles[role] is None):
        given = roles[role]
        keyword = role.split()[0]  # "basket 2" is the second column given for basket=
        number = find_column(names, keyword, given, list(found.values()))
        if number is not None and number in found.values():
            raise ValueError(f"The column {names[number]!r} was given for two roles")
        if number is not None:
            found[role] = number
        elif role not in OPTIONAL or not (given is None or given is False):
            which = f"{role} column" if given is None else f"column {given!r}"
            raise ValueError(
                Message(f"Found no {which} among {list(names)[:20]}; pass ", Option(keyword), " with its name")
            )
    if "time" in found and (name := _plain(names[found["time"]])).endswith("time"):
        for number in matching_columns(names, "time", name.removesuffix("time") + "date")[:1]:
            found["date"] = number
    return found


def _nouns(of: str) -> list[str]:
    return [of] if of in ("user", "item") else ["user", "item"]


def own_id_column(names: Sequence[Any], of: str, called: Column) -> int | None:
    """The column of an attribute table that can only hold the ids. In the ratings, they are ``called`` so."""
    own = [called if isinstance(called, str) else "id", "id", *(n + end for n in _nouns(of) for end in ("id", ""))]
    plain = set(map(_plain, names))
    return next((matching_columns(names, of, name)[0] for name in own if _plain(name) in plain), None)


def id_column(names: Sequence[Any], of: str, called: Column = None) -> int | None:
    """That column, or else one with a usual name for users or items (``of``)."""
    if (own := own_id_column(names, of, called)) is not None:
        return own
    usual = sorted(number for noun in _nouns(of) for number in matching_columns(names, noun))
    # Beside a leading game_id, a column called artist describes the item and does not name it.
    return usual[0] if usual and (usual[0] == 0 or not is_id_name(names[0])) else None


def warn_of_unclaimed(
    roles: Mapping[str, Column], found: Mapping[str, int], names: Sequence[Any], is_numeric: Sequence[bool]
) -> None:
    """Ratings or times under an unusual name must not be passed over unnoticed."""
    spare = [(name, is_numeric[number]) for number, name in enumerate(names) if number not in found.values()]
    candidates = {
        "time": [name for name, _ in spare if _plain(name).endswith(_TIME_WORDS)],
        "rating": [name for name, numeric in spare if numeric and _plain(name) and not is_id_name(name)],
    }
    candidates["rating"] = [name for name in candidates["rating"] if name not in candidates["time"]]
    for role, effect in ("rating", ", so every row counts as 1"), ("time", ""):
        if role in roles and roles[role] is None and role not in found and (likely := candidates[role]):
            use = (Option(role, likely[0]), " to use that column")
            use = use if len(likely) == 1 else (Option(role), f" with one of {likely[:5]}")
            text = Message(f"Found no {role} column{effect}. Pass ", *use, ", or ", Option(role, False), " to confirm.")
            warnings.warn(text, stacklevel=4)


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame from a pandas, polars or Arrow one, or from a dict of columns."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return pd.DataFrame(data, copy=False)
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        # polars streams its strings as views, which Arrow cannot convert inside a list.
        table = pa.table(data.to_arrow() if hasattr(data, "to_arrow") else data)
        return table.to_pandas(integer_object_nulls=True, date_as_object=False, split_blocks=True)
    hint = "; read a file with read_ratings or read_tags" if isinstance(data, str) or hasattr(data, "open") else ""
    raise TypeError(f"Expected a pandas, polars or Arrow frame, not {type(data).__name__}{hint}")


def plain_columns(frame: pd.DataFrame) -> list[pd.Series]:
    """The columns, without a copy, and with rows numbered from 0."""
    is_numbered = isinstance(frame.index, pd.RangeIndex) and (frame.index.start, frame.index.step) == (0, 1)
    return [column if is_numbered else _renumbered(column) for _, column in frame.items()]


def index_columns(frame: pd.DataFrame) -> list[pd.Series]:
    """The levels of the index that hold data of their own: those with a name that no column has."""
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return [_renumbered(frame.index.get_level_values(name)) for name in names]


def _renumbered(column: Any) -> pd.Series:
    return pd.Series(column.array, dtype=column.dtype, name=column.name, copy=False)


def pick_columns(data: Any, roles: Mapping[str, Column]) -> dict[str, pd.Series]:
    """Each role's column, under its own name and with rows numbered from 0. A named index counts as a column."""
    frame = as_frame(data)
    if not len(frame):
        raise ValueError("The table is empty: it has no rows")
    columns = plain_columns(frame) + index_columns(frame)
    names = [column.name for column in columns]
    found = assign_roles(names, roles)
    warn_of_unclaimed(roles, found, names, [column.dtype.kind in "iuf" for column in columns])
    return {role: columns[number] for role, number in found.items()}
