"""What ratings and tags have in common: who touched which item, and when."""

import copy
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from fastrec._checks import Count, Fraction, Seed, checked
from fastrec.data.ids import Ids
from fastrec.data.timeline import Timeline
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr
from fastrec_kernels.sparse.shuffling import shuffle

MAX_ROWS = 2**31 - 1
SplitKind = Literal["random", "last", "last-basket", "time"]


class Interactions:
    """User-item pairs in a CSR ``matrix`` over positions, and the events that made them.

    ``log`` has an entry for each event, by user, item and arrival; without repeats it is the matrix itself.
    ``timeline`` has the times of its entries, if they are known. A training part has a ``split_kind``.
    """

    user_ids: Ids
    item_ids: Ids
    matrix: Csr
    timeline: Timeline | None
    split_kind: SplitKind | None = None

    @property
    def log(self) -> Csr:
        return self.matrix

    @property
    def has_times(self) -> bool:
        return self.timeline is not None

    @property
    def times(self) -> Array | None:
        """The time of each entry of ``matrix``. They may be unpacked at each access, so keep the result."""
        return None if self.timeline is None else self.timeline.times()

    @property
    def users(self) -> pd.Index:
        """The user ids, sorted. A user's position is its place here."""
        return self.user_ids.index

    @property
    def items(self) -> pd.Index:
        """The item ids, sorted. An item's position is its place here."""
        return self.item_ids.index

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    def __len__(self) -> int:
        return len(self.matrix.indices)

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def select(self, keep: Array) -> Self:
        """The user-item pairs at which a mask is true, without the users and items that leaves empty."""
        raise NotImplementedError

    def select_events(self, keep: Array) -> Self:
        """The entries of ``log`` at which a mask is true."""
        return self.select(keep)

    @checked
    def sample(
        self,
        *,
        users: Count | Fraction | None = None,
        ratings: Count | Fraction | None = None,
        random_state: Seed = 0,
    ) -> Self:
        """A random part: a count or a fraction of the users, then of the user-item pairs that are left."""
        rng = np.random.default_rng(random_state)
        keep = np.ones(len(self.matrix.indices), bool)
        if users is not None:
            keep = np.repeat(choose(rng, self.n_users, users, "users"), self.matrix.degrees)
        if ratings is not None:
            keep[keep] = choose(rng, int(keep.sum()), ratings, "ratings")
        return self.select(keep)

    def _part(self, keep: Array) -> Self:
        """A shallow copy whose ``matrix`` holds the entries of ``log`` at which a mask is true, renumbered."""
        require_mask(keep, len(self.log.indices))
        if not keep.any():
            raise ValueError("The selection is empty")
        part = copy.copy(self)
        is_whole = keep.all()  # then only the empty users and items go, and the ratings need no copy
        log = self.log if is_whole else self.log.keep(keep)
        has_user, has_item = log.degrees > 0, log.column_degrees > 0
        part.user_ids, part.item_ids = self.user_ids.subset(has_user), self.item_ids.subset(has_item)
        part.matrix = log.without_empty(has_user, has_item)
        part.timeline = self.timeline if self.timeline is None or is_whole else self.timeline.keep(keep)
        return part


def require_mask(keep: Array, size: int) -> None:
    if keep.dtype != bool or keep.shape != (size,):
        raise ValueError(f"Expected one True or False for each of {size:,} rows")


def choose(rng: np.random.Generator, total: int, size: Any, name: str) -> Array:
    """A random mask with a count, or a fraction, of its places true."""
    count = size if size >= 1 else max(1, round(size * total))
    if count > total:
        raise ValueError(f"Cannot take {count:,} {name} from {total:,}")
    mask = np.zeros(total, bool)
    mask[:count] = True
    shuffle(rng, mask)
    return mask
