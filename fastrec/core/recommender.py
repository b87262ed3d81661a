"""The base of every model: it ranks targets, which are items or tags, for users."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from fastrec._checks import Count, Jobs, Share, checked
from fastrec._cluster import count_workers, run_jobs
from fastrec._files import PathLike
from fastrec.core import storage
from fastrec.core.catalog import Catalog
from fastrec.core.estimator import Estimator, lacking, refitting, serving, state_of
from fastrec.core.explanation import Terms, explanation, items_named
from fastrec.core.listing import Pairs, is_for_each_user, rules_for, with_pairs
from fastrec.core.ranking import Scorer, as_frame, rank, score_pairs
from fastrec.core.state import fitted
from fastrec.data.ids import Ids, as_column
from fastrec_kernels.ranking.rules import Rules
from fastrec_kernels.ranking.scores import Ranking, Scores, joined, no_penalty, only_themselves
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array

Unknown = Literal["popular", "raise"]
Titles = bool | str  # True takes the item attribute that is called title, name or description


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

    def _score_similar_users(self, users: Array) -> Scores:
        return self.catalog_.user_cosines(users)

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
        max_per: Any = None,
        diversity: Share = 0.0,
        titles: Titles = False,
        unknown: Unknown = "popular",
        n_jobs: Jobs = 1,
    ) -> pd.DataFrame:
        """The best ``n`` for one user, many or (None) all, as a frame ``user, item, score, rank``.

        ``items`` limits the choice, and ``exclude`` leaves some out. Each is ids for everyone, a table of user-item
        pairs, or a dict from users to ids. ``max_per={"category": 2}`` caps the items that share a value of an
        attribute. ``diversity``, from 0 to 1, trades score for unlikeness to the items above. ``titles`` adds a column.

        An unknown user gets the most popular, unless ``unknown="raise"``. For a tag model, read "tag" for "item".
        Threads do the work, unless ``n_jobs`` sends batches of users to joblib's backend, such as a Dask cluster.
        """
        with serving(self) as state:
            catalog, known = state.catalog_, state.user_ids_
            names = catalog.titles(titles) if titles else None
            asked, positions, rules = _plan(state, users, exclude_seen, items, exclude, max_per, diversity)
            if unknown == "raise":
                known.require(asked)
            n = min(n, int(rules.candidates.degrees.max(initial=1))) if rules.candidates else n
            if n_jobs == 1 or not len(positions):
                ranking = rank_users(state, positions, n, rules)
            else:
                batches = np.array_split(np.arange(len(positions)), min(len(positions), 4 * count_workers(n_jobs)))
                ranking = joined(run_jobs(_rank_batch, (state, positions, n, rules), batches, n_jobs, "Ranking"))
            who = (
                known.take(positions)
                if positions.min(initial=0) >= 0
                else known.same_kind(np.asarray(as_column(asked)))
            )
            return as_frame(ranking, catalog.targets, catalog.targets.noun, {"user": who}, names)

    @checked
    def top(
        self,
        user: Any,
        n: Count = 10,
        *,
        exclude_seen: bool = True,
        items: Any = None,
        exclude: Any = None,
        max_per: Any = None,
        diversity: Share = 0.0,
        unknown: Unknown = "popular",
    ) -> tuple[Array, Array]:
        """``recommend``'s list for one user, as an array of ids and an array of scores. It is the call for a server."""
        with serving(self) as state:
            asked, positions, rules = _plan(
                state, [] if user is None else user, exclude_seen, items, exclude, max_per, diversity
            )
            if len(positions) != 1:
                raise ValueError(f"top takes one user, not {len(positions):,}; recommend takes many")
            if unknown == "raise":
                state.user_ids_.require(asked)
            score = state._score_users if positions.item() >= 0 else state._score_strangers
            columns, scores = rank(Scorer(score, len(state.catalog_)), positions, n, rules)
            listed = 0 if columns.item(-1) >= 0 else (0, slice(columns.argmin()))
            return state.catalog_.targets.values.take(columns[listed]), scores[listed]

    def score(self, users: Any, items: Any) -> Array:
        """The score that each pair of ids has in lists. One user goes with many items, and the reverse.

        An unknown user has the scores of their list too, and an unknown item has NaN.
        """
        with serving(self) as state:
            rows, columns = paired(state.user_ids_.positions(users), state.catalog_.targets.positions(items))
            scores = np.full(len(rows), np.nan, np.float32)
            for is_own, scorer in _scorers(state, rows):
                if (is_own := is_own & (columns >= 0)).any():
                    scores[is_own] = score_pairs(scorer, rows[is_own], columns[is_own])
            return scores

    @checked
    def similar_users(self, users: Any, n: Count = 10) -> pd.DataFrame:
        """The ``n`` users most like each of ``users``, as a frame ``user, similar, score, rank``.

        The score is the cosine of their factors in a factor model, and otherwise that of what they like.
        """
        with serving(self) as state:
            ids, positions = state.user_ids_, state.user_ids_.require(users)
            rules = Rules(only_themselves(positions, no_penalty(len(ids))))
            ranking = rank(Scorer(state._score_similar_users, len(ids), 512), positions, n, rules)
            return as_frame(ranking, ids, "similar", {"user": ids.take(positions)})

    @checked
    def explain(self, user: Any, item: Any, *, titles: Titles = False) -> pd.DataFrame:
        """What lies behind the score that ``recommend`` gives. The ``contribution`` column adds up to it."""
        with serving(self) as state:
            catalog = state.catalog_
            users, targets = state.user_ids_.require(user), catalog.targets.require(item)
            if len(users) != 1 or len(targets) != 1:
                raise ValueError(f"explain takes one user and one {catalog.targets.noun}")
            terms = state._explain(int(users[0]), int(targets[0]))
            frame = terms if isinstance(terms, pd.DataFrame) else explanation(terms)
            if titles:
                frame["title"] = catalog.titles(titles).take(items_named(frame, terms, catalog.targets))
            return frame


def paired(users: Array, items: Array) -> tuple[Array, Array]:
    if len(users) == len(items):
        return users, items
    if 1 not in (len(users), len(items)):
        raise ValueError(f"Got {len(users):,} users and {len(items):,} items; pass pairs, or one of either")
    users, items = np.broadcast_arrays(users, items)
    return users.copy(), items.copy()


def _plan(
    state: Recommender, users: Any, exclude_seen: bool, items: Any, exclude: Any, max_per: Any, diversity: float
) -> tuple[Any, Array, Rules]:
    """The users who get a list, by id and by position, and the rules for their lists."""
    catalog, known = state.catalog_, state.user_ids_
    candidates = Pairs(items, catalog, state._column_names) if is_for_each_user(items) else None
    barred = Pairs(exclude, catalog, state._column_names) if is_for_each_user(exclude) else None
    if users is None:
        users = pd.unique(candidates.owners) if candidates else known
    elif not isinstance(users, int | str):
        users = as_column(users)
    positions = known.positions(users)
    items = catalog.targets if candidates else items  # to name an item lets it be listed, even if nobody has it
    rules = rules_for(
        catalog, catalog.filters(positions, exclude_seen), items, None if barred else exclude, max_per, diversity
    )
    asked = known.values if users is known else users
    if candidates or barred:
        rules = with_pairs(rules, catalog, as_column(asked), candidates, barred)
    return asked, positions, rules


def _scorers(state: Recommender, users: Array) -> list[tuple[Array, Scorer]]:
    """For the known among some user positions, and for those at -1."""
    known, n_targets = users >= 0, len(state.catalog_)
    personal = Scorer(state._score_users, n_targets, state._block_size(max(1, int(known.sum()))))
    return [(known, personal), (~known, Scorer(state._score_strangers, n_targets))]


def rank_users(state: Recommender, users: Array, n: int, rules: Rules) -> Ranking:
    """Lists for user positions, among which -1 is a user that the model does not know."""
    scorers = _scorers(state, users)
    if scorers[0][0].all():
        return rank(scorers[0][1], users, n, rules)
    ranking = Ranking.empty(len(users), min(n, len(state.catalog_)))
    for is_own, scorer in scorers:
        rows = np.flatnonzero(is_own)
        ranking.columns[rows], ranking.scores[rows] = rank(scorer, users[rows], n, rules.take(rows))
    return ranking


def _rank_batch(shared: tuple[Recommender, Array, int, Rules], batch: Array) -> Ranking:
    state, users, n, rules = shared
    return rank_users(state, users[batch], n, rules.take(batch))
