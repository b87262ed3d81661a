import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastrec_kernels.ranking import candidates, mixing
from fastrec_kernels.ranking.scores import no_filters
from fastrec_kernels.similarity.scatter import plus_row
from fastrec_kernels.sparse.csr import Csr, as_rows, places_of
from fastrec_kernels.sparse.events import near_events

seeds = st.integers(0, 10**6)


def sparse(rng, n_rows, n_columns, density=0.3):
    dense = (rng.random((n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)).astype(np.float32)
    return dense, as_rows(dense).keep(dense.ravel() != 0)


def at(scores, columns):
    return np.take_along_axis(np.pad(scores, ((0, 0), (0, 1))), columns, axis=1)


@given(seeds)
def test_scores_at_candidates(seed):
    rng = np.random.default_rng(seed)
    (_, queries), (edges, graph), (vectors, words) = sparse(rng, 5, 20), sparse(rng, 20, 20), sparse(rng, 20, 9)
    columns = rng.integers(-1, 20, (5, 32), np.int32)
    weights = rng.normal(size=(len(queries.indices), 3)).astype(np.float32)
    by_graph = candidates.graph_at(queries, weights, [1, 0.5, 2], graph, columns)
    by_words = candidates.words_at(queries, weights, words, columns)
    users, table = (rng.normal(size=shape).astype(np.float32) for shape in ((5, 3, 32), (20, 32)))
    by_dots = candidates.dots_at(users, table, columns)
    for channel, power in enumerate([1, 0.5, 2]):
        rows = queries.with_values(weights[:, channel]).to_dense()
        np.testing.assert_allclose(by_graph[:, channel], at(rows @ edges**power, columns), atol=1e-5)
        np.testing.assert_allclose(by_words[:, channel], at(rows @ vectors @ vectors.T, columns), atol=1e-5)
        np.testing.assert_allclose(by_dots[:, channel], at(users[:, channel] @ table.T, columns), atol=1e-5)


@given(seeds, st.sampled_from([0.02, 0.5]))
def test_the_best_of_a_product(seed, density):
    rng = np.random.default_rng(seed)
    (left, queries), (right, graph) = sparse(rng, 7, 30, density), sparse(rng, 30, 150, density)
    found = candidates.best_of_product(queries, graph, no_filters(7, 150), 5)
    np.testing.assert_allclose(found.scores, -np.sort(-left @ right)[:, :5], rtol=1e-5)
    np.testing.assert_allclose(found.scores, at(left @ right, found.columns), rtol=1e-5)


@given(seeds)
def test_united_lists(seed):
    known, *lists = np.random.default_rng(seed).integers(-1, 30, (3, 4, 12), np.int32)
    for row, found in enumerate(candidates.united(lists, 30, known).tolist()):
        expected = [c for c in dict.fromkeys([*lists[0][row], *lists[1][row]]) if c >= 0 and c not in known[row]]
        assert found == expected + [-1] * (len(found) - len(expected)) and len(found) % 16 == 0


@given(seeds)
def test_a_row_added_to_each(seed):
    rng = np.random.default_rng(seed)
    (dense, block), (row, entries), weights = sparse(rng, 6, 15), sparse(rng, 1, 15), rng.random(6, np.float32)
    expected, added = dense + weights[:, None] * row, (weights, entries.indices, entries.values)
    np.testing.assert_allclose(plus_row(block, *added).to_dense(), expected, atol=1e-6)
    np.testing.assert_allclose(plus_row(dense, *added), expected, atol=1e-6)


@given(st.lists(st.lists(st.integers(0, 5), max_size=9), min_size=1, max_size=5), st.sampled_from([1, -1]))
def test_near_events(sequences, sign):
    expected, found = np.zeros((2, 6, 6))
    for sequence in sequences:
        for first, one in enumerate(sequence):
            for second, other in enumerate(sequence):
                if one != other and 1 <= (gap := sign * (second - first)) <= 3:
                    expected[one, other] += 1 / gap
    items = np.array([item for sequence in sequences for item in sequence], np.int32)
    log = Csr(np.cumsum([0, *map(len, sequences)]), items, np.empty(0, np.float32), 6)
    near = near_events(log, log.row_of_entries, places_of(items, 6), sign * np.arange(1, 4))
    np.add.at(found, (near.row_of_entries, near.indices), near.values)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("n_typical", [0, 16])
def test_curves(n_typical):
    values = np.random.default_rng(0).normal(size=(3, 2, 32)).astype(np.float32)
    values[0, 0, 20], counts, curves = 1e9, np.array([16, 9, 4]), np.zeros((3, 6, 32), np.float32)
    mixing.write_curves(values, n_typical, counts, curves, 1)
    means = np.abs(values[..., :16]).sum(axis=2, keepdims=True) / counts[:, None, None] if n_typical else 1
    z = (3 * values / means).clip(-1000, 1000)
    np.testing.assert_allclose(curves[:, 2::2], np.sign(z) * 4 * ((1 + np.abs(z)) ** 0.25 - 1), atol=1e-5)
    np.testing.assert_allclose(curves[:, 3::2], 2 * z / (4 + np.abs(z)), atol=1e-5)
    assert not curves[:, :2].any()


@given(seeds)
def test_the_score_and_its_derivatives(seed):
    rng = np.random.default_rng(seed)
    design = mixing.Design(*(rng.normal(size=shape).astype(np.float32) for shape in ((3, 4, 32), 3, (3, 32))))
    contexts = np.stack(np.broadcast_arrays(1, design.row_contexts[:, None], design.contexts), axis=1)
    terms = np.einsum("rcp,rkp->rckp", design.curves, contexts).reshape(3, 12, 32)
    weights, choices = rng.normal(size=(2, 12)), np.array([1, 0, 1])
    chances, masses = rng.random((3, 32), np.float32) / 32, rng.random(3, np.float32)
    means = np.einsum("rwp,rp->rw", terms, chances)
    second = np.einsum("r,rp,rwp,rvp->wv", masses, chances, terms, terms) - (means.T * masses) @ means
    expected = np.einsum("rw,rwp->rp", weights[choices], terms)
    np.testing.assert_allclose(mixing.weigh(design, weights, choices), expected, atol=1e-4)
    np.testing.assert_allclose(mixing.sum_terms(design, chances).reshape(3, 12), means, atol=1e-5)
    np.testing.assert_allclose(mixing.curvature(design, chances, masses), second, atol=1e-4)
