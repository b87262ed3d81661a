"""Plain collaborative filtering inside each of BCF's link communities."""

from collections.abc import Iterator

import numpy as np

from fastrec.mining.similarity import as_dense
from fastrec.models.neighbor.neighborhood import Contributors, Neighborhood, Queries
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, places_of


class Communities:
    """Each community's ``users`` and ``items``, the smallest first. The first with a rater of an item decides."""

    def __init__(self, users: Csr, items: Csr, everyone: Neighborhood) -> None:
        self.users, self.items, self.everyone = users, items, everyone
        self.memberships = users.transposed()
        self._inner: dict[tuple[int, bool], Neighborhood] = {}

    def _inside(self, community: int, for_votes: bool) -> Neighborhood:
        """The neighbourhood of the ratings, or deviations, that a community's users gave its items."""
        everyone = self.everyone
        key = community, for_votes and everyone.rules.center != "none"
        if key not in self._inner:
            rows = everyone.ratings.take_rows(self.users.row(community)[0])
            rows = (rows if for_votes else everyone.deviations(rows)).take_columns(self.items.row(community)[0])
            self._inner[key] = Neighborhood(rows, everyone.rules._replace(center="none"), everyone.baseline)
        return self._inner[key]

    def _of(self, queries: Queries) -> Iterator[tuple[int, Array, Array]]:
        """Each community with some of these users: their rows, and their places in it."""
        if not queries.is_newcomer:
            rows_by_community = self.memberships.take_rows(queries.selves).transposed()
            for community in np.flatnonzero(rows_by_community.degrees).tolist():
                rows = rows_by_community.row(community)[0]
                places = self.users.row(community)[0].searchsorted(queries.selves[rows])
                yield community, rows, places.astype(np.int32)

    def sums(self, queries: Queries, rows: Array, items: Array) -> Array:
        asked = places_of(rows, len(queries.selves))
        sums = np.zeros((2, len(rows)))
        for community, members, places in self._of(queries):
            pairs, own_items = asked.take_rows(members), self.items.row(community)[0]
            columns = np.minimum(own_items.searchsorted(items[pairs.indices]), len(own_items) - 1).astype(np.int32)
            is_open = (own_items[columns] == items[pairs.indices]) & (sums[1, pairs.indices] == 0)
            if is_open.any():
                inner = self._inside(community, for_votes=False)
                inner_pairs = pairs.row_of_entries[is_open], columns[is_open]
                sums[:, pairs.indices[is_open]] = inner.sums(inner.known(places), *inner_pairs)
        return sums

    def votes(self, queries: Queries) -> Array:
        """Users by items, with 0 where no community decides."""
        votes = np.zeros((len(queries.selves), self.items.n_columns), np.float32)
        for community, members, places in self._of(queries):
            inner, own_items = self._inside(community, for_votes=True), self.items.row(community)[0]
            shared = np.ix_(members, own_items)
            inner_votes = as_dense(inner.votes(inner.voters_of(inner.known(places))))
            votes[shared] = np.where(votes[shared] == 0, inner_votes, votes[shared])
        return votes

    def deciding(self, query: Queries, item: int, for_votes: bool) -> tuple[int, Contributors] | None:
        """The community that decides for one user and item, and its neighbours behind that."""
        for community, _, places in self._of(query):
            for column in np.flatnonzero(self.items.row(community)[0] == item).tolist():
                inner = self._inside(community, for_votes)
                found = (inner.voters if for_votes else inner.raters)(inner.known(places), column)
                if found.weights @ found.values if for_votes else len(found.users):
                    return community, found._replace(users=self.users.row(community)[0][found.users])
        return None
