"""The k-d tree, against a search of every pair."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from theodolite.geometry import kdtree
from theodolite.geometry.kdtree import NeighbourSearch

NORMAL = np.random.default_rng(0).normal(size=(1500, 3))
CLOUDS = {
    "random": NORMAL.astype(np.float32),
    "in 2D": NORMAL[:, :2],
    "survey coordinates": NORMAL / 100 + [5e5, 6e6, 0],
    "a lattice with duplicates": NORMAL.round(),
    "all equal": np.ones((200, 3)),
    "many scales": NORMAL * np.geomspace(1e-9, 1e9, len(NORMAL))[:, None],
    "fewer than asked for": NORMAL[:3],
}


@pytest.mark.parametrize("points", CLOUDS.values(), ids=CLOUDS)
def test_the_nearest_points_are_found_in_order(points, monkeypatch):
    monkeypatch.setattr(kdtree, "QUERIES_PER_TASK", 64)
    search, queries = NeighbourSearch(points), points[::3] + points.std(axis=0) / 7
    for asked, (distances, near) in (
        (points, search.neighbours(9)),
        (queries, search.query(queries, 9)),
    ):
        every = cdist(asked, points)
        assert_allclose(distances, np.sort(every)[:, :9], rtol=1e-6)
        assert_allclose(distances, np.take_along_axis(every, near, axis=1), rtol=1e-6)
        assert np.diff(np.sort(near)).all()


def test_a_neighbour_out_of_range_is_infinitely_far():
    distances, near = NeighbourSearch(np.diag([1.0, 2, 3])).query(np.zeros((1, 3)), 3, within=2.5)
    assert_array_equal(distances, [[1, 2, np.inf]])
    assert_array_equal(near, [[0, 1, 3]])


def test_an_approximate_search_keeps_its_bound():
    ratios = NeighbourSearch(NORMAL).query(3 * NORMAL, eps=1)[0][:, 0]
    ratios /= cdist(3 * NORMAL, NORMAL).min(axis=1)
    assert 1.01 < ratios.max() <= 2


def test_a_query_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match="finite"):
        NeighbourSearch(NORMAL).query(np.array([[0, np.nan, 0]]))
