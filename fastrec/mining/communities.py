"""Link communities of the user-item graph (Ahn, Bagrow and Lehmann, 2010; Wang and Liu, 2017)."""

import numbers
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fastrec._checks import Count, Threads, checked
from fastrec._files import PathLike
from fastrec._runtime import progress, require_memory
from fastrec.data.ratings import Ratings
from fastrec.mining import profiles
from fastrec_kernels.linkage import dendrogram
from fastrec_kernels.linkage.spanning import spanning_forest
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, count_pairs

MAX_DEGREE = 2**23 - 1  # overlaps are had back from float32 similarities
_BYTES_PER_EDGE = 170


@dataclass(frozen=True, eq=False)
class LinkCommunities:
    """One cut of the hierarchy: the communities of the edges that are linked at ``threshold`` or above.

    ``labels`` has a community for each row of the ratings' ``to_frame()``. Communities are numbered from
    the largest down. ``curve`` has the partition density and the number of communities at every level.
    """

    threshold: float
    density: float
    _levels: pd.DataFrame = field(repr=False)
    _ratings: Ratings = field(repr=False)
    _tree: dendrogram.Dendrogram = field(repr=False)
    n_communities: int

    def __len__(self) -> int:
        return self.n_communities

    @property
    def curve(self) -> pd.DataFrame:
        return self._levels.copy()

    @derived
    def labels(self) -> Array:
        labels = dendrogram.cut(self._tree, len(self._ratings) - self.n_communities)
        labels.flags.writeable = False
        return labels

    def cut(self, threshold: float) -> "LinkCommunities":
        """The communities at another similarity, without refitting."""
        if not isinstance(threshold, numbers.Real) or not 0 <= float(threshold) <= 1:
            raise ValueError(f"threshold must be a similarity from 0 to 1, not {threshold!r}")
        level = int((self._levels["threshold"] >= float(threshold)).sum()) - 1
        density, count = (0.0, len(self._ratings)) if level < 0 else self._levels.iloc[level, 1:]
        return replace(self, threshold=float(threshold), density=float(density), n_communities=int(count))

    @derived
    def members(self) -> tuple[Csr, Csr]:
        """Communities by user positions, and by item positions, holding counts of edges."""
        matrix, labels = self._ratings.matrix, self.labels.copy()
        return (
            count_pairs(labels, matrix.row_of_entries, len(self), matrix.n_rows),
            count_pairs(labels, matrix.indices, len(self), matrix.n_columns),
        )

    def _row(self, side: int, community: int) -> Array:
        if not 0 <= community < len(self):
            raise ValueError(f"There is no community {community}; they are numbered from 0 to {len(self) - 1}")
        return self.members[side].row(community)[0]

    def users(self, community: int) -> pd.Index:
        return self._ratings.users[self._row(0, community)]

    def items(self, community: int) -> pd.Index:
        return self._ratings.items[self._row(1, community)]

    @checked
    def to_frame(self, min_size: Count = 2, n_top: Count = 3) -> pd.DataFrame:
        """A row for each community with at least ``min_size`` users and as many items, the largest first.

        ``top_items`` are those with most edges in it, by title where the item attributes have one.
        ``features`` are the user attributes and liked categories that are significantly common in it.
        """
        ratings, (users, items) = self._ratings, self.members
        chosen = np.flatnonzero(np.minimum(users.degrees, items.degrees) >= min_size)
        users, items = users.take_rows(chosen), items.take_rows(chosen)
        edges, spare = users.row_sums().astype(np.int64), (users.degrees - 1) * (items.degrees - 1)
        names = pd.Series(ratings.items, ratings.items, dtype=object)
        if ratings.item_attributes is not None and "title" in ratings.item_attributes:
            names = ratings.item_attributes["title"].reindex(ratings.items).astype(object).fillna(names)
        titles = names.to_numpy()
        tops = (row[0][np.argsort(-row[1], kind="stable")[:n_top]] for row in map(items.row, range(len(chosen))))
        tree, leaves = profiles.user_leaves(ratings)
        p_values = profiles.feature_p_values(users.with_ones(), leaves, ratings.matrix.degrees > 0)
        return pd.DataFrame(
            {
                "community": chosen,
                "edges": edges,
                "users": users.degrees,
                "items": items.degrees,
                "density": (edges - users.degrees - items.degrees + 1) / np.maximum(spare, 1),
                "top_items": pd.Series([titles[top].tolist() for top in tops], dtype=object),
                "features": pd.Series(profiles.feature_names(p_values, tree), dtype=object),
            }
        )

    def plot(self, path: PathLike) -> None:
        """Draw the density curve, with this cut marked, to a .png, .svg or .pdf file."""
        import fastrec.plots as plots

        with plots.panels(path, size=(6, 3.6)) as (axes,):
            axes.step(self.curve["threshold"], self.curve["density"], where="post")
            label = f"cut at {self.threshold:.3f}: density {self.density:.4f}, {len(self):,} communities"
            axes.plot(self.threshold, self.density, "o", label=label)
            axes.set(xlabel="similarity threshold", ylabel="partition density", xlim=(0, 1))
            axes.margins(y=0.18)
            axes.legend(loc="upper right")


@checked
def link_communities(ratings: Any, *, n_threads: Threads = None) -> LinkCommunities:
    """Cluster the edges of the user-item graph by exact single linkage, and cut at the highest density.

    Two edges that share a node are as similar as the Jaccard index of their other ends. The partition
    density is D = (1/M) Σ m (m - (a + b - 1)) / ((a - 1)(b - 1)), over communities of m edges, a users and
    b items. Of equal densities the highest threshold wins. Time is O(co-rating pairs), and memory O(edges).

    >>> square = {"user": [1, 1, 2, 2, 3], "item": [7, 8, 7, 8, 9]}
    >>> link_communities(square).labels.tolist()
    [0, 0, 0, 0, 1]
    """
    with threads.limit(n_threads):
        ratings = Ratings(ratings)
        graph, n_edges = ratings.matrix, len(ratings)
        if max(graph.degrees.max(), graph.column_degrees.max()) > MAX_DEGREE:
            raise ValueError(f"Link communities take up to {MAX_DEGREE:,} ratings for one user or item")
        require_memory(_BYTES_PER_EDGE * n_edges, f"Linking {n_edges:,} edges", "Use ratings.sample(users=...).")
        with progress("Linking", n_edges, "edges") as advance:
            links = spanning_forest(graph, advance)
        tree, densities = dendrogram.build(links.first, links.second, graph.row_of_entries, graph.indices)
    ends = np.flatnonzero(np.diff(links.similarity, append=-1))  # merges of equal similarity are one level
    levels = {"threshold": links.similarity[ends], "density": densities[ends], "n_communities": n_edges - 1 - ends}
    unmerged = LinkCommunities(1.0, 0.0, pd.DataFrame(levels), ratings, tree, n_edges)
    if not len(ends):
        return unmerged
    return unmerged.cut(levels["threshold"][np.argmax(densities[ends] >= densities[ends].max() - 1e-12)])
