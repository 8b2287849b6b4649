"""The textured GLB and OBJ files."""

import json
import struct

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from PIL import Image

from theodolite.geometry.topology import next_on_border, outgoing_edges
from theodolite.tasks.face.avatar.texture import make_avatar
from theodolite.tasks.face.head_models.default import default_head
from theodolite.tasks.face.head_models.realistic import realistic_head


@pytest.fixture(scope="module")
def head(face, portrait):
    return face.predict(portrait)


def test_the_glb_has_a_matt_texture_and_a_jaw_that_opens(head, tmp_path):
    head.save(tmp_path / "me.glb")
    data = (tmp_path / "me.glb").read_bytes()
    [length] = struct.unpack_from("<I", data, 12)
    document = json.loads(data[20 : 20 + length])

    def vectors(number):
        accessor = document["accessors"][number]
        start = 28 + length + document["bufferViews"][accessor["bufferView"]]["byteOffset"]
        return np.frombuffer(data, "<f4", 3 * accessor["count"], start).reshape(-1, 3)

    [mesh] = document["meshes"]
    names, [primitive] = mesh["extras"]["targetNames"], mesh["primitives"]
    assert len(names) == len(primitive["targets"]) == 52
    positions = vectors(primitive["attributes"]["POSITION"])
    jaw = vectors(primitive["targets"][names.index("jawOpen")]["POSITION"])
    chin, brow = (
        np.linalg.norm(positions - head.landmarks68[n] / 1000, axis=1).argmin() for n in (8, 19)
    )
    assert -0.05 < jaw[chin, 1] < -0.01
    assert_allclose(jaw[brow], 0, atol=1e-4)

    loaded = trimesh.load_scene(tmp_path / "me.glb", process=False).geometry["mesh"]
    assert loaded.visual.material.metallicFactor == 0
    places = realistic_head().pupils(head.vertices)[1] / 1000, positions[positions[:, 2].argmax()]
    points, _, faces = trimesh.proximity.closest_point_naive(loaded, np.array(places))
    shares = trimesh.triangles.points_to_barycentric(loaded.triangles[faces], points)
    uv = np.einsum("ni,nij->nj", shares, loaded.visual.uv[loaded.faces[faces]])
    pupil, nose = trimesh.visual.uv_to_color(uv, loaded.visual.material.baseColorTexture)[:, :3]
    assert (pupil.max() < 60, nose[0] > 180) == (True, True)


def test_the_obj_keeps_the_order_of_its_vertices_and_finds_its_texture(head, tmp_path):
    head.save(tmp_path / "my head.obj")
    lines = (tmp_path / "my head.obj").read_text().splitlines()
    written = np.array([line.split()[1:] for line in lines if line.startswith("v ")], float)
    assert_allclose(written, head.vertices, atol=1e-3)
    image = trimesh.load(tmp_path / "my head.obj").visual.material.image
    assert np.abs(np.asarray(image, int) - head.avatar.texture).mean() < 2
    assert image.size == Image.open(tmp_path / "my_head-texture.jpg").size


def test_hair_collar_and_teeth_stay_off_the_skin(head):
    """The portrait has a brown fringe, a black collar and a broad smile."""
    x, y, z = head.painted.vertices.T
    colours = head.painted.colours.astype(float)
    assert colours[(y > 75) | (y < -95), 0].min() > 140
    lips = (np.abs(x) < 15) & (np.abs(y - head.landmarks68[62, 1]) < 5)
    lips &= z > head.landmarks68[62, 2]
    assert np.percentile(colours[lips, 0] / colours[lips, 1], 5) > 1.1


@pytest.mark.parametrize("model", [default_head, realistic_head])
def test_the_neck_ends_in_a_smooth_curve(model):
    avatar = make_avatar(model(), 1000 * model().mean, 1, (), None)
    following = next_on_border(*outgoing_edges(avatar.faces, len(avatar.vertices)))
    edge = np.flatnonzero((following >= 0) & (avatar.vertices[:, 1] < -80))
    first, second, third = avatar.vertices[[edge, following[edge], following[following[edge]]]]
    turns = trimesh.geometry.vector_angle(
        trimesh.unitize(np.stack([second - first, third - second], 1).reshape(-1, 3)).reshape(
            -1, 2, 3
        )
    )
    assert np.degrees(turns).max() < 30
