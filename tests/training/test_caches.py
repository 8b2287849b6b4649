"""A cached value is made again whenever something that it depends on has changed."""

from dataclasses import replace

import numpy as np
import pytest
from skimage import data

from tests.scenes import save
from theodolite.tasks import face, normals
from theodolite.tasks.face.config import make_recipe as face_recipe
from theodolite.tasks.face.data.sources import FaceSources
from theodolite.tasks.face.data.subjects import TrainingSubject
from theodolite.tasks.normals.config import make_recipe as normals_recipe
from theodolite.training import Draw, override


@pytest.fixture
def cached_sample(tmp_path):
    """Prepares a normals run on one depth frame, and gives the sample that it trains on."""
    save(tmp_path / "rgb/0.png", data.astronaut()[:96, :128])
    save(tmp_path / "depth/0.png", np.tile(1000 + 5 * np.arange(128, dtype=np.uint16), (96, 1)))
    (tmp_path / "intrinsics.txt").write_text("100,100,63.5,47.5")

    def prepare(**changes):
        own = {"data.root": str(tmp_path), "data.generated": 0, "backbone.lora_rank": 0}
        recipe = normals_recipe(override(normals.PRESETS["tiny"](), own, changes))
        recipe.prepare()
        sample = recipe.transform(recipe.training_data()[0], Draw())
        assert "tokens" in sample
        return sample

    return prepare


@pytest.mark.parametrize("file", ["intrinsics.txt", "rgb/0.txt"], ids=["edited", "added"])
def test_normals_samples_follow_the_intrinsics(cached_sample, tmp_path, file):
    def slant(sample):
        x, _, z = np.abs(sample["normals"][sample["normals"].any(axis=2)].astype(float)).T
        return np.median(x / z)

    before = slant(cached_sample())
    (tmp_path / file).write_text("400,400,63.5,47.5")
    assert slant(cached_sample()) > 2 * before


def test_normals_tokens_follow_the_precision(cached_sample):
    exact, rounded = cached_sample(), cached_sample(precision="bfloat16")
    assert np.array_equal(exact["image"], rounded["image"])
    assert not np.array_equal(exact["tokens"], rounded["tokens"])


def test_face_tokens_follow_the_precision_and_the_heads_of_the_last_group():
    def first_file(changes):
        config = override(face.PRESETS["tiny"](), {"data.generated": 16}, changes)
        return face_recipe(config).training_data()[1].cache_file

    others = [{}, {"precision": "bfloat16"}, {"data.generated": 12}, {"data.generated": 13}]
    assert len({*map(first_file, others)}) == 4
    assert first_file({"data.generated": 24, "seed": 3}) == first_file({})


def test_rendered_heads_follow_all_of_the_head_model():
    recipe = face_recipe(face.PRESETS["tiny"]())
    heads = (
        recipe.head,
        replace(recipe.head),
        replace(recipe.head, points5=recipe.head.points5[::-1]),
    )
    first, same, other = (FaceSources(recipe.config.data, head).heads[0] for head in heads)
    assert first == same != other


def test_a_persons_cutouts_follow_their_outline(tmp_path):
    photos = (save(tmp_path / "neutral.png", data.astronaut()[:8, :8]),)
    outlines = None, np.zeros((189, 2)), np.zeros((189, 2)), np.ones((189, 2))
    assert len({TrainingSubject(photos=photos, outline=o).path(64) for o in outlines}) == 3
