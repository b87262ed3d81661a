"""The default model for lists."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastrec._checks import Seed
from fastrec._messages import Message, Option
from fastrec._runtime import progress, require_memory
from fastrec.core.explanation import Terms
from fastrec.core.history import Newcomer
from fastrec.core.model import Model, Update
from fastrec.core.ranking import ONLY_ROW
from fastrec.core.state import fitted, layouts_of
from fastrec.data.ratings import Ratings
from fastrec.models.blend.events import Events, Holdout
from fastrec.models.blend.histories import Evidence, Histories, Traits
from fastrec.models.blend.scoring import CASES, Candidates, Scored, Signals, scores_of
from fastrec.models.blend.training import train
from fastrec.models.descriptions import ItemDescriptions, UserDescriptions, carried_over, require_known
from fastrec_kernels.ranking.candidates import as_lists
from fastrec_kernels.ranking.mixing import N_CONTEXTS, N_CURVES
from fastrec_kernels.ranking.scores import Filters, Scores, Shortlist, only_positive
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, empty_csr

# The growth of the events after which an update builds the costly signals again, and after which it learns weights.
_REBUILD_AFTER, _RETRAIN_AFTER = 1.01, 1.2
_WEIGHT_OF_WORDS = 0.25


class Blend(Model):
    """Computes cheap signals, and learns how to weigh them from data that it hides from itself.

    The signals are walks, tastes, factors and a ridge regression over who has what, and popularity; and, where the
    data has them, order, trends, repeats, ratings, and the words of users' and items' attributes. ``weights_``
    shows what it learnt.

    ``holdout`` is the task that it learns: to find a ``"random"`` fifth of a user's items, their ``"last"`` event
    or ``"last-basket"``, or the events of the last period of ``"time"``. ``"auto"`` follows the split that made the
    data. Otherwise it is ``"time"`` for data with times, ``"last"`` for sequences, and else ``"random"``.

    Time is O(Σ user degree² + 300 × ratings), and memory about 40 bytes a rating and 8 kB an item.

    >>> import fastrec as fr
    >>> train, test = fr.split.random(fr.datasets.synthetic())
    >>> fr.evaluate(fr.Blend().fit(train), test)["ndcg"] > fr.evaluate(fr.Popular().fit(train), test)["ndcg"]
    True
    """

    holdout: Literal["auto", "random", "last", "last-basket", "time"] = "auto"
    random_state: Seed = 0

    holdout_: Holdout = fitted("json")
    split_kind_: Holdout | None = fitted("json")
    traits_: list[Any] = fitted("json")
    events_: Events | None = fitted(Events)
    user_words_: UserDescriptions | None = fitted(UserDescriptions)
    item_words_: ItemDescriptions | None = fitted(ItemDescriptions)
    signals_: Signals = fitted(Signals)
    coefficients_: Array = fitted("float32", len(CASES), "features", N_CURVES, N_CONTEXTS)
    sizes_: list[int] = fitted("json")  # the events when the signals were last built, and when the weights were learnt

    _keeps_unrated_users = _keeps_unrated_items = _uses_times = True

    # Learning.

    def _fit(self, ratings: Ratings) -> None:
        self.user_words_ = UserDescriptions.of(ratings.user_attributes, self.user_ids_)
        self.item_words_ = ItemDescriptions.of(ratings.item_attributes, self.item_ids_)
        self._take_events(Events.of(ratings))
        self.split_kind_ = ratings.split_kind
        self._learn_all()

    def _take_events(self, events: Events) -> None:
        likes, seen = self.catalog_.likes, self.catalog_.seen
        events = events if likes is self.ratings_ else events.among(likes)
        has_repeats, has_opinions = len(events.items) > len(likes.indices), bool(np.ptp(seen.values))
        self.events_ = events if events.has_order or has_repeats else None
        self.traits_ = [events.has_order, events.period if events.has_clock else 0.0, has_repeats, has_opinions]

    def _holdout(self) -> Holdout:
        traits = Traits(*self.traits_)
        if self.holdout == "auto":
            return self.split_kind_ or ("time" if traits.period else "last" if traits.has_order else "random")
        if self.holdout != "random" and not traits.has_order:
            raise ValueError(Message(Option("holdout", self.holdout), " needs times, and the data has none"))
        return self.holdout

    def _new_evidence(self) -> Evidence:
        descriptions = self.user_words_, self.item_words_
        return Evidence(Traits(*self.traits_), self.catalog_.seen, self.catalog_.likes, self.events_, descriptions)

    @derived
    def evidence_(self) -> Evidence:
        return self._new_evidence()

    def _learn_all(self) -> None:
        n_bytes = 60 * len(self.ratings_.indices) + 10_000 * len(self.item_ids_) + 1200 * len(self.user_ids_)
        require_memory(n_bytes, "Fitting Blend", "ALS needs less.")
        self.holdout_ = self._holdout()
        rng, evidence = np.random.default_rng(self.random_state), self._new_evidence()
        with progress("Fitting Blend", 3, "steps") as advance:
            self.coefficients_ = train(evidence, self.holdout_, rng, advance)
            self.signals_ = Signals.learn(evidence, rng)
        self.sizes_ = [len(evidence.events.items)] * 2

    def _resume(self, ratings: Ratings, update: Update) -> None:
        """Histories and counts take an update in at once. The rest waits until the data has grown."""
        earlier, new = update.earlier, update.new
        self.user_words_, self.item_words_ = carried_over(update)
        self._take_events(earlier.evidence_.events.followed_by(Events.of(new), update.users, update.items))
        self.holdout_, self.split_kind_, evidence = earlier.holdout_, earlier.split_kind_, self._new_evidence()
        size, (built, trained) = len(evidence.events.items), earlier.sizes_
        if size > _RETRAIN_AFTER * trained or _abilities(evidence) != _abilities(earlier.evidence_):
            self._learn_all()
            return
        has_same_items = len(self.item_ids_) == len(earlier.item_ids_) and new.item_attributes is None
        is_small = size <= _REBUILD_AFTER * built and has_same_items
        kept = {
            name: getattr(earlier.signals_, name)
            for name in ("walk", "taste", "factors", "ridge", "next", "content")
            if is_small
        }
        self.signals_ = Signals.learn(evidence, np.random.default_rng(self.random_state), **kept)
        self.coefficients_, self.sizes_ = earlier.coefficients_, [built if is_small else size, trained]

    def _check_state(self) -> None:
        evidence = self.evidence_
        evidence.check()
        for name, layout in layouts_of(Signals).items():
            if (getattr(self.signals_, name) is not None) != layout.kind.applies_to(evidence):
                raise ValueError(f"the signal {name} does not match the data")
        for signal in self.signals_.present.values():
            signal.check()
        if len(self.signals_.features(evidence.traits)) != self.coefficients_.shape[1]:
            raise ValueError("the weights do not match the signals")

    @property
    def weights_(self) -> pd.DataFrame:
        """A row for each signal and feature, and a column for each kind of pair: what doubling the feature from
        its typical size adds to the score, for a typical user and item."""
        features = pd.MultiIndex.from_tuples(self.signals_.features(Traits(*self.traits_)), names=["signal", "feature"])
        doubling = [4 * (7**0.25 - 4**0.25), 2 * (6 / 10 - 3 / 7)]  # the two curves, from z = 3 to 6
        return pd.DataFrame((self.coefficients_[..., 0] @ doubling).T, features, list(CASES))

    # Serving.

    def _block_size(self, n_users: int) -> int:
        return 128

    def _shortlist(self, rows: Array, histories_of: Callable[[Array], Histories]) -> Shortlist:
        def propose(rows: Array, filters: Filters, n: int) -> Csr:
            block = Candidates(self.signals_, self.evidence_, histories_of(rows))
            return scores_of(block, self.coefficients_, block.proposed(filters, n))

        def score(rows: Array, wanted: Csr) -> Csr:
            block = Candidates(self.signals_, self.evidence_, histories_of(rows))
            return scores_of(block, self.coefficients_, block.beside([as_lists(wanted)]))

        return Shortlist(rows, propose, score)

    def _score_users(self, users: Array) -> Scores:
        return self._shortlist(users, self.evidence_.of_users)

    def _nobodys_histories(self, rows: Array) -> Histories:
        nobody = Events(lengths=np.zeros(len(rows), np.int64), items=np.empty(0, np.int32), seconds=np.empty(0))
        words = empty_csr(len(rows), len(self.user_words_.vocabulary)) if self.user_words_ else None
        return self.evidence_.histories(empty_csr(len(rows), len(self.item_ids_)), nobody, words)

    def _score_strangers(self, rows: Array) -> Scores:
        return (
            self._shortlist(rows, self._nobodys_histories) if self.holdout_ == "time" else self.catalog_.popular(rows)
        )

    def _check_attributes(self, attributes: Mapping[str, Any]) -> None:
        require_known(self.user_words_, attributes)

    def _score_newcomer(self, newcomer: Newcomer, attributes: Mapping[str, Any] | None) -> Scores:
        if not len(newcomer.seen.indices) and not attributes:
            return self._score_strangers(newcomer.seen.degrees)
        events = Events(lengths=np.array([len(newcomer.items)]), items=newcomer.items, seconds=newcomer.seconds)
        words = self.user_words_.of_one(attributes) if self.user_words_ else None
        history = self.evidence_.histories(newcomer.seen, events.among(newcomer.likes), words)
        return self._shortlist(ONLY_ROW, lambda _: history)

    def _score_similar(self, items: Array) -> Scores:
        """The walk's edges as shares of the item's strongest, and a little for shared words."""
        scores = self.signals_.walk.graph.take_rows(items).to_dense()
        scores /= np.maximum(scores.max(axis=1, keepdims=True), np.float32(1e-30))
        if self.signals_.content:
            scores += _WEIGHT_OF_WORDS * self.signals_.content.graph.take_rows(items).to_dense()
        return only_positive(scores)

    def _explain(self, user: int, item: int) -> list[Terms]:
        block = Candidates(self.signals_, self.evidence_, self.evidence_.of_users(np.array([user], np.int32)))
        scored = Scored(block, self.coefficients_, block.beside([np.array([[item]], np.int32)]))
        return scored.terms(item, self.item_ids_.values)


def _abilities(evidence: Evidence) -> list[bool]:
    return [*map(bool, evidence.traits), evidence.user_words is None, evidence.item_words is None]
