import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastrec as fr
from fastrec_kernels.linkage import exits, spanning
from tests.reference import dense, sets


def check_every_level(edges):
    edges = sorted(edges)
    users, items = zip(*edges, strict=True)
    found, levels = fr.link_communities({"user": users, "item": items}), sets.link_levels(edges)
    assert found.curve["threshold"].tolist() == [float(level) for level in levels]
    for level, (parts, density) in levels.items():
        cut = found.cut(level)
        assert {
            frozenset(e for e, label in zip(edges, cut.labels, strict=True) if label == c) for c in range(len(cut))
        } == parts
        assert cut.density == pytest.approx(float(density), abs=1e-12)
    if levels:
        assert found.threshold == float(max(levels, key=lambda level: (levels[level][1], level)))
    return found


@contextlib.contextmanager
def spanning_whole(share, list_length=255):
    """Span about this share of the keystones whole, whatever they cost, and walk or scan the others."""

    def cycles(side):
        return np.where(np.random.default_rng(0).random(side.keystones.n_rows) < share, 1.0, np.inf)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spanning, "cycles_to_span", cycles)
        patch.setattr(exits, "LIST_LENGTH", list_length)
        yield


@given(
    st.sets(st.tuples(st.integers(0, 8), st.integers(0, 8)), min_size=1),
    st.sampled_from([0, 0.5, 1]),
    st.integers(0, 9),
)
@settings(max_examples=600)
def test_small_graphs_by_trees_walks_and_scans(edges, share, list_length):
    with spanning_whole(share, list_length):
        check_every_level(edges)


@pytest.mark.parametrize("shape", [(0, 70, 12, 0.5), (1, 20, 140, 0.25), (2, 250, 250, 0.002)])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_larger_graphs(shape, share):
    with spanning_whole(share, 20):
        check_every_level(map(tuple, np.argwhere(~np.isnan(dense.random_ratings(*shape))).tolist()))


def test_keystones_wider_than_a_panel_give_the_same_tree_as_scans():
    ratings, found = fr.datasets.synthetic((1500, 60, 20_000)), []
    assert ratings.matrix.column_degrees.max() > 600
    for share, list_length in ((1, 0), (0, 255), (0, 0)):
        with spanning_whole(share, list_length):
            found.append(fr.link_communities(ratings))
    for other in found[1:]:
        np.testing.assert_allclose(other.curve, found[0].curve, atol=1e-12)
        assert np.array_equal(other.labels, found[0].labels)


@pytest.mark.parametrize(
    ("edges", "count", "density"),
    [
        ([(0, 0)], 1, 0),
        ([(user, 0) for user in range(40)], 1, 0),
        (list(np.ndindex(5, 6)), 1, 1),
        ([*np.ndindex(2, 2), *((5 + u, 5 + i) for u, i in np.ndindex(3, 3)), (9, 9)], 3, 13 / 14),
    ],
    ids=["edge", "star", "complete", "disconnected"],
)
def test_special_graphs(edges, count, density):
    found = check_every_level(edges)
    assert (len(found), found.density) == (count, pytest.approx(density))
    assert found.to_frame(min_size=1)["edges"].sum() == len(edges)


def test_tied_exits_do_not_displace_a_stronger_link():
    with spanning_whole(0):
        found = check_every_level([(0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 4), (2, 1), (2, 4)])
    assert len(set(found.cut(0.5).labels[:4])) == 1


def test_changing_the_curve_does_not_change_a_cut(planted):
    found = fr.link_communities(planted[0])
    expected = len(found.cut(0.3))
    curve = found.curve
    curve["threshold"] = 0.0
    assert len(found.cut(0.3)) == expected
