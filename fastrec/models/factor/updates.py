"""Small updates of a factor model: least squares for the rows that they touch, with all others held."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrec.core.baseline import spread_out
from fastrec.core.model import Update
from fastrec.models.factor.factors import FactorModel, ItemSpace, UserSystem, drift_after
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

_GROWTH_OF_AN_ITEM = 0.1

# From the other side, a row's position, its entries' positions and values, and their biases.
System = Callable[[ItemSpace, int, Array, Array, Array], UserSystem]


class _Side(NamedTuple):
    space: ItemSpace
    biases: Array

    def placed(self, rows: Array, n_rows: int) -> "_Side":
        return _Side(self.space.placed(rows, n_rows), spread_out(self.biases, rows, n_rows))

    def solved(self, rows: Csr, positions: Array, other: "_Side", system: System) -> "_Side":
        vectors = np.empty((len(positions), self.space.factors.shape[1] + 1), np.float32)
        for place, position in enumerate(positions):
            columns, values = rows.row(place)
            problem = system(other.space, position, columns, values, other.biases)
            vectors[place] = problem.solve(problem.weights @ other.space.features_of(columns) + problem.constant)
        self.biases[positions] = vectors[:, -1]
        return _Side(self.space.overwritten(positions, vectors[:, :-1]), self.biases)


def solve_touched(
    model: FactorModel, update: Update, evidence: Csr, counts: Array, systems: tuple[System, System]
) -> None:
    """Give the model its earlier factors, solved anew for the update's users and for the items that it adds much to."""
    earlier, new = update.earlier, update.new.matrix
    touched, grown = np.flatnonzero(new.degrees), np.flatnonzero(new.column_degrees > _GROWTH_OF_AN_ITEM * counts)
    users = _Side(earlier.user_space_, earlier.user_biases_).placed(update.users, new.n_rows)
    items, histories = _Side(earlier.item_space_, earlier.item_biases_), evidence.take_rows(touched)
    if len(grown) or len(update.items) < new.n_columns:  # otherwise the items are shared, with their layouts
        items = items.placed(update.items, new.n_columns)
    users = users.solved(histories, touched, items, systems[0])
    if len(grown):
        items = items.solved(evidence.take_columns(grown).transposed(), grown, users, systems[1])
        users = users.solved(histories, touched, items, systems[0])
    model.user_space_, model.user_factors_, model.user_biases_ = users.space, users.space.factors, users.biases
    model.item_space_, model.item_factors_, model.item_biases_ = items.space, items.space.factors, items.biases
    model.mean_, model.drift_ = earlier.mean_, drift_after(update)
