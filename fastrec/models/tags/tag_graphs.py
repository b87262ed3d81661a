"""ATRecom's baselines, which spread a user's weight over the graph of users, items and tags."""

import math
from typing import Annotated

import numpy as np

from fastrec._checks import Between
from fastrec.core.state import fitted
from fastrec.core.tag_model import Posts, TagModel
from fastrec.data.tags import Tags
from fastrec.mining.weighting import bm25
from fastrec_kernels.ranking.linear import Paths
from fastrec_kernels.ranking.scores import Scores
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, group, sort_pairs

_BLOCK = 64
Length = Annotated[int, Between(1, 12)]


class GraphModel(TagModel):
    """score = Σ c(l) Aˡ × seeds, read at the tags. Nodes are numbered tags first, then items, then users.

    Scoring takes O(length × assignments) for each user or for each tag, whichever are fewer. Memory is O(assignments).
    """

    def _coefficients(self) -> list[float]:
        """c(1), c(2) and so on."""
        raise NotImplementedError

    def _edges(self) -> tuple[Csr, Csr, Csr]:
        """The weights between users and tags, items and tags, and users and items."""
        return self.user_tags_, self.item_tags_, self.user_items_

    def _transition(self, adjacency: Csr) -> Csr:
        """A, in which each node shares out what it has among its neighbours."""
        return adjacency.with_values(adjacency.values / adjacency.row_sums()[adjacency.indices])

    @property
    def _first_user(self) -> int:
        return len(self.tag_ids_) + len(self.item_ids_)

    @derived
    def _paths(self) -> Paths:
        first_item, n_nodes = len(self.tag_ids_), self._first_user + len(self.user_ids_)
        corners = (self._first_user, 0), (first_item, 0), (self._first_user, first_item)
        parts = [
            (part.row_of_entries + top, part.indices + left, part.values)
            for part, (top, left) in zip(self._edges(), corners, strict=True)
        ]
        rows, columns, values = map(np.concatenate, zip(*parts, *((b, a, v) for a, b, v in parts), strict=True))
        indptr, columns, order = sort_pairs(rows, columns, n_nodes, n_nodes)
        matrix = self._transition(Csr(indptr, columns, values if order is None else values[order], n_nodes))
        return Paths(matrix, matrix.transposed(), self._coefficients(), len(self.tag_ids_))

    def _block_size(self, n_users: int) -> int:
        return n_users if n_users > len(self.catalog_) else _BLOCK

    def _user_seeds(self, users: Array) -> Csr:
        """A row for each user: the nodes that its weight starts at."""
        return Csr(np.arange(len(users) + 1), users + self._first_user, np.ones(len(users), np.float32), 0)

    def _score_users(self, users: Array) -> Scores:
        spread = self._paths.backwards if len(users) > max(_BLOCK, len(self.catalog_)) else self._paths.forwards
        return self.catalog_.votes(spread(self._user_seeds(users)))

    def _score_posts(self, posts: Posts) -> Scores:
        with_user, with_item = np.flatnonzero(posts.users >= 0), np.flatnonzero(posts.items >= 0)
        users, tags = self._user_seeds(posts.users[with_user]), posts.tags.normalized()
        rows = np.concatenate([with_user[users.row_of_entries], with_item, tags.row_of_entries])
        nodes = np.concatenate([users.indices, posts.items[with_item] + len(self.tag_ids_), tags.indices])
        weights = np.concatenate([users.values, np.ones(len(with_item), np.float32), tags.values])
        indptr, order = group(rows.astype(np.int32), len(posts.users))
        return self.catalog_.votes(self._paths.forwards(Csr(indptr, nodes[order].astype(np.int32), weights[order], 0)))


class KatzBM25(GraphModel):
    """Damped sums over paths from a user to a tag, with BM25 edge weights (Rawashdeh et al., as reconstructed).

    score = Σ dampingˡ Aˡ for l up to ``max_length``. A is divided by its nodes' mean weighted degree, so that
    one damping suits any amount of data. Scoring a user takes O(length × assignments).

    >>> import fastrec as fr
    >>> len(fr.KatzBM25().fit(fr.datasets.synthetic_tags()).recommend(1))
    10
    """

    damping: Annotated[float, Between(0, 100, inclusive=False)] = 3.0
    max_length: Length = 3

    def _coefficients(self) -> list[float]:
        return [float(self.damping) ** length for length in range(1, self.max_length + 1)]

    def _edges(self) -> tuple[Csr, Csr, Csr]:
        return bm25(self.user_tags_), bm25(self.item_tags_), bm25(self.user_items_)

    def _transition(self, adjacency: Csr) -> Csr:
        return adjacency.with_values(adjacency.values / adjacency.row_sums().mean())


class HeatDiffusion(GraphModel):
    """Heat that spreads from the user for a ``time``: an approximation of Swallow (Mahboob et al.).

    score = e⁻ᵗ Σ tˡ Aˡ / l! for l up to ``max_length``. Scoring a user takes O(length × assignments).

    >>> import fastrec as fr
    >>> len(fr.HeatDiffusion().fit(fr.datasets.synthetic_tags()).recommend(1))
    10
    """

    time: Annotated[float, Between(0, 50, inclusive=False)] = 5.0
    max_length: Length = 3

    def _coefficients(self) -> list[float]:
        return [math.exp(-self.time) * self.time**step / math.factorial(step) for step in range(1, self.max_length + 1)]


class TagNetworkDiffusion(GraphModel):
    """Diffusion from a user's tags over the tag-item graph: an approximation of MAT (taken to be Mao et al.).

    A tag starts with the user's count of it, times (1 + its co-uses in posts) to the power ``centrality``.
    The weight goes to items and back ``n_rounds`` times. Scoring a user takes O(rounds × assignments).

    >>> import fastrec as fr
    >>> len(fr.TagNetworkDiffusion().fit(fr.datasets.synthetic_tags()).recommend(1))
    10
    """

    centrality: Annotated[float, Between(0, 2)] = 0.25
    n_rounds: Annotated[int, Between(1, 6)] = 1

    co_uses_: Array = fitted("float64", "tags")

    def _fit(self, tags: Tags) -> None:
        sizes = tags.post_tags.degrees
        self.co_uses_ = np.bincount(tags.post_tags.indices, np.repeat(sizes - 1, sizes), tags.n_tags)

    def _coefficients(self) -> list[float]:
        return [1.0] * (2 * self.n_rounds)

    def _edges(self) -> tuple[Csr, Csr, Csr]:
        no_users = self.user_tags_.slice_rows(0, 0)
        return no_users, self.item_tags_, no_users

    def _user_seeds(self, users: Array) -> Csr:
        tags = self.user_tags_.take_rows(users)
        return tags.with_values(tags.values * (1 + self.co_uses_[tags.indices]) ** self.centrality).normalized()
