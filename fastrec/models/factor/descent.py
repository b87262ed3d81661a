"""The SGD trainer that LFM and K-LFM hold: the start, the rates and the regularisation."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np

from fastrec._runtime import progress
from fastrec.core.baseline import Baseline
from fastrec.models.factor.factors import UserSystem
from fastrec_kernels.factor import sgd
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

Sides = tuple[sgd.Side, sgd.Side]
RateSchedule = Literal["decay", "constant"]
Start = Literal["small", "uniform"]

_START_SPREAD = 0.005
_USUAL_SHARE, _WORTH_OF_USUAL = 0.15, 50
_FINAL_RATE = 0.03
MAX_DEVIATIONS = 6.0  # a wild value, such as a play count, is clipped here so that it cannot derail training


def units_of(values: Array, baseline: Baseline, standardize: bool) -> tuple[float, float]:
    """Training sees (rating - mean) / unit, so one set of defaults suits every scale."""
    if not standardize:
        return 0.0, 1.0
    spread = float(values[:: 1 + len(values) // 50_000].std(dtype=np.float64))
    unit = spread or baseline.high - baseline.low or max(abs(baseline.high) / 1000, 1e-6)
    return baseline.mean, unit


def penalties_for_ratings(counts: Array) -> Array:
    """A row with few ratings has noisier evidence, and needs more."""
    return 0.02 + 0.5 / np.sqrt(np.maximum(counts, 1))


def _share_of_variance(groups: Array, deviations: Array) -> float:
    """The mean product of two standardised ratings in one group."""
    counts, sums, squares = (np.bincount(groups, weights) for weights in (None, deviations, deviations**2))
    products = (sums**2 - squares)[counts > 1] / (counts * (counts - 1))[counts > 1]
    return float((products.sum() + _WORTH_OF_USUAL * _USUAL_SHARE) / (len(products) + _WORTH_OF_USUAL))


def bias_rates(ratings: Csr) -> tuple[float, float]:
    """One rating should move a user's or an item's bias by that side's share of the variance, which a sample tells."""
    n_entries = min(len(ratings.values), max(20_000, len(ratings.values) // 16))
    sample = ratings.slice_rows(0, int(ratings.indptr.searchsorted(n_entries)))
    deviations = sample.values - sample.values.mean(dtype=float)
    deviations = (deviations / (deviations.std() or 1)).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    shares = (_share_of_variance(groups, deviations) for groups in (sample.row_of_entries, sample.indices))
    users, items = (min(1.0, max(0.04, 2 * share)) for share in shares)
    return users, items


@dataclasses.dataclass(frozen=True)
class Descent:
    """All fields but the last are a model's keywords, or its fitted units, of the same names."""

    n_factors: int
    learning_rate: float | None
    regularization: float | None
    biases: bool
    standardize: bool
    schedule: RateSchedule
    init: Start
    mean_: float
    unit_: float
    automatic_penalties: Callable[[Array], Array] = penalties_for_ratings

    @classmethod
    def of(cls, model: Any, **more: Any) -> Self:
        return cls(**{field.name: getattr(model, field.name) for field in dataclasses.fields(cls)[:-1]}, **more)

    def penalties(self, counts: Array) -> Array:
        """Each row's λ for one update."""
        if self.regularization is None:
            return self.automatic_penalties(counts)
        return np.full(len(counts), float(self.regularization))

    def rates(self, n_epochs: int, automatic: float) -> Array:
        first = self.learning_rate or automatic
        last = first * _FINAL_RATE if self.schedule == "decay" else first
        return np.linspace(first, max(last, first / n_epochs) if n_epochs < 5 else last, n_epochs, dtype=np.float32)

    def start(self, rng: np.random.Generator, counts: Array) -> sgd.Side:
        factors = rng.random((len(counts), self.n_factors), np.float32)
        if self.init == "uniform":
            factors /= self.n_factors**0.5
        else:
            factors -= 0.5
            factors *= _START_SPREAD * 12**0.5
        return sgd.Side(factors, np.zeros(len(counts), np.float32), self.penalties(counts))

    def run(
        self, matrix: Csr, item_counts: Array, sides: Sides, schedule: sgd.Schedule, scaling: sgd.Scaling | None = None
    ) -> None:
        if scaling is None:
            scaling = sgd.Scaling(self.mean_, self.unit_, MAX_DEVIATIONS if self.standardize else np.inf)
        schedule = schedule if self.biases else schedule._replace(bias_rates=(0.0, 0.0))
        with progress("Fitting factors", len(schedule.rates), "epochs") as advance:
            converged = sgd.train(matrix, scaling, item_counts, *sides, schedule, advance)
        if not converged:
            advice = "" if self.standardize else ", or pass standardize=True"
            advice += ", or lower regularization" * bool((self.regularization or 0) * schedule.rates[0] > 1)
            raise ValueError(f"Training diverged; lower learning_rate from {schedule.rates[0]:.3g}{advice}")

    def in_own_units(self, side: sgd.Side) -> tuple[Array, Array]:
        """A trained side's factors and biases, for ratings as they are."""
        return side.factors * np.float32(self.unit_**0.5), side.biases * np.float32(self.unit_)

    def user_system(self, features: Array, targets: Array) -> UserSystem:
        """What descent converges to for a user, whose items have these features, while the items stay fixed."""
        penalty = len(targets) * self.penalties(np.array([len(targets)]))[0]
        ridge = penalty * np.append(np.full(self.n_factors, self.unit_), 1)
        return UserSystem(features.T @ features + np.diag(ridge), targets)
