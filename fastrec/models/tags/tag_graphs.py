"""ATRecom's baselines, which spread a user's weight over the graph of users, items and tags."""

import math
from typing import Annotated

import numpy as np

from fastrec._checks import Between
from fastrec.core.state import fitted
from fastrec.core.tag_model import Posts, TagModel
from fastrec.data.tags import Tags
from fastrec.mining.weighting import bm25
from fastrec_kernels.ranking.topn import Scores
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import aligned_zeros, padded
from fastrec_kernels.sparse.csr import Csr, sort_pairs
from fastrec_kernels.sparse.products import sparse_times_dense

Length = Annotated[int, Between(1, 12)]


class GraphModel(TagModel):
    """score = Σ c(l) Aˡ × seeds, read at the tags. Nodes are numbered tags first, then items, then users.

    Scoring a user takes O(length × assignments), and memory is O(assignments).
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
    def _matrices(self) -> tuple[Csr, Csr]:
        """A, and its transpose."""
        first_item, n_nodes = len(self.tag_ids_), self._first_user + len(self.user_ids_)
        corners = (self._first_user, 0), (first_item, 0), (self._first_user, first_item)
        parts = [
            (part.row_of_entries + top, part.indices + left, part.values)
            for part, (top, left) in zip(self._edges(), corners, strict=True)
        ]
        rows, columns, values = map(np.concatenate, zip(*parts, *((b, a, v) for a, b, v in parts), strict=True))
        indptr, columns, order = sort_pairs(rows, columns, n_nodes, n_nodes)
        matrix = self._transition(Csr(indptr, columns, values if order is None else values[order], n_nodes))
        return matrix, matrix.transposed()

    def _block_size(self, n_users: int) -> int:
        return 64

    def _spread(self, rows: Array, nodes: Array, weights: Array, n_rows: int) -> Scores:
        """Each row starts with these weights at these nodes. The first step reads only their edges."""
        (matrix, by_source), n_tags, coefficients = self._matrices, len(self.tag_ids_), self._coefficients()
        edges, state = by_source.take_rows(nodes), aligned_zeros(matrix.n_rows, padded(n_rows))
        seeds = edges.row_of_entries
        np.add.at(
            state.reshape(-1), edges.indices * np.int64(state.shape[1]) + rows[seeds], edges.values * weights[seeds]
        )
        scores = coefficients[0] * state[:n_tags]
        for length, coefficient in enumerate(coefficients[1:], 2):
            state = sparse_times_dense(matrix if length < len(coefficients) else matrix.slice_rows(0, n_tags), state)
            scores += coefficient * state[:n_tags]
        return self.catalog_.votes(np.ascontiguousarray(scores.T[:n_rows]))

    def _user_seeds(self, users: Array) -> Csr:
        """A row for each user: the nodes that its weight starts at."""
        return Csr(np.arange(len(users) + 1), users + self._first_user, np.ones(len(users), np.float32), 0)

    def _score_users(self, users: Array) -> Scores:
        seeds = self._user_seeds(users)
        return self._spread(seeds.row_of_entries, seeds.indices, seeds.values, len(users))

    def _score_posts(self, posts: Posts) -> Scores:
        with_user, with_item = np.flatnonzero(posts.users >= 0), np.flatnonzero(posts.items >= 0)
        users, tags = self._user_seeds(posts.users[with_user]), posts.tags.normalized()
        rows = np.concatenate([with_user[users.row_of_entries], with_item, tags.row_of_entries])
        nodes = np.concatenate([users.indices, posts.items[with_item] + len(self.tag_ids_), tags.indices])
        weights = np.concatenate([users.values, np.ones(len(with_item), np.float32), tags.values])
        return self._spread(rows, nodes, weights, len(posts.users))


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
