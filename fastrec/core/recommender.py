"""The base of every model: it ranks targets, which are items or tags, for users."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from fastrec._checks import Count, Jobs, checked
from fastrec._cluster import count_workers, run_jobs
from fastrec._files import PathLike
from fastrec.core import storage
from fastrec.core.catalog import Catalog
from fastrec.core.estimator import Estimator, lacking, refitting, serving, state_of
from fastrec.core.explanation import Terms, explanation
from fastrec.core.ranking import Scorer, as_frame, rank
from fastrec.core.state import fitted
from fastrec.data.ids import Ids, as_column
from fastrec.data.interactions import Interactions
from fastrec_kernels.ranking.scores import Filters, Ranking, Scores, joined
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array

Unknown = Literal["popular", "raise"]


class Recommender(Estimator):
    user_ids_: Ids = fitted("ids", "users")
    item_ids_: Ids = fitted("ids", "items")

    # What ``Model`` and ``TagModel`` provide.

    @derived
    def catalog_(self) -> Catalog:
        raise NotImplementedError

    def as_data(self, data: Any) -> Any:
        """The table that this model takes, from whatever ``fit`` accepts."""
        raise NotImplementedError

    @property
    def _column_names(self) -> dict[str, Any]:
        return {}

    def _learn(self, data: Any) -> None:
        raise NotImplementedError

    # What a model provides.

    def _score_users(self, users: Array) -> Scores:
        """Every target's score for a block of user positions. Several threads may call this at once."""
        raise NotImplementedError(f"{type(self).__name__} must define _score_users")

    def _score_strangers(self, rows: Array) -> Scores:
        """Every target's score for as many users as ``rows``, of whom nothing is known."""
        return self.catalog_.popular(rows)

    def _block_size(self, n_users: int) -> int:
        """How many of so many users to score at a time."""
        return min(256, max(16, 2**22 // len(self.catalog_) // 16 * 16))

    def _explain(self, user: int, target: int) -> list[Terms] | pd.DataFrame:
        raise lacking(self, "explain its scores", "_explain")

    def _check_state(self) -> None:
        """Raise if loaded state breaks a rule that its declared layouts cannot express."""

    def _migrate(self, version: int) -> None:
        """Learn, from the saved data, the pieces that a file of this older format lacks."""

    # What every model gets.

    @property
    def rates(self) -> bool:
        """Whether the model predicts ratings."""
        return False

    @property
    def users_(self) -> pd.Index:
        """The ids of the users that the model knows, in the order of its arrays."""
        return self.user_ids_.index

    @property
    def items_(self) -> pd.Index:
        """The ids of the items that the model knows, in the order of its arrays."""
        return self.item_ids_.index

    def fit(self, data: Any) -> Self:
        """Learn from the data, forgetting any earlier fit. Until it ends, and if it fails, the model is as it was."""
        with refitting(self) as fresh:
            fresh._learn(fresh.as_data(data))
        return self

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, for ``fastrec.load``. It holds the ids and the training data."""
        storage.save(state_of(self), path)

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
        with serving(self) as state:
            catalog, known = state.catalog_, state.user_ids_
            asked = known.values if users is None else as_column(users)
            if users is None:
                positions = np.arange(len(asked), dtype=np.int32)
            else:
                positions = known.require(asked) if unknown == "raise" else known.positions(asked)
            filters = catalog.filters(positions, exclude_seen)
            if isinstance(exclude, Interactions | dict) or hasattr(exclude, "columns"):
                filters, exclude = catalog.without_pairs(filters, asked, exclude, state._column_names), None
            filters = filters._replace(penalty=catalog.penalty(items, exclude))
            if n_jobs == 1 or not len(positions):
                ranking = rank_users(state, positions, n, filters)
            else:
                batches = np.array_split(np.arange(len(positions)), min(len(positions), 4 * count_workers(n_jobs)))
                parts = run_jobs(_rank_batch, (state, positions, n, filters), batches, n_jobs, "Ranking")
                ranking = joined(parts)
            who = known.take(positions) if positions.min(initial=0) >= 0 else known.same_kind(np.asarray(asked))
            return as_frame(ranking, catalog.targets, catalog.targets.noun, {"user": who})

    def explain(self, user: Any, item: Any) -> pd.DataFrame:
        """What lies behind the score that ``recommend`` gives. The ``contribution`` column adds up to it."""
        with serving(self) as state:
            users, targets = state.user_ids_.require(user), state.catalog_.targets.require(item)
            if len(users) != 1 or len(targets) != 1:
                raise ValueError(f"explain takes one user and one {state.catalog_.targets.noun}")
            terms = state._explain(int(users[0]), int(targets[0]))
        return terms if isinstance(terms, pd.DataFrame) else explanation(terms)


def rank_users(state: Recommender, users: Array, n: int, filters: Filters) -> Ranking:
    """Lists for user positions, among which -1 is a user that the model does not know."""
    known = users >= 0
    personal = Scorer(state._score_users, len(state.catalog_), state._block_size(max(1, int(known.sum()))))
    if known.all():
        return rank(personal, users, n, filters)
    shape = len(users), min(n, personal.n_targets)
    ranking = Ranking(np.empty(shape, np.int32), np.empty(shape, np.float32))
    for rows, scorer in ((known, personal), (~known, Scorer(state._score_strangers, personal.n_targets))):
        part = rank(scorer, users[rows], n, filters._replace(rows=filters.rows[rows]))
        ranking.columns[rows], ranking.scores[rows] = part
    return ranking


def _rank_batch(shared: tuple[Recommender, Array, int, Filters], batch: Array) -> Ranking:
    state, users, n, filters = shared
    return rank_users(state, users[batch], n, filters._replace(rows=filters.rows[batch]))
