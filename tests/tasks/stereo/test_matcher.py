"""The kernels against the method written plainly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.scenes import bad, box_on_wall, texture, wall
from theodolite.tasks.stereo.matcher import holes, sgm
from theodolite.tasks.stereo.matcher.matching import census_image, match

NAN = np.nan


def census(grey):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(grey, 3, "edge"), (7, 7))
    return windows < grey[..., None, None]


def plain_sgm(own, other, shifts):
    """Wide integers and no tricks. Returns the chosen shift, and where it is the only best."""
    height, width = own.shape
    columns = np.arange(width)[:, None] + shifts
    costs = (census(own)[:, :, None] != census(other)[:, columns.clip(0, width - 1)]).sum((3, 4))
    costs[:, (columns < 0) | (columns >= width)] = sgm.UNSEEN_COST

    def downwards(costs, grey):
        path = costs.copy()
        for y in range(1, len(path)):
            before, least = path[y - 1], path[y - 1].min(axis=1, keepdims=True)
            padded = np.pad(before, ((0, 0), (1, 1)), constant_values=10**6)
            slant = np.minimum(padded[:, :-2], padded[:, 2:]) + sgm.SLANT_PENALTY
            jump = least + sgm.JUMP_PENALTY[np.abs(grey[y] - grey[y - 1].astype(int))][:, None]
            path[y] += np.minimum(np.minimum(before, slant), jump) - least
        return path

    def both_ways(costs, grey):
        return downwards(costs, grey) + downwards(costs[::-1], grey[::-1])[::-1]

    sums = both_ways(costs, own) + both_ways(costs.swapaxes(0, 1), own.T).swapaxes(0, 1)
    best = sums.argmin(axis=2)
    y, x = np.indices((height, width))
    before, at, after = (sums[y, x, (best + k).clip(0, len(shifts) - 1)] for k in (-1, 0, 1))
    fraction = (before - after) / np.maximum(2 * (np.maximum(before, after) - at), 1)
    inside = (best > 0) & (best < len(shifts) - 1)
    return shifts[best] + fraction * inside, np.maximum(before, after) < 255


@pytest.mark.parametrize(("low", "high"), [(0, 12), (-20, 11), (-5, 27), (3, 75), (-100, -60)])
def test_the_vector_kernel_is_semi_global_matching(low, high):
    left, right = (census_image(view) for view in box_on_wall(3, 9, height=24, width=70)[:2])

    of_left, of_right = sgm.match_views(left, right, low, high)

    expected, unsaturated = plain_sgm(left.grey, right.grey, np.arange(-high, -low + 1))
    assert unsaturated.mean() > 0.9
    assert_allclose(of_left[unsaturated], -expected[unsaturated], atol=1e-5)
    expected, unsaturated = plain_sgm(right.grey, left.grey, np.arange(low, high + 1))
    assert_allclose(of_right[unsaturated], expected[unsaturated], atol=1e-5)


def test_the_number_of_threads_and_a_used_workspace_change_nothing(monkeypatch):
    views, workspace = [census_image(view) for view in box_on_wall(height=200)[:2]], sgm.Workspace()
    monkeypatch.setattr("theodolite.core.threads.core_count", lambda: 1)
    alone = sgm.match_views(*views, 0, 30)
    monkeypatch.setattr("theodolite.core.threads.core_count", lambda: 5)
    sgm.match_views(*views[::-1], -40, 50, workspace)
    assert_array_equal(sgm.match_views(*views, 0, 30, workspace), alone)


def test_a_wide_range_shortens_the_bands_to_stay_within_the_budget(monkeypatch):
    monkeypatch.setattr(sgm, "BAND_BYTES", 1 << 20)
    workspace = sgm.Workspace()
    found = sgm.match_views(*map(census_image, wall(7)), -190, 190, workspace)[0]
    assert max(memory.size for memory in workspace._spare) <= 1 << 20
    assert bad(found[:, 10:], 7, 0.5) < 1


def test_half_a_pixel_is_resolved():
    fine = texture(64, 420).astype(float)
    left, right = (np.uint8((fine[:, s:][:, :400:2] + fine[:, s:][:, 1:400:2]) / 2) for s in (0, 9))
    found = match(census_image(left), census_image(right), 0, 12).checked
    assert np.nanmedian(np.abs(found - 4.5)) < 0.15


def test_an_occlusion_is_a_hole_that_takes_the_background():
    left, right, truth = box_on_wall(far=6, near=22)
    matches = match(census_image(left), census_image(right), 0, 30)
    hidden = np.s_[40:88, 95:104]

    assert np.isnan(matches.checked[hidden]).mean() > 0.95
    assert matches.confidence()[hidden].mean() < 0.05
    assert bad(matches.dense()[hidden], 6) < 5
    assert bad(matches.dense(), truth) < 2


def test_holes_take_the_smaller_neighbour_and_empty_rows_their_columns():
    sparse = np.float32([[NAN, 5, NAN, 2, NAN], [NAN] * 5, [3, NAN, NAN, 4, 1]])
    assert_array_equal(
        holes.fill_holes(sparse), [[5, 5, 2, 2, 2], [3, 3, 2, 2, 1], [3, 3, 3, 4, 1]]
    )


def test_nearer_points_hide_farther_ones_in_the_right_view():
    carried = holes.warp_to_right(np.float32([[1, 1, 1, 3, 3, 1]]))
    assert_array_equal(carried, [[3, 3, NAN, NAN, 1, NAN]])
