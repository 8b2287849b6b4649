"""Where a stereo cloud ends, and where it was seen from."""

import numpy as np
import pytest

from tests.scenes import save_pair, wall
from theodolite import Rig, Stereo, TheodoliteError
from theodolite.io.maps.scalar import read_map

RIG = Rig(focal_length=200, baseline=0.1)


def near_and_far():
    """The upper half is 10 m away, at 2 px, and the lower half is 2 m away, at 10 px."""
    return [np.vstack(halves) for halves in zip(wall(2), wall(10), strict=True)]


def test_a_cloud_ends_at_five_pixels_and_its_maps_do_not():
    result = Stereo(calibration=RIG, method="matcher").predict(*near_and_far())
    assert result.points.positions[:, 2].max() <= 4
    assert np.median(result.points.positions[:, 2]) == pytest.approx(2, rel=0.02)
    assert result.points.viewpoint.tolist() == [0, 0, 0]
    assert np.median(result.depth[:90]) == pytest.approx(10, rel=0.05)
    assert "beyond 4 m" in result.summary()


@pytest.mark.parametrize(("limit", "farthest"), [(3, 2), (20, 10), (np.inf, 10)])
def test_a_given_limit_holds_for_clouds_and_maps(limit, farthest):
    result = Stereo(calibration=RIG, method="matcher", max_depth=limit).predict(*near_and_far())
    for depths in result.points.positions[:, 2], result.depth:
        assert np.nanpercentile(depths, 75) == pytest.approx(farthest, rel=0.05)


def test_the_command_takes_a_limit(tmp_path, cli):
    (tmp_path / "calib.txt").write_text("cam0=[200 0 96; 0 200 96; 0 0 1]\ndoffs=0\nbaseline=100")
    flags = "--calibration", tmp_path / "calib.txt", "--method", "matcher", "--max-depth", 3
    cli("stereo", *save_pair(tmp_path, near_and_far()), *flags, "-o", tmp_path / "d.pfm")
    assert np.isnan(read_map(tmp_path / "d.pfm")).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("rig", "limit"), [(RIG, 0), (RIG, np.nan), (None, 5)])
def test_a_limit_that_means_nothing_is_refused(rig, limit):
    with pytest.raises(TheodoliteError, match="maximum depth"):
        Stereo(calibration=rig, method="matcher", max_depth=limit)


def test_a_street_with_sky_ends_at_77_metres(reference):
    folder = reference / "data/calibration/street"
    stereo = Stereo(calibration=folder / "calib.txt", method="matcher")
    depths = stereo.predict(folder / "left.png", folder / "right.png").points.positions[:, 2]
    assert len(depths) > 200_000
    assert (depths.max(), np.median(depths)) == pytest.approx((77.2, 15), abs=3)
