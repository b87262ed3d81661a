import numpy as np
import pytest

import fastrec as fr
from fastrec_kernels.factor import als, sgd
from fastrec_kernels.factor.classes import cell_sums, sketch
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.simd import pad_rows
from fastrec_kernels.sparse.csr import Csr
from tests.reference import dense


def rows_of(matrix):
    return fr.Ratings(dense.as_table(matrix)).matrix


def random_side(rng, size, k):
    factors, biases = (rng.normal(0, 0.1, shape).astype(np.float32) for shape in ((size, k), size))
    return sgd.Side(factors, biases, np.full(size, 0.03))


@pytest.mark.parametrize(("n", "k"), [(1, 1), (37, 16), (37, 45), (200_000, 3)])
def test_sgd_updates_every_entry_once_an_epoch(n, k):
    """No two entries share a row or column, so their order cannot matter. The largest case has many tiles."""
    rng = np.random.default_rng(0)
    matrix = Csr(np.arange(n + 1), rng.permutation(n).astype(np.int32), rng.normal(3, 1, n).astype(np.float32), n)
    users, items, rates = random_side(rng, n, k), random_side(rng, n, k), np.float32([0.1, 0.05, 0.02])
    picked = rng.integers(n, size=200)
    expected = [
        (users.factors[u].astype(float), items.factors[i].astype(float), np.array([users.biases[u], items.biases[i]]))
        for u, i in zip(picked, matrix.indices[picked], strict=True)
    ]
    assert sgd.train(
        matrix, sgd.Scaling(3.0, 2.0, 0.5), np.ones(n, int), users, items, sgd.Schedule(rates, (0.5, 0.25))
    )
    for user, (p, q, biases) in zip(picked, expected, strict=True):
        for rate in rates:
            dense.sgd_step(
                p, q, biases, np.clip((matrix.values[user] - 3) / 2, -0.5, 0.5), rate, rate / np.array([2, 4]), 0.03
            )
        item = matrix.indices[user]
        found = [*users.factors[user], *items.factors[item], users.biases[user], items.biases[item]]
        np.testing.assert_allclose(found, [*p, *q, *biases], atol=1e-5)


def test_sgd_on_shared_rows_matches_plain_descent():
    """Up to eight entries are visited in their own order."""
    rng, matrix = np.random.default_rng(1), np.array([[5, 3, np.nan], [4, np.nan, 1], [1, 2, 5]])
    users, items = random_side(rng, 3, 4), random_side(rng, 3, 4)
    p, q, user_biases, item_biases = (
        x.astype(float) for x in (users.factors, items.factors, users.biases, items.biases)
    )
    for _ in range(20):
        for u, i in zip(*np.nonzero(~np.isnan(matrix)), strict=True):
            biases = np.array([user_biases[u], item_biases[i]])
            dense.sgd_step(p[u], q[i], biases, matrix[u, i], 0.05, 0.05, 0.03)
            user_biases[u], item_biases[i] = biases
    schedule = sgd.Schedule(np.full(20, 0.05, np.float32), (1.0, 1.0))
    sgd.train(rows_of(matrix), sgd.Scaling(), np.ones(3, int), users, items, schedule)
    np.testing.assert_allclose(users.factors @ items.factors.T, p @ q.T, atol=1e-4)


@pytest.mark.parametrize(
    "model", [fr.LFM(n_epochs=3), fr.LFM(n_epochs=2, feedback="implicit"), fr.KLFM(), fr.ALS(n_epochs=2)], ids=repr
)
def test_many_tiles_give_the_same_bits_on_any_threads(model):
    ratings = fr.datasets.synthetic((3000, 900, 450_000))
    one, *others = (model.clone(n_threads=n).fit(ratings).item_factors_ for n in (1, 2, 7))
    assert all(np.array_equal(one, other) for other in others)


def test_negatives_never_fall_on_a_users_own_items():
    everything = {"user": np.repeat(np.arange(20), 10), "item": np.tile(np.arange(10), 20)}
    scores = fr.LFM(n_epochs=200, regularization=0.001).fit(everything).recommend(exclude_seen=False)["score"]
    assert scores.min() > 0.95


@pytest.mark.parametrize("k", [3, 20])
def test_conjugate_gradient_reaches_the_exact_solution(k):
    confidences = dense.random_ratings(0, 30, 25, 0.4) + 1
    fixed, out = np.random.default_rng(0).normal(0, 0.3, (25, k)), pad_rows(np.zeros((30, k)))
    als.half_step(rows_of(confidences), turned := pad_rows(fixed), k, 0.7, 40, out)
    np.testing.assert_allclose(out @ turned.T, dense.als_rows(confidences, fixed, 0.7) @ fixed.T, atol=1e-4)


def test_cell_sums():
    matrix, rng = dense.random_ratings(0, 30, 25, 0.4), np.random.default_rng(0)
    classes = rng.integers(4, size=30, dtype=np.int32), rng.integers(3, size=25, dtype=np.int32)
    weights = rng.random(30), rng.random(25)
    sums, totals = cell_sums(rows_of(matrix), classes, (4, 3), weights)
    for a, b in np.ndindex(4, 3):
        cell = np.outer(weights[0] * (classes[0] == a), weights[1] * (classes[1] == b)) * ~np.isnan(matrix)
        assert (sums[a, b], totals[a, b]) == pytest.approx((np.nansum(cell * matrix), cell.sum()))


def test_the_sketch_finds_the_leading_singular_vectors():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(60, 2)) * [3, 2] @ rng.normal(size=(2, 40)) + rng.normal(size=(60, 40))
    with threads.limit(1):
        users, items = sketch(rows_of(matrix), np.ones(60), np.ones(40), 2, 6, rng)
    left, _, right = np.linalg.svd(matrix)
    for found, exact in ((users, left[:, :2]), (items, right[:2].T)):
        np.testing.assert_allclose(np.abs((found / np.linalg.norm(found, axis=0) * exact).sum(axis=0)), 1, atol=1e-3)
