"""How LFM and K-LFM set up their one SGD: the start, the rates and the regularisation."""

from typing import Literal

import numpy as np

from fastrec._checks import Epochs, NonNegative, Positive
from fastrec._runtime import progress
from fastrec.core.estimator import fitted
from fastrec.models.factor.factors import FactorModel, UserSystem
from fastrec_kernels.factor import sgd
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

Sides = tuple[sgd.Side, sgd.Side]

_START_SPREAD = 0.005
_BIAS_RATE = 0.2
_FINAL_RATE = 0.03
_MAX_DEVIATIONS = 6.0  # a wild value, such as a play count, is clipped here so that it cannot derail training


class DescentModel(FactorModel):
    n_epochs: Epochs = 20
    learning_rate: Positive | None = None
    regularization: NonNegative | None = None
    biases: bool = True
    standardize: bool = True
    schedule: Literal["decay", "constant"] = "decay"
    init: Literal["small", "uniform"] = "small"

    unit_: float = fitted("float64")

    @property
    def _has_biases(self) -> bool:
        return self.biases

    def _score_pairs(self, users: Array, items: Array) -> Array:
        return self._factor_predictions(users, items)

    def _choose_units(self) -> None:
        """Training sees (rating - mean_) / unit_, so one set of defaults suits every scale."""
        self.mean_, self.unit_ = 0.0, 1.0
        if self.standardize:
            values, (low, high) = self.ratings_.values, self._scale
            self.mean_ = float(values.mean(dtype=np.float64))
            spread = float(values[:: 1 + len(values) // 50_000].std(dtype=np.float64))
            self.unit_ = spread or high - low or max(abs(high) / 1000, 1e-6)

    def _penalties(self, counts: Array) -> Array:
        """Each row's λ for one update. A row with few ratings has noisier evidence, and needs more."""
        if self.regularization is not None:
            return np.full(len(counts), float(self.regularization))
        return 0.02 + 0.5 / np.sqrt(np.maximum(counts, 1))

    def _rates(self, n_epochs: int, automatic: float | None = None) -> Array:
        first = self.learning_rate or automatic or min(0.12, 0.25 / n_epochs**0.5)
        last = first * _FINAL_RATE if self.schedule == "decay" else first
        return np.linspace(first, max(last, first / n_epochs) if n_epochs < 5 else last, n_epochs, dtype=np.float32)

    def _start(self, rng: np.random.Generator, counts: Array) -> sgd.Side:
        factors = rng.random((len(counts), self.n_factors), np.float32)
        if self.init == "uniform":
            factors /= self.n_factors**0.5
        else:
            factors -= 0.5
            factors *= _START_SPREAD * 12**0.5
        return sgd.Side(factors, np.zeros(len(counts), np.float32), self._penalties(counts))

    def _descend(
        self, matrix: Csr, item_counts: Array, sides: Sides, schedule: sgd.Schedule, scaling: sgd.Scaling | None = None
    ) -> None:
        if scaling is None:
            scaling = sgd.Scaling(self.mean_, self.unit_, _MAX_DEVIATIONS if self.standardize else np.inf)
        schedule = schedule._replace(bias_rate=_BIAS_RATE * self.biases)
        with progress(f"Fitting {type(self).__name__}", len(schedule.rates), "epochs") as advance:
            converged = sgd.train(matrix, scaling, item_counts, *sides, schedule, advance)
        if not converged:
            advice = "" if self.standardize else ", or pass standardize=True"
            advice += ", or lower regularization" * bool((self.regularization or 0) * schedule.rates[0] > 1)
            raise ValueError(f"Training diverged; lower learning_rate from {schedule.rates[0]:.3g}{advice}")

    def _keep(self, sides: Sides) -> None:
        """Store trained sides in the ratings' own units."""
        root, unit = np.float32(self.unit_**0.5), np.float32(self.unit_)
        (self.user_factors_, self.user_biases_), (self.item_factors_, self.item_biases_) = (
            (np.multiply(side.factors, root, out=side.factors), side.biases * unit) for side in sides
        )

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        features = self._features[items]
        penalty = len(items) * self._penalties(np.array([len(items)]))[0]
        ridge = penalty * np.append(np.full(self.n_factors, self.unit_), 1)
        return UserSystem(features.T @ features + np.diag(ridge), values - self.mean_ - self.item_biases_[items])
