"""Learning from footage that has no ground truth."""

import numpy as np
import pytest
import torch

from tests.rigs import Cameras
from tests.scenes import bad, box_on_wall, save, save_pair, save_video, wall
from theodolite import Stereo, TheodoliteError
from theodolite.io.footage import evenly_spaced
from theodolite.io.maps.scalar import read_map
from theodolite.io.model_file import ModelFile
from theodolite.tasks.stereo import PRESETS, CrdFusion, CrdFusionConfig, adaptation
from theodolite.tasks.stereo.config import make_recipe
from theodolite.tasks.stereo.loading import WEIGHTS, load_network, open_runner
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.selector.consensus import VIEWPOINTS, predict_from, weighted_median
from theodolite.training import override

SMALL = "--set", "data.crop=[64, 128]", "--set", "batch.size=1", "--steps", 3


@pytest.mark.parametrize("viewpoint", VIEWPOINTS)
def test_every_viewpoint_is_carried_back_to_the_left_view(viewpoint):
    left, right, truth = (array[16:] for array in box_on_wall())
    pair = Pair(left=left, right=right)
    runner = open_runner(load_network("default", {}), "cpu")
    disparity, confidence = predict_from(runner, pair, (0, 30), viewpoint)
    assert bad(disparity, np.where(confidence > 0.5, truth, np.nan)) < 4
    assert np.mean(confidence > 0.5) > 0.7


def test_the_median_follows_the_weights_and_skips_the_unknown():
    maps = np.array([[1, 1], [2, np.nan], [9, 5]])
    assert weighted_median(maps, np.array([[1, 1], [1, 0], [3, 2]])).tolist() == [9, 5]
    assert weighted_median(maps[:, :1], np.ones((3, 1))).tolist() == [2]


def test_adapting_mends_a_network_on_a_real_pair(motorcycle):
    left, right, truth = (
        a[150:342, 250:634] for a in (motorcycle.left, motorcycle.right, motorcycle.truth)
    )
    everywhere = {"edges_only": False}  # As after adapting.
    stereo, other = Stereo(consensus=False, settings=everywhere), Stereo(settings=everywhere)
    before = stereo.predict(left, right).disparity
    stereo.adapt([(left, right)])
    assert bad(stereo.predict(left, right).disparity, truth) < bad(before, truth)
    assert np.array_equal(other.predict(left, right).disparity, before)


def test_consensus_beats_one_pass_and_doubts_its_own_mistakes(motorcycle):
    left, right, truth = (
        a[150:342, 250:634] for a in (motorcycle.left, motorcycle.right, motorcycle.truth)
    )
    plain, fused = (Stereo(consensus=on).predict(left, right) for on in (False, True))
    assert np.isfinite(fused.disparity).all()
    assert bad(fused.disparity, truth) < bad(plain.disparity, truth)
    error = np.abs(fused.disparity - truth)
    assert fused.confidence[error > 2].mean() < 0.6 < 0.8 < fused.confidence[error < 2].mean()


def test_consensus_needs_the_default_network():
    for choice in {"method": "matcher"}, {"weights": CrdFusion(CrdFusionConfig(max_disp=32))}:
        with pytest.raises(TheodoliteError, match="consensus"):
            Stereo(consensus=True, **choice)


def test_the_published_network_adapts_with_its_batch_norm_frozen():
    stereo = Stereo(weights=CrdFusion(CrdFusionConfig(max_disp=32)))
    before = {name: value.clone() for name, value in stereo.network.state_dict().items()}
    stereo.adapt([wall(5, 48, 96)], steps=1)
    changed = {k for k, v in stereo.network.state_dict().items() if not torch.equal(v, before[k])}
    assert changed
    assert not changed & dict(stereo.network.named_buffers()).keys()


def test_the_flag_adapts_to_a_video_with_a_blank_frame(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(adaptation, "STEPS", 2)
    monkeypatch.setattr(adaptation, "MORE_STEPS", 2)
    frame = np.hstack(wall(7))
    video = save_video(tmp_path / "a.avi", [frame, 0 * frame])
    maps = []
    for flags in (), ("--consensus",), ("--adapt",), ("--adapt", "--single-pass"):
        assert cli("stereo", video, "-o", tmp_path / f"{len(maps)}", *flags)[0] == 0
        maps.append(read_map(tmp_path / f"{len(maps)}/000000.pfm"))
        assert bad(maps[-1], 7) < 2
    assert len({values.tobytes() for values in maps}) == 4


def test_the_matcher_cannot_adapt(tmp_path, cli):
    files = save_pair(tmp_path, wall(4))
    status, _, said = cli(
        "stereo", *files, "-o", tmp_path / "a.pfm", "--method", "matcher", "--adapt"
    )
    assert (status, "nothing to adapt" in said) == (2, True)
    with pytest.raises(TheodoliteError, match="one pair or more"):
        Stereo().adapt([])


def test_frames_are_sampled_from_the_whole_footage():
    assert evenly_spaced(range(100), 4) == [12, 37, 62, 87]
    assert [evenly_spaced("abc", most) for most in (0, 8, None)] == [[], [*"abc"], [*"abc"]]


def test_a_plain_folder_tunes_the_shipped_weights_and_keeps_them(tmp_path, cli):
    for number in range(2):
        for side, view in zip(("left", "right"), wall(5 + number), strict=True):
            save(tmp_path / f"data/{side}/{number}.png", view)
    command = "train", "stereo", "--data", tmp_path / "data", "-o", tmp_path / "run", *SMALL
    status, _, said = cli(*command)
    assert (status, "--init default" in said) == (2, True)

    assert cli(*command, "--init", "default")[0] == 0

    tuned = ModelFile.read(tmp_path / "run/model.safetensors").parts["network"].weights
    changes = [(tuned[k] - v).abs().max() for k, v in WEIGHTS.network("default").weights.items()]
    assert 0 < max(changes) < 0.02
    assert bad(Stereo(weights=tmp_path / "run").predict(*wall(9)).disparity, 9) < 2


@pytest.mark.parametrize("preset", ["adapt", "published"])
def test_training_rectifies_and_takes_a_depth_cameras_maps(tmp_path, preset):
    # The wall is at 1.5 m, and the depth camera says 1 m, so that it shows which was used.
    calibration = Cameras().save_opencv(tmp_path / "rig.yaml")
    save_video(tmp_path / "data/a.avi", [np.hstack(Cameras().wall(1.5))] * 2)
    for number in range(2):
        save(tmp_path / f"depth/{number}.png", np.full((240, 320), 1000 + 200 * number, np.uint16))
    data = {
        "root": str(tmp_path / "data"),
        "calibration": [str(calibration)],
        "raw_depth": str(tmp_path / "depth"),
    }
    recipe = make_recipe(override(PRESETS[preset](), {"data": data}))
    recipe.prepare()
    for frame, depth in zip(recipe.training_data(), (1, 1.2), strict=True):
        sample, rig = recipe.transform(frame, None), frame.load().rig
        raw = sample["proposals"][0] if preset == "adapt" else sample["raw"] * 192
        assert np.median(rig.depth(raw)) == pytest.approx(depth, rel=0.02)
