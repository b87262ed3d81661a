"""Small updates of a factor model: least squares for the rows that they touch, with all others held."""

from collections.abc import Callable

import numpy as np

from fastrec.core.baseline import spread_out
from fastrec.core.model import Update
from fastrec.models.factor.factors import FactorModel, ItemSpace, UserSystem, drift_after
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

_GROWTH_OF_AN_ITEM = 0.1

# From the other side, a row's position, its entries' positions and values, and their biases.
System = Callable[[ItemSpace, int, Array, Array, Array], UserSystem]


def _solve(
    rows: Csr, positions: Array, own: tuple[Array, Array], other: tuple[ItemSpace, Array], system: System
) -> None:
    space, biases = other
    for place, position in enumerate(positions):
        columns, values = rows.row(place)
        problem = system(space, position, columns, values, biases)
        vector = problem.solve(problem.weights @ space.features_of(columns) + problem.constant)
        own[0][position], own[1][position] = vector[:-1], vector[-1]


def solve_touched(
    model: FactorModel, update: Update, evidence: Csr, counts: Array, has_biases: bool, systems: tuple[System, System]
) -> None:
    """Give the model its earlier factors, solved anew for the update's users and for the items that it adds much to."""
    earlier, new = update.earlier, update.new.matrix
    users = tuple(spread_out(old, update.users, new.n_rows) for old in (earlier.user_factors_, earlier.user_biases_))
    items = tuple(spread_out(old, update.items, new.n_columns) for old in (earlier.item_factors_, earlier.item_biases_))
    touched, grown = np.flatnonzero(new.degrees), np.flatnonzero(new.column_degrees > _GROWTH_OF_AN_ITEM * counts)
    steps = [(evidence.take_rows(touched), touched, users, items, systems[0])]
    if len(grown):
        steps += [(evidence.take_columns(grown).transposed(), grown, items, users, systems[1]), *steps]
    for rows, positions, own, other, system in steps:
        _solve(rows, positions, own, (ItemSpace(other[0], has_biases), other[1]), system)  # type: ignore[arg-type]
    (model.user_factors_, model.user_biases_), (model.item_factors_, model.item_biases_) = users, items
    model.mean_, model.drift_ = earlier.mean_, drift_after(update)
