import numpy as np
import pytest
import scipy.sparse

from fastrec.mining.rows import sparse_rows
from fastrec_kernels.factor.dense import negate_and_invert
from fastrec_kernels.factor.svd import right_vectors


@pytest.mark.parametrize("size", [1, 17, 128, 131, 300, 2200])
def test_the_inverse_reads_only_the_upper_triangle(size):
    tall = np.random.default_rng(size).normal(size=(size + 3, size))
    square, steps = tall.T @ tall / size + np.eye(size), []
    found = (np.triu(square) + np.tril(np.full_like(square, 7), -1)).astype(np.float32)
    negate_and_invert(found, steps.append)
    np.testing.assert_allclose(-found, np.linalg.inv(square), atol=1e-5)
    assert sum(steps) == size


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        negate_and_invert(np.array([[1, 2], [2, 1]], np.float32))


@pytest.mark.parametrize("shape", [(200, 90), (5, 40), (60, 3)])
def test_singular_vectors(shape):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(shape[0], 3)) * [9, 5, 3] @ rng.normal(size=(3, shape[1])) + rng.normal(size=shape) / 10
    matrix = sparse_rows(scipy.sparse.csr_matrix(dense))
    squares, vectors = right_vectors(matrix, matrix.transposed(), 16, 4, rng)
    _, values, expected = np.linalg.svd(dense)
    np.testing.assert_allclose(squares[:2], values[:2] ** 2, rtol=0.02)
    np.testing.assert_allclose(np.abs(expected[:2] @ vectors[:, :2]), np.eye(2), atol=0.01)
    assert np.isfinite(vectors).all()
