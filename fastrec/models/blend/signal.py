"""What every signal provides."""

from typing import ClassVar, NamedTuple, Self

import numpy as np

from fastrec.core.state import Part
from fastrec.mining.similarity import as_graph
from fastrec.models.blend.histories import Evidence, Histories, Traits
from fastrec_kernels.ranking.candidates import best_of_product
from fastrec_kernels.ranking.scores import Filters, Ranking, no_filters
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr


def strongest_edges(left: Csr, right: Csr, n: int) -> Csr:
    """The ``n`` highest of each row of ``left @ right``, by column."""
    best = best_of_product(left, right, no_filters(left.n_rows, right.n_columns), min(n, right.n_columns))
    return as_graph(best, right.n_columns).sorted()


class Request(NamedTuple):
    """Whose candidates are wanted, under which filters, and how many times the usual number."""

    evidence: Evidence
    users: Histories
    filters: Filters
    depth: int = 1


class Signal(Part):
    """One reason to expect that a user will choose an item. It proposes candidates, and has features of any."""

    # Whether each feature is a sum of terms, one for each of the user's items.
    is_by_item: ClassVar[bool] = True
    # Whether features count relative to their mean over the user's usual candidates.
    is_relative: ClassVar[bool] = True

    @staticmethod
    def applies_to(evidence: Evidence) -> bool:
        return True

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        return cls()

    def features(self, traits: Traits) -> dict[str, float]:
        """Each feature's name, and the weight that it has where there is nothing to learn from."""
        raise NotImplementedError

    def propose(self, request: Request) -> list[Ranking]:
        return []

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        """An array of users by features by candidates. ``favourites`` are its own proposals without filters."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise if loaded state breaks a rule that its declared layouts cannot express."""
