"""The base of every model: it ranks targets, which are items or tags, for users."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from fastrec._checks import Count, Jobs, checked
from fastrec._cluster import count_workers, run_jobs
from fastrec._files import PathLike
from fastrec._runtime import progress, require_memory
from fastrec.core import storage
from fastrec.core.estimator import Estimator, fitted
from fastrec.data.columns import pick_columns
from fastrec.data.ids import Ids, as_column
from fastrec.data.interactions import Interactions
from fastrec_kernels.ranking.topn import Filters, Ranking, Scores, Votes, no_penalty, top_n
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, empty_csr, sort_pairs, writable

Unknown = Literal["popular", "raise"]


@cache
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def quick_frame(columns: dict[str, Any]) -> pd.DataFrame:
    """Building the index of column names is half the time of a call for one user, so it is kept."""
    frame = pd.DataFrame(dict(enumerate(columns.values())), copy=False)
    frame.columns = _header(tuple(columns)).view()
    return frame


class Part(NamedTuple):
    """Terms of a score: what kind of thing they come from, the id of each, and what each adds."""

    source: str
    contributions: Any
    ids: Any = None


class Ranker(Estimator):
    user_ids_: Ids = fitted("ids", "users")
    item_ids_: Ids = fitted("ids", "items")

    # What a subclass provides.

    @property
    def _targets(self) -> Ids:
        raise NotImplementedError

    @property
    def _seen(self) -> Csr:
        """Users by targets: what each user had in the training data."""
        raise NotImplementedError

    @staticmethod
    def _as_data(data: Any) -> Any:
        """The table that this kind of model takes, from whatever the caller passed."""
        raise NotImplementedError

    def _learn(self, data: Any) -> None:
        raise NotImplementedError

    def _relevant(self, test: Any, threshold: float | None, exclude_seen: bool) -> Csr:
        """For each test user, the positions of the targets that a list should hold; -1 for an unknown one."""
        raise NotImplementedError

    def _score_users(self, users: Array) -> Scores:
        """Every target's score for a block of user positions. Several threads may call this at once."""
        raise NotImplementedError(f"{type(self).__name__} must define _score_users")

    def _explain(self, user: int, target: int) -> list[Part] | pd.DataFrame:
        raise self._cannot("explain its scores", "_explain")

    def _check_state(self) -> None:
        """Raise if loaded state breaks a rule that its declared layouts cannot express."""

    @property
    def _block_size(self) -> int:
        """How many users to score at a time."""
        return min(256, max(16, 2**22 // len(self._targets) // 16 * 16))

    @property
    def rates(self) -> bool:
        """Whether the model predicts ratings."""
        return False

    # What every model gets.

    @property
    def users_(self) -> pd.Index:
        """The ids of the users that the model knows, in the order of its arrays."""
        return self.user_ids_.index

    @property
    def items_(self) -> pd.Index:
        """The ids of the items that the model knows, in the order of its arrays."""
        return self.item_ids_.index

    def fit(self, data: Any) -> Self:
        """Learn from the data, forgetting any earlier fit. If it fails, the model stays as it was."""
        fresh = self.clone()
        fresh._check_params()
        with threads.limit(self.n_threads):
            fresh._learn(self._as_data(data))
        return self._adopt(fresh)

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, for ``fastrec.load``. It holds the ids and the training data."""
        self._require_fit()
        storage.save(self, path)

    @checked
    def recommend(
        self,
        users: Any = None,
        n: Count = 10,
        *,
        exclude_seen: bool = True,
        items: Any = None,
        exclude: Any = None,
        unknown: Unknown = "popular",
        n_jobs: Jobs = 1,
    ) -> pd.DataFrame:
        """The best ``n`` for one user, many or (None) all, as a frame ``user, item, score, rank``.

        ``items`` limits the choice to these ids. ``exclude`` is ids to leave out for everyone, or a table
        of user-item pairs. Lists may be short. An unknown user gets the most popular, unless
        ``unknown="raise"``. For a tag model, read "tag" for "item". Threads do the work, unless ``n_jobs``
        sends batches of users to joblib's active backend, such as a Dask cluster.
        """
        self._require_fit()
        asked = self.user_ids_.values if users is None else as_column(users)
        if users is None:
            positions = np.arange(len(asked), dtype=np.int32)
        else:
            positions = self.user_ids_.require(asked) if unknown == "raise" else self.user_ids_.positions(asked)
        filters = self._user_filters(positions, exclude_seen)
        if isinstance(exclude, Interactions | dict) or hasattr(exclude, "columns"):
            filters, exclude = self._exclude_pairs(filters, asked, exclude), None
        filters = filters._replace(penalty=self._penalty(items, exclude))
        if n_jobs == 1 or not len(positions):
            ranking = self._rank_users(positions, n, filters)
        else:
            batches = np.array_split(np.arange(len(positions)), min(len(positions), 4 * count_workers(n_jobs)))
            parts = run_jobs(_rank_batch, (self, positions, n, filters), batches, n_jobs, "Ranking")
            ranking = Ranking(*map(np.concatenate, zip(*parts, strict=True)))
        lengths, columns = self._listing(ranking, self._targets.noun)
        if positions.min(initial=0) >= 0:
            who = self.user_ids_.take(positions).repeat(lengths)
        else:
            who = self.user_ids_.same_kind(np.asarray(asked)).repeat(lengths)
        return quick_frame({"user": who, **columns})

    def explain(self, user: Any, item: Any) -> pd.DataFrame:
        """What lies behind the score that ``recommend`` gives. The ``contribution`` column adds up to it."""
        self._require_fit()
        users, targets = self.user_ids_.require(user), self._targets.require(item)
        if len(users) != 1 or len(targets) != 1:
            raise ValueError(f"explain takes one user and one {self._targets.noun}")
        parts = self._explain(int(users[0]), int(targets[0]))
        if isinstance(parts, pd.DataFrame):
            return parts
        rows = [
            (part.source, None if part.ids is None else part.ids[place], float(value))
            for part in parts
            for place, value in enumerate(np.atleast_1d(part.contributions))
            if value or part.ids is None
        ]
        frame = pd.DataFrame(rows, columns=["source", "id", "contribution"], dtype=object)
        frame = frame.astype({"source": str, "contribution": float})
        return frame.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)

    # Ranking.

    @cached_property
    def _popularity(self) -> Array:
        """How many users have each target."""
        return self._seen.column_degrees

    @cached_property
    def _by_popularity(self) -> Array:
        return np.argsort(-self._popularity, kind="stable").astype(np.int32)

    @cached_property
    def _count_scores(self) -> Array:
        return self._popularity.astype(np.float32)

    @cached_property
    def _zero_scores(self) -> Array:
        return np.zeros(len(self._targets), np.float32)

    def _score_by_popularity(self, rows: Array) -> Votes:
        return Votes(empty_csr(len(rows), len(self._targets)), self._by_popularity, self._count_scores)

    def _votes(self, scores: Array | Csr) -> Votes:
        """Scores that count where positive, followed by the popular targets at a score of 0."""
        return Votes(scores, self._by_popularity, self._zero_scores)

    @cached_property
    def _default_penalty(self) -> Array:
        """A target that nobody has, and that is known by its attributes alone, is ranked only on request."""
        penalty = no_penalty(len(self._targets))
        penalty[np.flatnonzero(self._popularity == 0)] = -np.inf
        return penalty

    def _penalty(self, allowed: Any, excluded: Any) -> Array:
        if allowed is None and excluded is None:
            return self._default_penalty
        penalty = self._default_penalty.copy()
        if allowed is not None:
            positions = self._targets.positions(allowed)
            penalty[:] = -np.inf
            penalty[positions[positions >= 0]] = 0
        if excluded is not None:
            positions = self._targets.positions(excluded)
            penalty[positions[positions >= 0]] = -np.inf
        return penalty

    @cached_property
    def _seen_or_nothing(self) -> Csr:
        """``_seen`` with an empty row after the last."""
        return self._seen.with_empty_row()

    def _user_filters(self, users: Array, exclude_seen: bool) -> Filters:
        rows = np.where((users >= 0) & exclude_seen, users, np.int32(len(self.user_ids_)))
        return Filters(self._seen_or_nothing, rows, self._default_penalty)

    def _exclude_pairs(self, filters: Filters, asked: Any, pairs: Any) -> Filters:
        noun = self._targets.noun
        pairs = pairs.to_frame() if isinstance(pairs, Interactions) else pairs
        if not len(asked) or not len(pairs):
            return filters
        columns = pick_columns(pairs, {"user": None, noun: None})
        distinct, rows = Ids.encode(asked, "user")
        seen_rows = np.empty(len(distinct), np.int32)
        seen_rows[rows] = filters.rows
        seen = filters.seen.take_rows(seen_rows)
        users, targets = distinct.positions(columns["user"]), self._targets.positions(columns[noun])
        known = (users >= 0) & (targets >= 0)
        users, targets = np.append(seen.row_of_entries, users[known]), np.append(seen.indices, targets[known])
        indptr, targets, _ = sort_pairs(users, targets, len(distinct), seen.n_columns)
        return filters._replace(seen=seen._replace(indptr=indptr, indices=targets), rows=rows)

    def _rank_users(self, users: Array, n: int, filters: Filters) -> Ranking:
        """Rank for user positions, among which -1 is a user that the model does not know."""
        known = users >= 0
        if known.all():
            return self._rank(self._score_users, users, n, filters)
        ranking = self._rank(self._score_by_popularity, users, n, filters)
        personal = self._rank(self._score_users, users[known], n, filters._replace(rows=filters.rows[known]))
        ranking.columns[known], ranking.scores[known] = personal
        return ranking

    def _rank(self, score: Callable[[Array], Scores], rows: Array, n: int, filters: Filters) -> Ranking:
        n = int(min(n, len(self._targets)))
        require_memory(48 * n * len(rows), f"Listing {n:,} for each of {len(rows):,}", "Ask for a part at a time.")
        ranking = Ranking(np.empty((len(rows), n), np.int32), np.empty((len(rows), n), np.float32))

        def rank_block(start: int, stop: int) -> None:
            scores = score(rows[start:stop])
            if not isinstance(scores, tuple):
                scores = writable(np.asarray(scores, np.float32))
                if scores.shape != (expected := (stop - start, len(self._targets))):
                    raise ValueError(f"{type(self).__name__} gave scores of shape {scores.shape}, not {expected}")
            block = top_n(scores, filters._replace(rows=filters.rows[start:stop]), n)
            ranking.columns[start:stop], ranking.scores[start:stop] = block

        with threads.limit(self.n_threads), progress("Ranking", len(rows), "lists") as advance:
            threads.spread(rank_block, len(rows), self._block_size, advance)
        return ranking

    def _listing(self, ranking: Ranking, name: str) -> tuple[Array, dict[str, Any]]:
        """The length of each list, and the columns of a frame."""
        (n_rows, n), listed = ranking.columns.shape, ranking.columns >= 0
        lengths, cells = np.full(n_rows, n), [*map(np.ravel, ranking), np.tile(np.arange(1, n + 1), n_rows)]
        if not listed.all():
            lengths, cells = listed.sum(axis=1), [column[listed.ravel()] for column in cells]
        return lengths, {name: self._targets.take(cells[0]), "score": cells[1], "rank": cells[2]}

    def _rank_newcomer(self, scores: Scores, seen: Csr, n: int, penalty: Array) -> pd.DataFrame:
        """One list, as a frame ``target, score, rank``."""
        first = np.zeros(1, np.int32)
        ranking = self._rank(lambda _: scores, first, n, Filters(seen, first, penalty))
        return quick_frame(self._listing(ranking, self._targets.noun)[1])


def _rank_batch(shared: tuple[Ranker, Array, int, Filters], batch: Array) -> Ranking:
    model, users, n, filters = shared
    return model._rank_users(users[batch], n, filters._replace(rows=filters.rows[batch]))
