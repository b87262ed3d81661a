"""Learning each case's weights from events that are hidden from the signals."""

from collections.abc import Callable

import numpy as np

from fastrec.models.blend.events import Holdout
from fastrec.models.blend.histories import Evidence
from fastrec.models.blend.scoring import Candidates, Signals, as_new_items, log_total
from fastrec.models.blend.signal import Request
from fastrec.models.blend.softmax import Examples, examples_of, learn_weights
from fastrec_kernels.ranking.candidates import united
from fastrec_kernels.ranking.mixing import N_CONTEXTS, N_CURVES, Design, weigh
from fastrec_kernels.ranking.scores import no_filters
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.sparse.csr import Csr, places_among

# With one target each, it takes more users.
MAX_USERS = {"random": 6000, "time": 6000, "last-basket": 6000, "last": 12_000}
_USERS_FOR_NEWCOMERS = 3000
_BLOCK = 64
_TARGETS_FOR_NEW_ITEMS = 16
# A new item may be chosen at any time, so it is judged by the whole history.
_FOR_NEW_ITEMS = {
    ("content", "all"),
    ("content", "rare"),
    ("content", "close"),
    ("factors", "by words"),
    ("content", "opinion"),
    ("content", "promise"),
}
_FOR_NEW_USERS = {"popularity", "trend", "peers"}


class _Lessons:
    """Examples for each case, from signals that never saw the ``targets``."""

    def __init__(self, signals: Signals, visible: Evidence, targets: Csr, users: Array) -> None:
        self.signals, self.visible, self.users = signals, visible, users
        # A user with many targets says more than one with few, but a list is judged for each user alike.
        self.targets = targets.with_values(np.repeat(np.maximum(targets.degrees, 1) ** -0.5, targets.degrees))

    def collect(self, make: Callable[[Array], Examples], users: Array) -> list[Examples]:
        return spread(lambda start, stop: make(users[start:stop]), len(users), _BLOCK)

    def _block(self, users: Array) -> Candidates:
        return Candidates(self.signals, self.visible, self.visible.of_users(users))

    def _hits(self, users: Array, candidates: Array) -> Array:
        own = self.targets.take_rows(users)
        return np.append(own.values, np.float32(0))[places_among(own, candidates)]

    def _among_usual(self, block: Candidates, users: Array) -> Examples:
        return examples_of(block.design(block.usual), block.usual >= 0, self._hits(users, block.usual))

    def unseen(self, users: Array) -> Examples:
        return self._among_usual(self._block(users), users)

    def new_user(self, users: Array) -> Examples:
        return self._among_usual(
            Candidates(self.signals, self.visible, self.visible.of_users(users).forgotten()), users
        )

    def seen(self, users: Array, unseen_weights: Array) -> Examples:
        """The unseen candidates, with their scores fixed, are the other choice."""
        block, again = self._block(users), self.signals.again
        assert again is not None
        own = again.propose(Request(self.visible, block.users, no_filters(len(users), block.n_items)))[0]
        candidates, width = block.beside([own.columns]), block.usual.shape[1]
        design, hits = block.design(candidates), self._hits(users, candidates)
        unseen = log_total(weigh(design, unseen_weights)[:, :width], block.usual >= 0), hits[:, :width].sum(axis=1)
        return examples_of(_from(design, width), candidates[:, width:] >= 0, hits[:, width:], unseen)

    def new_item(self, users: Array) -> Examples:
        """Any item stands for a new one while only its words count. The rivals are a sample of the catalogue."""
        block, width = self._block(users), _TARGETS_FOR_NEW_ITEMS
        own, places = self.targets.take_rows(users), np.arange(width)
        spread_out = own.indptr[:-1, None] + places * np.maximum(own.degrees[:, None], width) // width
        wanted = np.where(places < own.degrees[:, None], own.indices.take(spread_out, mode="clip"), np.int32(-1))
        rivals = np.random.default_rng(users).choice(np.flatnonzero(self.visible.popularity), (len(users), 256))
        choices = united([wanted, rivals.astype(np.int32)], block.n_items)
        design = as_new_items(_from(block.design(np.hstack([block.usual, choices])), block.usual.shape[1]))
        return examples_of(design, (choices >= 0) & (block.users.places(choices) < 0), self._hits(users, choices))


def _from(design: Design, first: int) -> Design:
    return Design(design.curves[:, :, first:].copy(), design.row_contexts, design.contexts[:, first:].copy())


def train(evidence: Evidence, holdout: Holdout, rng: np.random.Generator, advance: Callable[[float], object]) -> Array:
    """Weights by case, feature, curve and context."""
    visible, targets = evidence.without(evidence.events.hidden(holdout, MAX_USERS[holdout], rng))
    signals = Signals.learn(visible, rng)
    advance(1)
    features = signals.features(evidence.traits)
    prior = np.zeros((len(features), N_CURVES, N_CONTEXTS))
    prior[:, 0, 0] = list(features.values())
    tested = rng.permutation(np.flatnonzero(targets.degrees))
    users = tested[visible.likes.degrees[tested] > 0][: MAX_USERS[holdout]]
    lessons = _Lessons(signals, visible, targets, users)

    def learn(make: Callable[[Array], Examples], who: Array, start: Array, is_used: list[bool]) -> Array:
        used = np.array(is_used)
        return learn_weights(lessons.collect(make, who), start * used[:, None, None], used)

    unseen = seen = learn(lessons.unseen, users, prior, [signal != "again" for signal, _ in features])
    if signals.again:
        start = np.where(unseen.any(axis=(1, 2), keepdims=True), unseen, prior)
        seen = learn(lambda block: lessons.seen(block, unseen), users, start, [True] * len(features))
    knows_newcomers, knows_new_items = bool(signals.trend or signals.peers), signals.content is not None
    new_user = learn(
        lessons.new_user,
        tested[: _USERS_FOR_NEWCOMERS * knows_newcomers],
        prior,
        [signal in _FOR_NEW_USERS for signal, _ in features],
    )
    new_item = learn(
        lessons.new_item,
        users[: _USERS_FOR_NEWCOMERS * knows_new_items],
        prior,
        [feature in _FOR_NEW_ITEMS for feature in features],
    )
    advance(1)
    return np.array([unseen, seen, new_user, new_item], np.float32)
