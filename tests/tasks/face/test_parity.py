"""Against the outputs of the original MICA code."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from theodolite import Face
from theodolite.tasks.face import Mica, MicaConfig, align, read_flame, read_head_model, vertex_loss
from theodolite.tasks.face.alignment import fit_similarity, template
from theodolite.tasks.face.head_models.flame import BODY
from theodolite.tasks.face.mica.datasets import normalise
from theodolite.tasks.face.mica.loss import vertex_weights


@pytest.fixture(scope="module")
def checkpoint(original, stand_in, tmp_path_factory):
    """A `mica.tar`, with the NumPy numbers that the authors' trainer leaves in it."""
    weights = stand_in("face", "mica")
    generator = {k: torch.tensor(v) for k, v in original.items() if k.startswith("generator.")}

    def under(prefix):
        return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}

    stored = {"arcface": under("arcface."), "flameModel": under("flameModel.") | generator}
    path = tmp_path_factory.mktemp("mica") / "mica.tar"
    torch.save(stored | {"validator": {"best": np.float64(1), "all": np.zeros(3)}}, path)
    return path


@pytest.fixture(scope="module")
def face(checkpoint):
    return Face(weights=checkpoint)


@pytest.fixture(scope="module")
def crops(original):
    return torch.from_numpy(np.stack([normalise(crop) for crop in original["crops"]]))


def test_the_alignment_is_the_originals(original):
    points = original["align_points"]
    assert_allclose(fit_similarity(points, template()), original["align_matrix"], atol=1e-3)
    crop = align(original["align_image"], points)
    assert np.abs(crop.astype(int) - original["crops"][0]).mean() < 0.5


def test_every_layer_of_a_checkpoint_is_the_originals(original, face, crops):
    network, seen = face.model.mapper.network, {}
    names = "prelu", "layer1", "layer2", "layer3", "layer4", "features", ""
    hooks = [
        network.arcface.get_submodule(name).register_forward_hook(
            lambda _, __, output, name=name: seen.update({name: output})
        )
        for name in names
    ]
    with torch.no_grad():
        heads = network(crops)
    for hook in hooks:
        hook.remove()
    for name in names[:5]:
        assert_allclose(seen[name][:1, :8, :14, :14], original[f"act_{name}"], atol=1e-4)
    assert_allclose(seen["features"], original["act_features"], atol=1e-4)
    assert_allclose(seen[""], original["embedding"], atol=1e-4)
    assert_allclose(heads.identity, original["shape_code"], atol=1e-4)
    assert_allclose(heads.vertices, original["vertices"], atol=1e-6)
    assert_allclose(
        face.head_model.landmarks7(original["vertices"]), original["landmarks7"], atol=1e-6
    )


def test_a_checkpoint_needs_no_other_file_to_write_micas_own(original, face, tmp_path):
    face.predict(original["align_image"], points=original["align_points"]).save(tmp_path)
    assert_allclose(np.load(tmp_path / "identity.npy"), original["shape_code"][0], atol=0.02)
    assert_allclose(np.load(tmp_path / "kpt68.npy"), 1000 * original["landmarks68"][:1], atol=0.1)


@pytest.mark.parametrize("year", [2020, 2023])
def test_both_styles_of_pickle_hold_the_same_model(reference, original, year):
    flame = read_flame(reference / f"parity/face/toy_flame_{year}.pkl")
    for name in BODY:
        assert_allclose(flame.get_buffer(name), original[f"generator.{name}"], atol=1e-7)


def test_posed_flame_is_the_originals(original, flame_folder):
    flame = read_flame(flame_folder)
    shape, expression, pose, neck, eyes = (
        torch.tensor(original[f"posed_in_{n}"])
        for n in ("shape", "expression", "pose", "neck", "eyes")
    )
    rotations = torch.cat([pose[:, :3], neck, pose[:, 3:], eyes], dim=1).view(-1, 5, 3)
    vertices = flame(shape, expression, rotations)
    assert_allclose(vertices, original["posed_vertices"], atol=1e-6)
    assert_allclose(flame.landmarks68(vertices), original["posed_landmarks68"], atol=1e-6)
    outline = flame.visible_landmarks(vertices, rotations)
    assert_allclose(outline, original["posed_landmarks_contour"], atol=1e-6)


def test_the_loss_and_its_gradients_are_the_originals(original, flame_folder, face, crops):
    head = read_head_model(flame_folder)
    weights, target = torch.tensor(vertex_weights(head)), torch.tensor(original["target_vertices"])
    assert_array_equal(weights, original["vertex_weights"])
    assert_allclose(head.vertices(original["target_shape"]), target[::2], atol=1e-6)
    for name, mask in ("masked", weights), ("unmasked", None):
        loss = vertex_loss(torch.tensor(original["vertices"]), target, mask)
        assert_allclose(loss, original[f"loss_{name}"], rtol=1e-4)

    network = Mica(MicaConfig(frozen_statistics=False), head).train()
    network.load_state_dict(face.model.mapper.network.state_dict())
    (loss := vertex_loss(network(crops).vertices, target, weights)).backward()
    found = {
        "loss": loss.detach(),
        "grad_output_bias": network.regressor.output.bias.grad,
        "grad_fc_norm": network.arcface.fc.weight.grad.norm(),
        "grad_layer4_conv1_norm": network.arcface.layer4[0].conv1.weight.grad.norm(),
        "stem_running_mean": network.arcface.bn1.running_mean,
    }
    for name, value in found.items():
        expected = original[f"train_{name}"]
        assert_allclose(value, expected, atol=1e-3 * np.abs(expected).max())
