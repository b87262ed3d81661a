"""Seeded data with the shape and skew of MovieLens, and planted tastes for models to find."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec._checks import Count, Seed, check, checked, unknown_name
from fastrec._runtime import require_memory
from fastrec.data.ids import Ids
from fastrec.data.interactions import MAX_ROWS
from fastrec.data.ratings import Ratings
from fastrec.data.tags import Tags
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.sparse.csr import Csr, offsets, transpose
from fastrec_kernels.sparse.products import pair_dots
from fastrec_kernels.sparse.synthetic import draw_items

SHAPES = {
    "ml-100k": (943, 1_682, 100_000),
    "ml-1m": (6_040, 3_706, 1_000_209),
    "ml-10m": (70_000, 10_700, 10_000_000),
    "ml-20m": (138_000, 27_000, 20_000_000),
    "ml-25m": (162_000, 59_000, 25_000_000),
    "ml-32m": (200_000, 84_000, 32_000_000),
}
GENRES = np.array(
    "Action Adventure Animation Comedy Crime Documentary Drama Fantasy Horror Romance Sci-Fi Thriller".split()  # noqa: SIM905
)
_OCCUPATIONS = np.array("artist clerk doctor engineer farmer lawyer student teacher".split())  # noqa: SIM905
_N_GROUPS = 24
_YEAR = 365 * 86_400


class _Tastes(NamedTuple):
    """Vectors over the genres. A user belongs mostly to a first group, and partly to a second."""

    groups: Array
    users: Array
    items: Array
    user_groups: Array


def _plant_tastes(rng: np.random.Generator, n_users: int, n_items: int) -> _Tastes:
    groups = rng.standard_normal((_N_GROUPS, len(GENRES)))
    user_groups = rng.integers(_N_GROUPS, size=(n_users, 2))[:, [0, 0, 1]].copy()
    users = groups[user_groups].mean(axis=1) + 0.6 * rng.standard_normal((n_users, len(GENRES)))
    return _Tastes(groups, users, rng.standard_normal((n_items, len(GENRES))) / len(GENRES) ** 0.5, user_groups)


def _user_degrees(rng: np.random.Generator, n_users: int, n_items: int, n_ratings: int) -> Array:
    """Log-normal counts that add up exactly, of at least 20 where there are enough ratings."""
    mean = n_ratings / n_users
    degrees = np.full(n_users, min(20, max(1, int(mean / 2))))
    ceiling, weights = min(n_items, max(n_items // 2, int(2 * mean) + 1)), rng.lognormal(0, 1.27, n_users)
    while missing := n_ratings - degrees.sum():
        weights[degrees == ceiling] = 0
        degrees = np.minimum(degrees + rng.multinomial(missing, weights / weights.sum()), ceiling)
    return degrees


def _choose_items(rng: np.random.Generator, tastes: _Tastes, n_ratings: int) -> Csr:
    n_users, n_items = len(tastes.users), len(tastes.items)
    # Popularity is flat among the first few hundred items and then falls as a power, as in MovieLens.
    popularity = (rng.permutation(n_items) + 4.5 * n_items**0.42) ** -1.75
    cumulative = (popularity * np.exp(1.1 * tastes.groups @ tastes.items.T)).cumsum(axis=1)
    cumulative = (cumulative / cumulative[:, -1:]).astype(np.float32)
    indptr, items = offsets(_user_degrees(rng, n_users, n_items, n_ratings)), np.empty(n_ratings, np.int32)
    seed = int(rng.integers(2**62))

    def draw(first: int, last: int) -> None:
        draw_items(indptr, tastes.user_groups, cumulative, first, last, seed, np.full(n_items, -1), items)

    spread(draw, n_users, 4096)
    by_item, users, _ = transpose(indptr, items, items, n_items)  # there and back sorts every row
    return Csr(*transpose(by_item, users, users.view(np.float32), n_users), n_items)


def _rate(rng: np.random.Generator, tastes: _Tastes, matrix: Csr) -> Array:
    (n_users, _), (n_items, _) = tastes.users.shape, tastes.items.shape
    users = np.c_[0.45 * tastes.users, rng.normal(3.45, 0.4, n_users), np.ones(n_users)]
    fame = np.log1p(matrix.column_degrees)
    quality = rng.normal(0, 0.42, n_items) + 0.08 * (fame - np.average(fame, weights=np.expm1(fame)))
    items = np.c_[tastes.items, np.ones(n_items), quality]
    values = pair_dots(users, items, matrix.row_of_entries, matrix.indices)
    values += 0.78 * rng.standard_normal(len(values), np.float32)
    return np.clip(np.rint(values, out=values), 1, 5, out=values)


def _describe_users(rng: np.random.Generator, tastes: _Tastes) -> dict[str, Any]:
    n_users, group = len(tastes.users), tastes.user_groups[:, 0]
    typical = rng.random(n_users) < 0.5
    return {
        "age": np.clip(34 + 9 * tastes.users[:, 0] + rng.normal(0, 8, n_users), 12, 85).astype(np.int64),
        "sex": np.where(tastes.users[:, 1] + rng.standard_normal(n_users) > 0, "F", "M"),
        "occupation": _OCCUPATIONS[np.where(typical, group, rng.integers(_N_GROUPS, size=n_users)) % 8],
    }


def _describe_items(tastes: _Tastes) -> dict[str, Any]:
    has_genre = tastes.items >= np.minimum(tastes.items.max(axis=1, keepdims=True), 0.35)
    return {
        "title": [f"Film {number}" for number in range(1, len(has_genre) + 1)],
        "genres": [GENRES[row].tolist() for row in has_genre],
    }


def _sizes(shape: Any) -> tuple[int, int, int]:
    if isinstance(shape, str):
        if shape.lower() not in SHAPES:
            raise unknown_name("shape", shape, SHAPES)
        return SHAPES[shape.lower()]
    if not isinstance(shape, tuple | list) or len(shape) != 3:
        raise ValueError(f"shape must be a MovieLens name or (users, items, ratings), not {shape!r}")
    for name, size in zip(("users", "items", "ratings"), shape, strict=True):
        check(name, size, Count)
    n_users, n_items, n_ratings = map(int, shape)
    if not n_users <= n_ratings <= (most := min(n_users * n_items, MAX_ROWS)):
        raise ValueError(f"{n_users:,} users and {n_items:,} items can have from {n_users:,} to {most:,} ratings")
    return n_users, n_items, n_ratings


@checked
def synthetic(shape: Any = "ml-100k", *, random_state: Seed = 0) -> Ratings:
    """Ratings from 1 to 5 at a MovieLens set's shape, or at ``(users, items, ratings)``.

    Degrees are skewed. Planted tastes drive what users choose, how they rate it, and their attributes.

    >>> synthetic((200, 100, 5_000))
    Ratings(5,000 ratings from 1 to 5, 200 users, 100 items)
    """
    n_users, n_items, n_ratings = _sizes(shape)
    require_memory(32 * n_ratings + 800 * (n_users + n_items), "This synthetic data", "Ask for a smaller shape.")
    rng = np.random.default_rng(random_state)
    tastes = _plant_tastes(rng, n_users, n_items)
    matrix = _choose_items(rng, tastes, n_ratings)
    matrix = matrix.with_values(_rate(rng, tastes, matrix))
    times = rng.integers(30 * _YEAR, 40 * _YEAR, n_ratings)
    users, items = Ids(np.arange(1, n_users + 1), "user"), Ids(np.arange(1, n_items + 1), "item")
    ratings = Ratings.from_matrix(matrix, users, items, times)
    ratings.user_attributes = pd.DataFrame(_describe_users(rng, tastes), users.index)
    ratings.item_attributes = pd.DataFrame(_describe_items(tastes), items.index)
    return ratings


@checked
def synthetic_tags(shape: Any = "ml-100k", *, random_state: Seed = 0) -> Tags:
    """Tags on the items that the users of ``synthetic`` give 5 stars. Each tag is a genre and a number.

    Genres come from the item. Some numbers belong to the item, and most to the dialect of the user's trade.

    >>> synthetic_tags((200, 100, 5_000)).n_items <= 100
    True
    """
    ratings, rng = synthetic(shape, random_state=random_state), np.random.default_rng(random_state)
    matrix, genres = ratings.matrix, ratings.item_attributes["genres"]  # type: ignore[index]
    favourites = np.flatnonzero(matrix.values == matrix.values.max())
    posts = np.repeat(favourites, rng.integers(1, 5, len(favourites)))
    users, items, counts = matrix.row_of_entries[posts], matrix.indices[posts], genres.map(len).to_numpy()
    genre = GENRES.searchsorted(np.concatenate(genres.tolist()))[offsets(counts)[items] + rng.integers(counts[items])]
    n_words = max(24, int(len(posts) ** 0.5 / 3))
    dialects: Any = _OCCUPATIONS.searchsorted(ratings.user_attributes["occupation"].to_numpy(str))  # type: ignore[index]
    item_words: Any = rng.integers(n_words, size=(ratings.n_items, 2))
    of_item = item_words[items, rng.integers(2, size=len(posts))]
    in_dialect = (dialects[users] * n_words // len(_OCCUPATIONS) + rng.geometric(0.5, len(posts))) % n_words
    names = np.array([f"{name.lower()}-{word}" for name in GENRES for word in range(n_words)], object)
    words = genre * n_words + np.where(rng.random(len(posts)) < 0.3, of_item, in_dialect)
    kept = np.unique(posts * len(names) + words, return_index=True)[1]
    columns = {"user": users[kept] + 1, "item": items[kept] + 1, "tag": names[words[kept]]}
    return Tags({**columns, "time": 30 * _YEAR + ratings.times[posts[kept]] % _YEAR})  # type: ignore[index]
