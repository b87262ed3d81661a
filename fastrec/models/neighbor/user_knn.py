"""User-based collaborative filtering."""

from typing import Any

from fastrec.mining.similarity import Measure
from fastrec.models.neighbor.base import NeighborModel


class UserKNN(NeighborModel):
    """Predicts level + Σ s(u,v) (r(v,i) - level) / (Σ s(u,v) + shrinkage), over similar users v who rated i.

    ``center`` names the level: the bias estimate, the user's mean, or none. The neighbours are the best
    ``n_neighbors`` among the item's ``"raters"``, or a ``"fixed"`` set for each user; None takes everyone.
    ``similarity`` is a name or a function of ``PairStats``. It is raised to ``power``, and only positive
    values count. Lists rank by ``"vote"``, the weighted share of a user's neighbours who have the item
    (times their ratings, with ``vote="rating"``), because ranking by ``"rating"`` favours items with one fan.
    With ``adaptive``, neighbours count for less where ratings show no shared taste, or a user has most items.
    Their votes are then also mixed with popularity, which weighs as much as a history of ``popularity`` items.

    Fitting is O(ratings). Scoring a user takes O(the ratings of the user's items), and memory is O(ratings).

    >>> import fastrec as fr
    >>> dice = lambda pairs: 2 * pairs.overlap / (pairs.degree + pairs.other_degree)
    >>> len(fr.UserKNN(similarity=dice).fit(fr.datasets.synthetic()).recommend(1, n=3))
    3
    """

    similarity: Measure = "cosine"

    def _likeness(self) -> dict[str, Any]:
        return {"similarity": self.similarity}
