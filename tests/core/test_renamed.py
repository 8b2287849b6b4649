"""Programs and files that use the old names of settings keep working."""

import inspect
import pickle
from dataclasses import dataclass, replace
from importlib.metadata import version

import pytest

import theodolite
from theodolite.core.renamed import KeepsOldNames
from theodolite.core.settings import differences, read_settings, to_plain
from theodolite.tasks.pose import PRESETS
from theodolite.training import OptimizerConfig, TrainConfig, override


def test_an_old_name_is_an_argument_and_an_attribute():
    config = OptimizerConfig(rate=0.25)
    assert (config.lr, config.rate) == (0.25, 0.25)
    assert (replace(config, rate=0.5).lr, replace(config, lr=0.75).rate) == (0.5, 0.75)
    assert pickle.loads(pickle.dumps(config)) == OptimizerConfig(lr=0.25)
    assert "lr" in inspect.signature(OptimizerConfig).parameters


def test_a_users_subclass_takes_and_overrides_old_names():
    @dataclass(frozen=True, kw_only=True)
    class Extended(TrainConfig):
        width: int = 3

    @dataclass(frozen=True, kw_only=True)
    class Averaged(TrainConfig):
        average: float | None = 0.9

    assert Extended(steps=1, average=0.5).ema_decay == 0.5
    assert (Averaged(steps=1).ema_decay, Averaged(steps=1).average) == (0.9, 0.9)


def test_a_method_overridden_under_its_old_name_is_the_one_that_is_called():
    class Pose(metaclass=KeepsOldNames):
        __module__ = "theodolite.example"

        def tracker(self):
            return 1

    class Mine(Pose):
        def follower(self):
            return super().follower() + 10

    assert (Pose().follower(), Mine().follower(), Mine().tracker()) == (1, 11, 11)


def test_a_version_1_config_file_gives_the_same_settings(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "format: 1\ntask: pose\naverage: 0.9\noptimizer: {rate: 0.5}\ndata: {hardship: 0.25}\n"
        "backbone: {depth: 3, rank: 2, stand_in: false}\njoint_head: {taps: [2, 3]}\n"
    )
    config = override(PRESETS["tiny"](), read_settings(tmp_path / "config.yaml", task="pose"))
    assert (config.ema_decay, config.optimizer.lr, config.data.augment_strength) == (0.9, 0.5, 0.25)
    assert (config.backbone.lora_rank, config.backbone.random_init) == (2, False)
    assert config.joint_head.out_layers == (2, 3)


def test_a_renamed_setting_is_no_change_on_resuming():
    config = TrainConfig(steps=2)
    stored = to_plain(replace(config, steps=1))
    stored["optimizer"]["rate"] = stored["optimizer"].pop("lr")
    assert differences(stored, config) == ["steps 1 -> 2"]


def test_a_constructor_checks_ranges_too():
    with pytest.raises(ValueError, match="lr=0 must be more than zero"):
        OptimizerConfig(rate=0)


def test_the_package_lists_its_names_and_its_version():
    assert {"Stereo", "Face", "calibrate"} <= set(dir(theodolite))
    assert theodolite.__version__ == version("theodolite")
