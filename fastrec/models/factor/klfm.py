"""K-LFM: factorisation on classes of users and items."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np

from fastrec._checks import Between, Count, Epochs, NonNegative, Positive
from fastrec._runtime import require_memory
from fastrec.core.explanation import Terms
from fastrec.core.model import require_ratings
from fastrec.core.state import fitted
from fastrec.data import attributes
from fastrec.data.ratings import Ratings
from fastrec.models.factor.classes import Classes, by_attributes, by_taste, place
from fastrec.models.factor.descent import Descent, RateSchedule, Sides, Start, units_of
from fastrec.models.factor.factors import FactorModel, UserSystem
from fastrec_kernels.factor import sgd
from fastrec_kernels.factor.classes import cell_sums, sketch
from fastrec_kernels.ranking.scores import Scores
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import blas_limit
from fastrec_kernels.sparse.csr import Csr, as_rows

_SKETCH_RANK, _SKETCH_STEPS = 10, 3
_DEGREE_PRIOR, _CELL_SHRINKAGE, _MEMBERSHIP_PRIOR = 100.0, 20.0, 30.0
_CLASS_REGULARIZATION, _CLASS_RATE, _REFINEMENT_RATE = 0.005, 0.08, 0.06


class KLFM(FactorModel):
    """LFM on the matrix of user classes by item classes (Fan, Long and Wu, 2016).

    By default, k-means clusters a low-rank sketch of the residuals, so classes follow taste. LFM trains for
    ``n_epochs`` on the cells' shrunk mean residuals, members start from their class's factors, and
    ``n_refinements`` epochs on the real ratings finish the job. ``published("K-LFM")`` clusters attributes,
    weights a cell's ratings by activity × popularity, and predicts the cell.

    There are never more classes than rows. ``n_item_clusters=None`` means ``n_clusters`` by taste, and
    one class for each combination by attributes. A user or item with attributes but no ratings gets its
    class's factors. Inspect ``user_classes_``, ``item_classes_`` and ``class_matrix_``. Time is
    O(ratings × factors + cells × factors × epochs), and memory is as for LFM.

    >>> import fastrec as fr
    >>> fr.KLFM(n_clusters=8).fit(fr.datasets.synthetic()).class_matrix_.shape
    (8, 8)
    """

    n_epochs: Epochs = 100
    learning_rate: Positive | None = None
    regularization: NonNegative | None = None
    biases: bool = True
    standardize: bool = True
    schedule: RateSchedule = "decay"
    init: Start = "small"
    n_clusters: Count = 60
    n_item_clusters: Count | None = None
    classes: Literal["taste", "attributes"] = "taste"
    cells: Literal["residual", "weighted"] = "residual"
    n_refinements: Annotated[int, Between(0, 1000)] = 3

    unit_: float = fitted("float64")
    user_classes_: Array = fitted("int32", "users", indexes="user classes")
    item_classes_: Array = fitted("int32", "items", indexes="item classes")
    class_matrix_: Array = fitted("float32", "user classes", "item classes")
    class_weights_: Array = fitted("float32", "user classes", "item classes")
    user_class_factors_: Array = fitted("float32", "user classes", "factors")
    item_class_factors_: Array = fitted("float32", "item classes", "factors")
    user_class_biases_: Array = fitted("float32", "user classes")
    attribute_tree_: list[attributes.Branch] = fitted("json")
    placement_: Array = fitted("float64", "leaves and intercept", "user classes")

    _keeps_unrated_users = _keeps_unrated_items = True

    def _fit(self, ratings: Ratings) -> None:
        require_ratings(self)
        self._require_memory()
        self.mean_, self.unit_ = units_of(self.ratings_.values, self.baseline_, self.standardize)
        rng, descent, baseline = np.random.default_rng(self.random_state), self._descent, self.baseline_
        users, items, cells = self._summarise(ratings, rng)
        class_sides = self._factorise_classes(cells, rng)
        self.user_class_factors_, self.user_class_biases_ = descent.in_own_units(class_sides[0])
        self.item_class_factors_, _ = descent.in_own_units(class_sides[1])

        sides = (
            self._inherit(class_sides[0], users.labels, self.ratings_.degrees),
            self._inherit(class_sides[1], items.labels, self.catalog_.counts),
        )
        if self.cells == "residual":
            sides[0].biases[:] += baseline.users / self.unit_
            sides[1].biases[:] += (baseline.items + (baseline.mean - self.mean_)) / self.unit_
        if self.n_refinements:
            schedule = sgd.Schedule(descent.rates(self.n_refinements, _REFINEMENT_RATE))
            descent.run(self.ratings_, self.catalog_.counts, sides, schedule)
        self.user_factors_, self.user_biases_ = descent.in_own_units(sides[0])
        self.item_factors_, self.item_biases_ = descent.in_own_units(sides[1])

    @derived
    def _descent(self) -> Descent:
        return Descent.of(self)

    def _summarise(self, ratings: Ratings, rng: np.random.Generator) -> tuple[Classes, Classes, Csr]:
        """Both sides' classes, and the cells of their matrix that hold a rating."""
        is_published = self.classes == "attributes" and self.cells == "weighted"
        residuals = self.ratings_ if is_published else self.baseline_.residuals(self.ratings_, self.baseline_.users)
        with blas_limit(1):
            users, items = self._classify(ratings, residuals, rng)
        self.user_classes_, self.attribute_tree_, self.placement_ = users.labels, users.tree, users.placement
        self.item_classes_ = items.labels
        return users, items, self._fill_cells(residuals, (users.n_classes, items.n_classes))

    def _classify(self, ratings: Ratings, residuals: Csr, rng: np.random.Generator) -> tuple[Classes, Classes]:
        if self.classes == "attributes":
            return (
                by_attributes(ratings.user_attributes, ratings.users, self.n_clusters, rng),
                by_attributes(ratings.item_attributes, ratings.items, self.n_item_clusters, rng),
            )
        degrees, counts = self.ratings_.degrees, self.catalog_.counts
        weights = 1 / (degrees + _DEGREE_PRIOR), 1 / (counts + _DEGREE_PRIOR) / self.unit_**2
        users, items = sketch(residuals, *weights, _SKETCH_RANK, _SKETCH_STEPS, rng)
        item_frame = None if counts.all() else ratings.item_attributes  # only unrated items need placing
        return (
            by_taste(users, degrees > 0, ratings.user_attributes, ratings.users, self.n_clusters, rng),
            by_taste(items, counts > 0, item_frame, ratings.items, self.n_item_clusters or self.n_clusters, rng),
        )

    def _fill_cells(self, residuals: Csr, shape: tuple[int, int]) -> Csr:
        """The class matrix. A cell without ratings has weight 0, and takes no part in training."""
        require_memory(64 * shape[0] * shape[1], f"A class matrix of shape {shape}", "Set n_item_clusters lower.")
        classes, n_users, n_items = (self.user_classes_, self.item_classes_), len(self.user_ids_), len(self.item_ids_)
        if self.cells == "weighted":
            activity, popularity = self.ratings_.degrees / n_items, self.catalog_.counts / n_users
            sums, weights = cell_sums(self.ratings_, classes, shape, (activity, popularity))
            means = sums / np.where(weights > 0, weights, 1)
        else:
            sums, weights = cell_sums(residuals, classes, shape, (np.ones(n_users), np.ones(n_items)))
            means = sums / (weights + _CELL_SHRINKAGE)
        self.class_matrix_, self.class_weights_ = means.astype(np.float32), weights.astype(np.float32)
        return as_rows(self.class_matrix_).keep(weights.ravel() > 0)

    def _factorise_classes(self, cells: Csr, rng: np.random.Generator) -> Sides:
        counts, descent = cells.column_degrees, self._descent
        sides = descent.start(rng, cells.degrees), descent.start(rng, counts)
        if self.regularization is None:  # a cell is a mean already, with little noise to guard against
            for side in sides:
                side.regularization[:] = _CLASS_REGULARIZATION
        scaling = sgd.Scaling(0.0, self.unit_) if self.cells == "residual" else None
        descent.run(cells, counts, sides, sgd.Schedule(descent.rates(self.n_epochs, _CLASS_RATE)), scaling)
        return sides

    def _inherit(self, classes: sgd.Side, labels: Array, counts: Array) -> sgd.Side:
        side = sgd.Side(classes.factors[labels], classes.biases[labels], self._descent.penalties(counts))
        if self.classes == "taste" and self.cells == "residual":
            # A class that a few ratings chose mostly fits their noise. One that attributes chose does not.
            trust = np.where(counts > 0, counts / (counts + _MEMBERSHIP_PRIOR), 1).astype(np.float32)
            side.factors[:] *= trust[:, None]
            side.biases[:] *= trust
        return side

    def _check_state(self) -> None:
        super()._check_state()
        if attributes.encode_one(self.attribute_tree_, None).shape[1] + 1 != len(self.placement_):
            raise ValueError("the attribute tree does not match the placement matrix")

    def _check_attributes(self, given: Mapping[str, Any]) -> None:
        attributes.check_names(self.attribute_tree_, given)

    def _score_pairs(self, users: Array, items: Array) -> Array:
        return self._predict_by_factors(users, items)

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        features = self.item_space_.features_of(items)
        return self._descent.user_system(features, values - self.mean_ - self.item_biases_[items])

    def _score_history(self, history: Csr, given: Mapping[str, Any] | None) -> Scores:
        """Attributes choose a class, whose vector a history then moves. As published, the class alone decides."""
        if not given:
            return super()._score_history(history, None)
        label = place(attributes.encode_one(self.attribute_tree_, given), self.placement_)
        factors, biases = self.user_class_factors_[label], self.user_class_biases_[label]
        if not len(history.indices) or (self.classes == "attributes" and not self.n_refinements):
            return self._score_vectors(factors, biases)
        return self._fold_in(history, np.append(factors, biases))

    def _explain(self, user: int, item: int) -> list[Terms]:
        user_class, item_class = int(self.user_classes_[user]), int(self.item_classes_[item])
        shared = self.user_class_factors_[user_class] @ self.item_class_factors_[item_class]
        return [
            Terms("global mean", self.mean_),
            Terms("user bias", self.user_biases_[user]),
            Terms("item bias", self.item_biases_[item]),
            Terms("class pair", shared, [(user_class, item_class)]),
            Terms("own taste", self.user_factors_[user] @ self.item_factors_[item] - shared),
        ]
