import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastrec_kernels.ranking.linear import Paths, through_matrix
from fastrec_kernels.ranking.scores import Factors, Filters, Panels, Signed, Votes, no_penalty, only_positive
from fastrec_kernels.ranking.selection import close_gaps, ranks
from fastrec_kernels.ranking.topn import top_n
from fastrec_kernels.sparse.csr import as_rows
from fastrec_kernels.sparse.products import pack_panels
from tests.reference import dense


def listed(ranking):
    return [row[row >= 0].tolist() for row in ranking.columns]


def random_filters(rng, shape):
    seen, barred = rng.random(shape) < rng.random(), rng.random(shape[1]) < 0.1
    penalty, rows = no_penalty(shape[1]), as_rows(seen.astype(np.float32))
    penalty[: shape[1]][barred] = -np.inf
    return Filters(rows.keep(rows.values > 0), np.arange(shape[0], dtype=np.int32), penalty), seen | barred


@pytest.mark.parametrize("n_columns", [1, 17, 64, 700, 9000])
@given(seed=st.integers(0, 999), n=st.sampled_from([1, 3, 10, 100]), k=st.sampled_from([0, 1, 5, 33]))
def test_factors_and_dense_scores_match_a_sort(n_columns, seed, n, k):
    rng, n_rows = np.random.default_rng(seed), 1 + seed % (21 if n_columns < 1000 else 2)
    # Small whole numbers make the products exact, and ties common.
    rows, columns = (rng.integers(-3, 4, (size, k)).astype(np.float32) for size in (n_rows, n_columns))
    row_bias, column_bias = (rng.integers(-2, 3, size).astype(np.float32) for size in (n_rows, n_columns))
    scores = rows @ columns.T + column_bias + row_bias[:, None]
    filters, is_barred = random_filters(rng, scores.shape)
    expected = dense.top_n(np.where(is_barred, -np.inf, scores), n)
    for given_scores in (scores, Factors(rows, row_bias, pack_panels(columns), column_bias)):
        ranking = top_n(given_scores, filters, n)
        assert listed(ranking) == expected
        assert ranking.scores[0, : len(expected[0])].tolist() == scores[0, expected[0]].tolist()


@given(seed=st.integers(0, 999), n=st.sampled_from([1, 7, 40]), n_columns=st.sampled_from([16, 90, 3000]))
def test_sparse_rows_of_any_length_match_a_sort(seed, n, n_columns):
    rng = np.random.default_rng(seed)
    scores = rng.integers(1, 2 + seed, (6, n_columns)) * (rng.random((6, n_columns)) < rng.random((6, 1)))
    (filters, is_barred), scores = random_filters(rng, scores.shape), scores.astype(np.float32)
    ranking = top_n(only_positive(as_rows(scores).keep(scores.ravel() != 0)), filters, n)
    assert listed(ranking) == dense.top_n(np.where(is_barred | (scores == 0), -np.inf, scores), n)


@given(seed=st.integers(0, 999), n=st.integers(1, 40), sparse=st.booleans())
def test_votes_go_on_down_the_reserve(seed, n, sparse):
    rng = np.random.default_rng(seed)
    scores = (rng.integers(-1, 4, (5, 30)) * (rng.random((5, 30)) < 0.3)).astype(np.float32)
    reserve, (filters, is_barred) = rng.permutation(30).astype(np.int32), random_filters(rng, scores.shape)
    block = as_rows(scores).keep(scores.ravel() != 0) if sparse else scores
    merged = np.where(scores > 0, scores, -reserve.argsort())
    assert listed(top_n(Votes(block, reserve, np.zeros(30, np.float32)), filters, n)) == dense.top_n(
        np.where(is_barred, -np.inf, merged), n
    )


def test_rising_scores_and_nan():
    scores = np.arange(10_000, dtype=np.float32)[None] - 5000
    scores[0, -2] = np.nan
    filters = Filters(as_rows(np.empty((1, 0), np.float32)), np.zeros(1, np.int32), no_penalty(10_000))
    assert listed(top_n(scores, filters, 3)) == [[9999, 9997, 9996]]


@given(seed=st.integers(0, 999), n=st.sampled_from([1, 4, 70]), n_columns=st.sampled_from([64, 65, 200]))
def test_panels_and_signed_scores_match_a_sort(seed, n, n_columns):
    rng = np.random.default_rng(seed)
    rows = (rng.integers(1, 3, (60, 6)) * (rng.random((60, 6)) < 0.3)).astype(np.float32)
    rows[0], weights = 0, rng.integers(-2, 3, (6, n_columns)).astype(np.float32)
    popularity, (filters, is_barred) = rng.permutation(n_columns) + np.float32(1), random_filters(rng, (60, n_columns))
    exact, sparse = rows @ weights, as_rows(rows).keep(rows.ravel() != 0)
    expected = dense.top_n(np.where(is_barred, -np.inf, np.where(exact, exact, popularity / 1000)), n)
    panels = through_matrix(sparse, weights)
    assert isinstance(panels, Panels)
    for scores in (panels, exact, as_rows(exact).keep(exact.ravel() != 0)):
        ranking = top_n(Signed(scores, popularity.astype(np.float32)), filters, n)
        assert listed(ranking) == expected
        assert (
            ranking.scores[0].tolist() == [0] * n
            and ranking.scores[1, : len(expected[1])].tolist() == exact[1, expected[1]].tolist()
        )


@given(seed=st.integers(0, 999), length=st.integers(1, 5))
def test_paths_from_either_end(seed, length):
    rng = np.random.default_rng(seed)
    graph = (rng.random((90, 90)) * (rng.random((90, 90)) < 0.05)).astype(np.float32)
    graph[75:, 75:] = 0
    seeds = np.zeros((20, 90), np.float32)
    seeds[np.arange(20), rng.integers(75 * (seed % 2), 90, 20)] = rng.random(20)
    matrix, starts = (as_rows(each).keep(each.ravel() != 0) for each in (graph, seeds))
    paths = Paths(matrix, matrix.transposed(), rng.random(length).tolist(), 70)
    expected = sum(c * np.linalg.matrix_power(graph, step + 1) @ seeds.T for step, c in enumerate(paths.coefficients))[
        :70
    ].T
    panels = paths.backwards(starts)
    for found in (paths.forwards(starts), np.hstack([seeds @ panels.panel(first) for first in (0, 64)])[:, :70]):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@given(st.lists(st.lists(st.integers(0, 9), max_size=4), min_size=1))
def test_lists_end_to_end(lists):
    columns, lengths = np.int32([each + [-1] * (4 - len(each)) for each in lists]).ravel(), np.full(len(lists), 4)
    size = close_gaps(columns, scores := columns / np.float32(2), lengths)
    assert columns[:size].tolist() == (2 * scores[:size]).tolist() == [column for each in lists for column in each]
    assert ranks(lengths).tolist() == [rank + 1 for each in lists for rank in range(len(each))]
