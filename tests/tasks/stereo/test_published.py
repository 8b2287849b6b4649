"""Published checkpoints and the published recipe."""

import json
import pickle

import numpy as np
import pytest
import torch

from tests.scenes import bad, box_on_wall, save_kitti, save_pair, save_pfm, wall
from tests.training import toy
from theodolite import Stereo, TheodoliteError
from theodolite.tasks.stereo import config as presets
from theodolite.tasks.stereo.crd_fusion import raw_disparity as raw
from theodolite.tasks.stereo.crd_fusion.checkpoint import FILES
from theodolite.tasks.stereo.crd_fusion.config import CrdFusionConfig
from theodolite.tasks.stereo.crd_fusion.loss import supervised_loss
from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
from theodolite.tasks.stereo.crd_fusion.recipe import CrdFusionRecipe, jitter_colour
from theodolite.tasks.stereo.loading import load_network
from theodolite.training import Draw, Progress, override, train
from theodolite.training.optim import Schedule, SpanConverter

SMALL = {"crd_fusion.max_disp": 32, "data.crop": [32, 64], "batch.size": 2, "steps": 2}


def write_checkpoint(folder, **settings):
    network = CrdFusion(CrdFusionConfig(**settings))
    for name, weight in network.named_parameters():
        if "disp_pred" in name:  # Random corrections would add pixels to the raw map.
            weight.detach().zero_()
    folder.mkdir(parents=True, exist_ok=True)
    for stem in FILES:
        torch.save(getattr(network, stem).state_dict(), folder / f"{stem}.pth")
    return network


@pytest.fixture
def kitti(tmp_path):
    return save_kitti(tmp_path / "kitti", [box_on_wall(4 + n, 14, 45, 131) for n in range(5)])


@pytest.mark.parametrize(("baseline", "count"), [(False, 796_226), (True, 737_349)])
def test_the_parameter_counts_are_the_published_ones(baseline, count):
    network = CrdFusion(CrdFusionConfig(baseline=baseline))
    assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize("baseline", [False, True])
@pytest.mark.parametrize(("levels", "every"), [(1, True), (2, True), (2, False), (3, False)])
def test_the_variant_is_told_from_the_keys(tmp_path, baseline, levels, every):
    written = write_checkpoint(
        tmp_path, baseline=baseline, feature_downscale=levels, multi_step_upsample=every
    )
    (tmp_path / "adam.pth").write_text("never read")
    (tmp_path / "notes.txt").write_text("a stray file")

    loaded = load_network(tmp_path, {})

    assert loaded.config == written.config
    torch.testing.assert_close(loaded.state_dict(), written.state_dict())


@pytest.mark.parametrize("given", ["checkpts/weights_15", "checkpts/weights_15/disp_est.pth", "."])
@pytest.mark.parametrize("place", ["model_opt", "checkpts/weights_15"])
def test_the_runs_options_are_read_and_the_users_win(tmp_path, given, place):
    write_checkpoint(tmp_path / "checkpts/weights_15")
    (tmp_path / "checkpts/weights_9").mkdir()
    (tmp_path / "model_opt").mkdir()
    options = {"fusion": False, "max_disp": 96, "imagenet_norm": False, "num_epochs": 15}
    (tmp_path / place / "opt.json").write_text(json.dumps(options))

    network = load_network(tmp_path / given, {"imagenet_norm": True})

    assert network.config == CrdFusionConfig(fusion=False, max_disp=96)


def test_settings_change_a_given_network_unless_they_are_its_layers():
    given = CrdFusion(CrdFusionConfig(max_disp=32))
    stereo = Stereo(weights=given, settings={"post_processing": True})
    assert stereo.network.config == CrdFusionConfig(max_disp=32, post_processing=True)
    assert not given.config.post_processing
    for network, settings, cause in [
        (given, {"baseline": True}, "baseline decides a network's layers"),
        (given, {"colour": "red"}, "colour"),
        (load_network(None, {}), {"blocks": [1, 1, 1, 1]}, "blocks decides"),
    ]:
        with pytest.raises(TheodoliteError, match=cause):
            Stereo(weights=network, settings=settings)


def test_a_checkpoint_that_lacks_a_file_or_a_key_is_refused(tmp_path):
    state = write_checkpoint(tmp_path).disp_est.state_dict()
    del state["conv.4.bias"]
    torch.save(state, tmp_path / "disp_est.pth")
    with pytest.raises(TheodoliteError, match=r"1 missing \(disp_est\.conv\.4\.bias\)"):
        Stereo(weights=tmp_path)
    (tmp_path / "disp_est.pth").write_bytes((tmp_path / "extractor.pth").read_bytes()[:5000])
    with pytest.raises(TheodoliteError, match=r"disp_est\.pth .* truncated"):
        Stereo(weights=tmp_path)
    (tmp_path / "disp_est.pth").unlink()
    with pytest.raises(TheodoliteError, match=r"it has no disp_est\.pth"):
        Stereo(weights=tmp_path)


def test_a_checkpoint_runs_no_code(tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    write_checkpoint(tmp_path)
    (tmp_path / "extractor.pth").write_bytes(pickle.dumps(Toucher(), protocol=2))
    with pytest.raises(TheodoliteError, match="something other than tensors"):
        Stereo(weights=tmp_path)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("settings", [[], ["downscale=2"], ["raw=bm"], ["post_processing=true"]])
def test_fusion_carries_the_raw_map_through_an_untrained_network(tmp_path, cli, settings):
    write_checkpoint(tmp_path / "weights")
    views = save_pair(tmp_path, wall(10, height=61, width=203))
    flags = ["--weights", tmp_path / "weights", "--max-disparity", 32, "--set", "occ_threshold=0.2"]
    flags += [word for setting in settings for word in ("--set", setting)]

    assert cli("stereo", *views, "-o", tmp_path / "map.npy", *flags)[0] == 0

    disparity = np.load(tmp_path / "map.npy")
    assert disparity.shape == (61, 203)
    assert np.median(disparity[16:-16, 64:-16]) == pytest.approx(10, abs=1)


@pytest.mark.parametrize("kind", ["sgbm", "bm"])
def test_raw_maps_match_and_leave_the_published_margin(kind):
    disparity = raw.raw_disparity(*wall(9), CrdFusionConfig(raw=kind, max_disp=32))
    assert (disparity[:, :31] == -1).all()
    assert bad(disparity[4:-4, 40:-4], 9, 0.5) < 2


def test_blank_views_have_a_finite_confidence():
    blank = np.zeros((16, 16, 3), np.uint8)
    assert np.isfinite(raw.raw_confidence(blank, blank, np.ones((16, 16), np.float32))).all()


def test_no_label_gives_a_zero_loss_and_a_finite_gradient():
    network, image = CrdFusion(CrdFusionConfig(max_disp=16)), torch.rand(2, 3, 16, 32)
    loss = supervised_loss(
        network(image, image, image[:, :1], image[:, :1]), torch.full((2, 1, 16, 32), torch.nan)
    )
    loss.backward()
    assert loss == 0
    assert all(p.grad is None or not p.grad.any() for p in network.parameters())


@pytest.mark.parametrize(
    ("preset", "rates"),
    [
        (presets.published, {0: 1e-3, 9: 1e-3, 10: 1e-4, 14: 1e-4}),
        (presets.published_kitti, {0: 1e-4, 199: 1e-4, 200: 5e-5, 999: 6.25e-6}),
    ],
)
def test_the_published_rates_by_epoch(preset, rates):
    config = preset()
    schedule = Schedule(config.schedule, SpanConverter(160, config.batch.size), 20 * config.epochs)
    found = {epoch: config.optimizer.lr * schedule.factor(20 * epoch) for epoch in rates}
    assert found == pytest.approx(rates)


def test_a_small_frame_is_padded_at_the_top_and_left(kitti):
    changes = {"data.root": str(kitti), "data.crop": [64, 96]}
    recipe = CrdFusionRecipe(override(presets.published(), SMALL, changes))
    recipe.prepare()

    sample = recipe.transform(recipe.training_data()[0], Draw())

    assert sample["left"].shape == (3, 64, 96)
    assert (sample["left"][:, :19] == sample["left"][:, 19:20]).all()
    assert np.isnan(sample["truth"][0, :19]).all()
    trusted = sample["confidence"][:, 19:] > 0
    assert bad(32 * sample["raw"][:, 19:][trusted], sample["truth"][:, 19:][trusted], 1) < 5


def test_visibility_weighs_the_raw_term_only_after_its_epoch(kitti):
    changes = {"data.root": str(kitti), "loss.occ_epoch": 2}
    recipe = CrdFusionRecipe(override(presets.published(), SMALL, changes))
    recipe.prepare()
    batch = recipe.collate([recipe.transform(recipe.training_data()[0], None)])
    torch.manual_seed(0)
    model = recipe.build_model().eval()

    second, third = (recipe.loss(model, batch, Progress(step=0, epoch=e))["raw"] for e in (1, 2))

    assert (third / second).item() == pytest.approx(0.5, abs=0.1)  # Untrained, it is near a half.


def test_jitter_keeps_grey_grey_and_within_a_fifth():
    grey = np.full((4, 4, 3), 0.5, np.float32)
    results = np.array([jitter_colour(grey, np.random.default_rng(seed)) for seed in range(100)])
    assert np.ptp(results, axis=(1, 2, 3)).max() < 1e-5
    assert (results.min(), results.max()) == pytest.approx((0.4, 0.6), abs=0.01)


@pytest.mark.parametrize(
    ("changes", "terms"),
    [
        ({"crd_fusion.post_processing": True}, {"raw", "photo", "smooth", "occ"}),
        (
            {"crd_fusion.baseline": True, "loss.occ_detection": False, "loss.supervised": True},
            set(),
        ),
    ],
)
def test_the_recipe_trains_and_its_run_predicts(tmp_path, kitti, changes, terms):
    config = override(presets.published(), SMALL, changes, {"data.root": str(kitti)})
    train(CrdFusionRecipe, config, tmp_path / "run")

    last = toy.lines(tmp_path / "run")[-1]
    assert last.get("terms", {}).keys() == terms
    assert ("filled_epe" in last["validation"]) == config.crd_fusion.post_processing
    assert last["validation"]["epe"] < 10
    assert Stereo(weights=tmp_path / "run").network.config == config.crd_fusion


def test_kitti_tuning_starts_from_a_published_folder_and_needs_no_truth(tmp_path, cli):
    start = write_checkpoint(tmp_path / "start")
    save_pair(tmp_path / "data", wall(5, 40, 100))
    flags = ["--preset", "published-kitti", "--data", tmp_path / "data", "-o", tmp_path / "run"]
    flags += [word for item in SMALL.items() for word in ("--set", "{}={}".format(*item))]

    assert cli("train", "stereo", *flags, "--init", tmp_path / "start")[0] == 0

    name = "disp_est.conv.4.weight"
    moved = (toy.weights(tmp_path / "run")[name] - start.state_dict()[name]).abs().max()
    assert 0 < moved < 2.1e-4  # Two steps of Adam at 1e-4.


def test_a_recipe_may_still_override_most_unlabelled(tmp_path):
    class Labelled(CrdFusionRecipe):
        def most_unlabelled(self):
            return 0

    save_pair(tmp_path, wall(5, 40, 100))
    config = override(presets.published(), {"data.root": str(tmp_path)})
    assert CrdFusionRecipe(config).most_unlabelled() is None
    with pytest.raises(TheodoliteError, match="no training pair with true disparities"):
        Labelled(config)


def test_edited_frames_get_new_raw_maps(tmp_path):
    save_pfm(tmp_path / "disp.pfm", np.ones((40, 100)))
    for disparity in (5, 11):
        save_pair(tmp_path, wall(disparity, 40, 100))
        recipe = CrdFusionRecipe(override(presets.published(), SMALL, {"data.root": str(tmp_path)}))
        recipe.prepare()
        assert np.median(recipe.transform(recipe.training_data()[0], None)["raw"]) * 32 == disparity
