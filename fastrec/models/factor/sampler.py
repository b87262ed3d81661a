"""The Gibbs sampler of ``BayesianLFM``, on standardised ratings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrec_kernels.factor import gibbs
from fastrec_kernels.factor.dense import column_products, eigenpairs, tall_times
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import aligned_zeros, padded
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.sparse.csr import Csr, as_rows, take, transpose

_START_SPREAD, _PRIOR_SQUARE = 0.1, 0.03
# Until precisions are drawn: the factors' for the root of their number, the bias's, and a slope's relative to those.
_FACTOR_PRECISION, _BIAS_PRECISION, _SLOPE_PRECISION, _SETTLING_SWEEPS = 10.0, 10.0, 1.0, 3
_SAMPLES_PER_SQUEEZE = 4
# Each user and item has a noise level, under a prior worth so many ratings. With one level for all, long chains on
# sparse data spend their factors on imitating the erratic ones.
_USUAL_RATINGS = 16


def draw_precision(rng: np.random.Generator, count: int, squares: Array | float) -> Array:
    """Of values with this sum of squares, under a prior worth one more value. It is small, so that what the data
    does not support can fade away."""
    return rng.gamma((count + 1) / 2, 2 / (np.asarray(squares, float) + _PRIOR_SQUARE))


def _squares(table: Array) -> Array:
    return np.einsum("ij,ij->j", table, table)


def implicit_features(by_other: Csr, counts: Array) -> Csr:
    """A feature for each row of the other side: 1 / √(their number) for those who have it."""
    return by_other.with_values(take((np.maximum(counts, 1) ** -0.5).astype(np.float32), by_other.indices))


class Side:
    """The users or the items: their ``draws``, which are normal around a regression on groups of ``features``."""

    def __init__(self, features: list[Csr], size: int, rng: np.random.Generator) -> None:
        n_rows, width = features[0].n_columns, padded(size + 1)
        self.features, self.size, self.rng = [as_rows(np.ones((1, n_rows), np.float32)), *features], size, rng
        self.n_draws, self.weights = 0, np.ones(n_rows, np.float32)
        self.squares = [group.row_squares().astype(np.float32) for group in self.features]
        self.slopes = [aligned_zeros(group.n_rows, width) for group in self.features]
        self.draws, self.means, self.expected = (aligned_zeros(n_rows, width) for _ in range(3))
        self.draws[:, : size - 1] = _START_SPREAD * rng.standard_normal((n_rows, size - 1), np.float32)
        self.precisions = np.append(np.full(size - 1, _FACTOR_PRECISION * (size - 1) ** 0.5), _BIAS_PRECISION)

    def draw_prior(self) -> None:
        """Precisions that were drawn from a start at 0 would hold everything there, so at first they are fixed."""
        is_settled, self.n_draws = self.n_draws >= _SETTLING_SWEEPS, self.n_draws + 1
        errors, size = np.subtract(self.draws, self.expected, out=self.expected), self.size
        if is_settled:
            self.precisions = draw_precision(self.rng, len(errors), _squares(errors)[:size])
        for group, squares, slopes in zip(self.features, self.squares, self.slopes, strict=True):
            both, noise = np.ones((2, slopes.shape[1]), np.float32), np.zeros_like(slopes)
            own = (
                draw_precision(self.rng, len(slopes), _squares(slopes)[:size])
                if is_settled
                else _SLOPE_PRECISION * self.precisions
            )
            both[:, :size] = self.precisions, own
            noise[:, :size] = self.rng.standard_normal((len(slopes), size), np.float32)
            gibbs.draw_slopes(group, squares, both, noise, slopes, errors)
        np.subtract(self.draws, errors, out=self.expected)

    def draw(self, values: Csr, other: "Side", precision: float) -> None:
        prior, seed = gibbs.Prior(self.expected, self.precisions), int(self.rng.integers(2**62))
        gibbs.draw_rows(values, other.table, prior, precision * self.weights, seed, (self.means, self.draws))

    @property
    def table(self) -> gibbs.Table:
        return gibbs.Table(self.draws, np.sqrt(self.weights))

    def draw_weights(self, counts: Array, squares: Array) -> None:
        """How steady each row's ratings are, from their squared errors in units of the usual noise."""
        shapes = (counts + _USUAL_RATINGS) / 2
        self.weights = (self.rng.standard_gamma(shapes) * 2 / (squares + _USUAL_RATINGS)).astype(np.float32)


class Periods:
    """A bias for each run of a user's ratings that fall in one period."""

    def __init__(self, starts: Array, users: Array) -> None:
        self.starts, self.users, self.precision = starts, users[starts[:-1]], 10.0
        self.draws, self.means, self.sums = (np.zeros(len(starts) - 1, np.float32) for _ in range(3))

    def draw(self, rng: np.random.Generator, by_user: Csr, weights: tuple[Array, Array], errors: Array) -> None:
        precisions, seed = (take(weights[0], self.users), weights[1], self.precision), int(rng.integers(2**62))
        gibbs.draw_levels(by_user._replace(indptr=self.starts), precisions, seed, (self.draws, self.means), errors)
        self.precision = float(draw_precision(rng, len(self.draws), np.square(self.draws).sum(dtype=float)))


class MeanProduct:
    """The mean of products ``left @ right.T``, squeezed to a rank that is best for the first ``n_judged`` rows."""

    def __init__(self, rank: int, n_judged: int) -> None:
        self.rank, self.n_judged, self.count = rank, n_judged, 0
        self.lefts: list[Array] = []
        self.rights: list[Array] = []

    def add(self, left: Array, right: Array) -> None:
        self.lefts.append(left)
        self.rights.append(right)
        self.count += 1
        if len(self.lefts) > _SAMPLES_PER_SQUEEZE:
            self._squeeze()

    def _squeeze(self) -> None:
        left, right = np.hstack(self.lefts), np.hstack(self.rights)
        squares, basis = eigenpairs(column_products(right))
        is_kept = squares > 1e-6 * squares[0]
        roots, basis = np.sqrt(squares[is_kept]), basis[:, is_kept]
        inner = tall_times((basis * roots).T @ column_products(left[: self.n_judged]), basis * roots)
        best = np.zeros((len(roots), self.rank))
        best[:, : len(roots)] = eigenpairs(inner)[1][:, : self.rank]
        self.lefts, self.rights = [tall_times(left, basis * roots @ best)], [tall_times(right, basis / roots @ best)]

    def factors(self) -> tuple[Array, Array]:
        """With each column about as long on both sides."""
        self._squeeze()
        left = self.lefts[0] / np.float32(self.count)
        lengths = np.maximum(_squares(left[: self.n_judged]) * len(self.rights[0]) / self.n_judged, 1e-12) ** 0.25
        return left / lengths, self.rights[0] * lengths


class Posterior(NamedTuple):
    """Mean factors, with the bias as the last column. The users' rows go on with the slopes of their prior."""

    users: Array
    items: Array
    noise: float


def sample(
    by_user: Csr,
    sides: tuple[Side, Side],
    periods: list[Periods],
    n_sweeps: int,
    rank: int,
    advance: Callable[[float], object],
) -> Posterior:
    """``by_user``'s values are overwritten. Each of ``periods`` ends with its mean in ``sums``."""
    (users, items), values = sides, by_user.values
    indptr, raters, order = transpose(
        by_user.indptr, by_user.indices, np.arange(len(values), dtype=np.int32), by_user.n_columns
    )
    by_item, errors = Csr(indptr, raters, take(values, order), by_user.n_rows), np.empty_like(values)
    n_factors, n_skipped, rng = users.size - 1, min(n_sweeps // 10, 20), users.rng
    product, precision, noise, biases = MeanProduct(rank, by_user.n_rows), 2.0, 0.0, [np.zeros(1), np.zeros(1)]
    counts = by_user.degrees, by_item.degrees
    for sweep in range(n_sweeps):
        spread(lambda side, _: sides[side].draw_prior(), 2)
        items.draw(by_item, users, precision)
        users.draw(by_user, items, precision)
        squares = gibbs.find_errors(by_user, users.table, items.table, n_factors, errors)[sweep % 2]
        side = sides[sweep % 2]  # each side's weights depend on the other's, so they take turns
        side.draw_weights(counts[sweep % 2], precision * squares)
        precision = float(draw_precision(rng, len(values), (squares * side.weights).sum(dtype=float)))
        for level in periods:
            level.draw(rng, by_user, (precision * users.weights, items.weights), errors)
        if periods:
            by_item = by_item.with_values(take(values, order))
        if sweep >= n_skipped:  # the users' conditional means stand for their draws, with less noise
            left, right, share = np.vstack([users.means, *users.slopes]), items.draws, 1 / (n_sweeps - n_skipped)
            product.add(left[:, :n_factors].copy(), right[:, :n_factors].copy())
            biases = [total + share * table[:, n_factors] for total, table in zip(biases, (left, right), strict=True)]
            noise += share / precision
            for level in periods:
                level.sums += np.float32(share) * level.means
        advance(1)
    left, right = (
        np.c_[factors, bias].astype(np.float32) for factors, bias in zip(product.factors(), biases, strict=True)
    )
    return Posterior(left, right, noise)
