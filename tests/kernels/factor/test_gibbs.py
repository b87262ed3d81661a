import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastrec.models.factor.sampler import MeanProduct
from fastrec_kernels.factor import gibbs
from fastrec_kernels.runtime.simd import aligned_zeros, pad_rows, padded
from fastrec_kernels.sparse.csr import as_rows


def table(rng, n_rows, size):
    result = aligned_zeros(n_rows, padded(size + 1))
    result[:, :size] = rng.normal(size=(n_rows, size))
    return result


def ratings(rng, n_rows, n_columns):
    dense = rng.normal(size=(n_rows, n_columns)).astype(np.float32)
    return as_rows(dense).keep((rng.random(dense.shape) < rng.random((n_rows, 1)) * 1.2 - 0.2).ravel())


def posterior(items, values, others, mean, precisions, precision):
    size = len(precisions)
    features = np.c_[others[items, : size - 1], np.ones(len(items))]
    covariance = np.linalg.inv((features.T * precision) @ features + np.diag(precisions))
    return covariance @ (
        (features.T * precision) @ (values - others[items, size - 1]) + precisions * mean[:size]
    ), covariance


@given(st.integers(0, 10**6), st.sampled_from([2, 9, 15, 16, 17, 33]))
def test_conditional_means(seed, size):
    rng = np.random.default_rng(seed)
    matrix, others, prior = (
        ratings(rng, 19, 230),
        table(rng, 230, size),
        gibbs.Prior(table(rng, 19, size), rng.random(size) + 1),
    )
    means, draws = np.zeros((2, *prior.means.shape), np.float32)
    own, scales = rng.random(19) + 1, rng.random(230, np.float32) + 0.5
    gibbs.draw_rows(matrix, gibbs.Table(others, scales), prior, own, None, (means, draws))
    weights = [own[row] * scales[matrix.row(row)[0]] ** 2 for row in range(19)]
    expected = [
        posterior(*matrix.row(row), others, prior.means[row], prior.precisions, weights[row])[0] for row in range(19)
    ]
    np.testing.assert_allclose(means[:, :size], expected, atol=2e-3)
    assert (means == draws).all() and not means[:, size:].any()


def test_draws_have_the_conditional_covariance():
    rng, n = np.random.default_rng(0), 20_000
    matrix, others, precisions = as_rows(np.ones((n, 3), np.float32)), table(rng, 3, 4), np.array([1.0, 2, 3, 4])
    means, draws = np.zeros((2, n, 16), np.float32)
    gibbs.draw_rows(
        matrix,
        gibbs.Table(others, np.full(3, 0.5, np.float32)),
        gibbs.Prior(means.copy(), precisions),
        np.full(n, 16.0),
        1,
        (means, draws),
    )
    mean, covariance = posterior(*matrix.row(0), others, np.zeros(4), precisions, 4.0)
    np.testing.assert_allclose(draws[:, :4].mean(axis=0), mean, atol=0.02)
    np.testing.assert_allclose(np.cov(draws[:, :4].T), covariance, atol=0.02)


@given(st.integers(0, 10**6))
def test_slopes_are_drawn_one_by_one(seed):
    rng = np.random.default_rng(seed)
    features, precisions = ratings(rng, 5, 12), rng.random((2, 32), np.float32) + 1
    noise, slopes, errors = (pad_rows(rng.normal(size=(n, 32))) for n in (5, 5, 12))
    dense, expected = features.to_dense().astype(float), slopes.astype(float)
    targets = errors + dense.T @ expected
    for feature, row in enumerate(dense):
        expected[feature], precision = 0, precisions[0] * (row @ row) + precisions[1]
        expected[feature] = (
            precisions[0] * (row @ (targets - dense.T @ expected)) / precision + noise[feature] / precision**0.5
        )
    gibbs.draw_slopes(features, features.row_squares().astype(np.float32), precisions, noise, slopes, errors)
    np.testing.assert_allclose(slopes, expected, atol=1e-3)
    np.testing.assert_allclose(errors, targets - dense.T @ expected, atol=1e-3)


def test_errors_and_levels():
    rng = np.random.default_rng(0)
    matrix, users, items = ratings(rng, 9, 20), table(rng, 9, 4), table(rng, 20, 4)
    own, other, errors = users[matrix.row_of_entries], items[matrix.indices], np.empty_like(matrix.values)
    expected = matrix.values - (own * other)[:, :3].sum(axis=1) - own[:, 3] - other[:, 3]
    rows, columns, (of_users, of_items) = (
        matrix.row_of_entries,
        matrix.indices,
        (rng.random(n, np.float32) for n in (9, 20)),
    )
    squares = gibbs.find_errors(matrix, gibbs.Table(users, of_users**0.5), gibbs.Table(items, of_items**0.5), 3, errors)
    np.testing.assert_allclose(squares[0], np.bincount(rows, expected**2 * of_items[columns], 9), atol=1e-3)
    np.testing.assert_allclose(squares[1], np.bincount(columns, expected**2 * of_users[rows], 20), atol=1e-3)
    (draws, means), values, sizes = np.ones((2, 9), np.float32), matrix.values.copy(), matrix.degrees
    gibbs.draw_levels(matrix._replace(values=values), (of_users, of_items, 3.0), 0, (draws, means), errors)
    weights = of_users[rows] * of_items[columns]
    np.testing.assert_allclose(
        means, np.bincount(rows, weights * (expected + 1), 9) / (np.bincount(rows, weights, 9) + 3), atol=1e-5
    )
    for after, before in ((errors, expected), (values, matrix.values)):
        np.testing.assert_allclose(after, before - np.repeat(draws - 1, sizes), atol=1e-5)


def test_a_mean_of_low_rank_is_kept_exactly():
    rng, product = np.random.default_rng(0), MeanProduct(6, 30)
    basis = rng.normal(size=(20, 5))
    pairs = [(rng.normal(size=(33, 2)), basis @ rng.normal(size=(5, 2))) for _ in range(11)]
    for left, right in pairs:
        product.add(left.astype(np.float32), right.astype(np.float32))
    left, right = product.factors()
    np.testing.assert_allclose(left @ right.T, np.mean([a @ b.T for a, b in pairs], axis=0), atol=1e-4)
