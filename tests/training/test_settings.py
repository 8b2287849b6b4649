from importlib import import_module

import pytest

from tests.processes import python
from tests.training import toy
from theodolite import TheodoliteError
from theodolite.core.settings import encode_settings, read_settings, to_plain
from theodolite.tasks.stereo import PRESETS
from theodolite.training import override, parse_assignments


def assign(*words):
    return override(toy.config(), parse_assignments(words))


def test_values_are_read_as_people_type_them():
    config = assign("optimizer.lr=3e-4", "best=highest ap", "keep_every=2 epochs", "init=2024")
    assert config.optimizer.lr == 0.0003
    assert (config.best, config.keep_every, config.init) == (("highest ap",), "2 epochs", "2024")


def test_nested_changes_keep_their_neighbours_and_later_layers_win():
    config = override(toy.config(), {"batch": {"size": 6, "accumulate": 2}}, {"batch": {"size": 8}})
    assert (config.batch.size, config.batch.accumulate) == (8, 2)


def test_epochs_replace_a_length_in_steps():
    assert assign("epochs=3").steps is None


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("optimizer.rat=1", r"no setting optimizer\.rat\. Did you mean optimizer\.lr"),
        ("rate=1", r"Did you mean optimizer\.lr"),
        ("optimizer.groups.head.multiplyer=1", r"Did you mean optimizer\.groups\.head\.multiplier"),
        ("steps.count=1", "steps is a single setting"),
        ("steps=many", "steps=many: .*integer"),
        ("steps=0", "steps=0 must be more than zero"),
        ("optimizer.lr=.nan", r"optimizer\.lr=nan"),
        ("schedule.kind=linear", r"schedule\.kind=linear: .*'cosine'"),
        ("log_every=2 days", "log_every=2 days is not a number of steps"),
        ("batch.accumulate=3", "cannot be split into 3"),
        ("best=error", "'lowest METRIC'"),
        ("keep=1", "2 or more"),
        ("steps", "write steps=VALUE"),
    ],
)
def test_a_bad_setting_is_named(word, message):
    with pytest.raises(TheodoliteError, match=message):
        assign(word)


@pytest.mark.parametrize("task", ["stereo", "surface", "normals", "pose", "face"])
def test_a_stored_config_restores_every_setting_of_every_preset(cli, monkeypatch, tmp_path, task):
    presets, path, runs = (
        import_module(f"theodolite.tasks.{task}").PRESETS,
        tmp_path / "config.yaml",
        [],
    )
    monkeypatch.setattr("theodolite.training.trainer.train", lambda _, c, __: runs.append(c))
    for make in presets.values():
        path.write_bytes(encode_settings(make(), task=task))
        cli("train", task, "-o", tmp_path)
        cli("train", task, "-o", tmp_path / "new", "--config", path)
        restored = [override(other(), read_settings(path, task=task)) for other in presets.values()]
        for config in runs.pop(), runs.pop(), *restored:
            assert (config, [*config.stages]) == (make(), [*make().stages])


def test_a_file_of_changes_keeps_the_other_entries_of_a_dictionary(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("optimizer: {groups: {head: {delay: 2}}}")
    config = toy.config({"optimizer.groups.body.delay": 1}, read_settings(path, task="toy"))
    assert {name: g.delay for name, g in config.optimizer.groups.items()} == {"body": 1, "head": 2}


def test_every_setting_can_be_assigned_by_its_dotted_name():
    def words(values, prefix=""):
        for key, value in values.items():
            if isinstance(value, dict) and value:
                yield from words(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}={'null' if value is None else value}"

    wanted = PRESETS["published-kitti"]()
    assert override(PRESETS["tiny"](), parse_assignments(words(to_plain(wanted)))) == wanted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("steps = 5", "lines such as"),
        ("format: 3", "format version 3"),
        ("task: face", "for the task 'face'"),
        ("#" * 2_000_000, "too large"),
    ],
    ids=range(5),
)
def test_a_bad_settings_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(TheodoliteError, match=rf"mine\.yaml.*{message}"):
        read_settings(tmp_path / "mine.yaml", task="toy")


def test_a_settings_file_from_windows(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbfsteps: 5\r\n\r\nbatch:\r\n  size: 2\r\n")
    assert read_settings(tmp_path / "mine.yaml", task="toy") == {"steps": 5, "batch": {"size": 2}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"samples": 0}, "training set of toy is empty"),
        ({"stages.late.settings.widht": 3}, "no setting widht"),
        ({"init": "nowhere.safetensors"}, r"nowhere\.safetensors do not exist"),
        ({"device": "gpu"}, "'gpu' is not a device"),
        ({"device": "cuda:99"}, "cuda:99 is not available"),
    ],
    ids=str,
)
def test_bad_input_fails_before_the_model_is_built(tmp_path, changes, message):
    class Unbuildable(toy.Toy):
        def build_model(self):
            pytest.fail("the model was built")

    with pytest.raises(TheodoliteError, match=message):
        toy.run(tmp_path, changes, recipe=Unbuildable)


def test_changing_settings_loads_no_torch():
    imports = "import sys, theodolite.io.model_file; from theodolite.training import override"
    assert python("-c", f"{imports}; print('torch' in sys.modules)") == "False\n"
