"""MICA's files, its data sets, its recipe and its benchmarks."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from theodolite import Face, TheodoliteError
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.rotations import rotation
from theodolite.io.meshes import encode_mesh
from theodolite.io.model_file import ModelFile
from theodolite.tasks.face import prepare_sets, read_flame, read_head_model, scan_distances
from theodolite.tasks.face.data.scans import read_landmarks
from theodolite.tasks.face.head_models.mannequin import mannequin
from theodolite.tasks.face.metrics import METRICAL, SCALE_FREE, STIRLING
from theodolite.tasks.face.mica.iresnet import IResNet

HEAD = mannequin()
MESH = Mesh(vertices=1000 * HEAD.mean, faces=HEAD.triangles)
SEVEN = HEAD.landmarks7(MESH.vertices)


class Bomb:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("name", ["generic_model.pkl", "mica.tar"])
def test_a_pickle_that_names_another_class_is_refused_unopened(tmp_path, name):
    payload, path = {"v_template": Bomb(tmp_path / "ran")}, tmp_path / name
    path.write_bytes(pickle.dumps(payload)) if name.endswith("pkl") else torch.save(payload, path)
    with pytest.raises(TheodoliteError, match=name):
        read_head_model(path) if name.endswith("pkl") else Face(weights=path)
    assert not (tmp_path / "ran").exists()


def test_flames_landmarks_may_be_pickled_tensors(flame_folder, tmp_path):
    """The real file holds tensors. These are views with an offset and a stride."""
    shutil.copy(flame_folder / "generic_model.pkl", tmp_path)
    arrays = np.load(flame_folder / "landmark_embedding.npy", allow_pickle=True).item()
    views = {k: torch.tensor(np.stack([0 * a, a], axis=-1))[..., 1] for k, a in arrays.items()}
    np.save(tmp_path / "landmark_embedding.npy", views)
    found, expected = read_flame(tmp_path), read_flame(flame_folder)
    torch.testing.assert_close(found.state_dict(), expected.state_dict())


def add_person(folder, name, photos):
    (folder / "images" / name).mkdir(parents=True)
    (folder / "FLAME_parameters" / name).mkdir(parents=True)
    betas = np.random.default_rng(len(name)).normal(size=400)
    np.savez(folder / "FLAME_parameters" / name / "fit.npz", betas=betas, pose=np.zeros(15))
    for number, photo in enumerate(photos):
        Image.fromarray(photo).save(folder / "images" / name / f"{number}.jpg")


def test_few_people_with_few_photos_train_from_arcfaces_file(cli, tmp_path, flame_folder, portrait):
    add_person(tmp_path / "data/LYHM", "a", [portrait])
    add_person(tmp_path / "data/LYHM", "bb", [portrait, portrait[:, ::-1], 0 * portrait])
    add_person(tmp_path / "data/FLORENCE", "ccc", [portrait])
    torch.save(start := IResNet((1, 1, 1, 1), width=4).state_dict(), tmp_path / "backbone.pth")
    status, _, error = cli(
        *("train", "face", "--preset", "published", "-o", tmp_path / "run", "--steps", 3),
        *("--data", tmp_path / "data", "--head-model", flame_folder, "--workers", 0),
        *(
            "--init",
            tmp_path / "backbone.pth",
            "--set",
            "validate_every=[1]",
            "--set",
            "previews=1",
        ),
        *("--set", "mica.blocks=[1,1,1,1]", "--set", "mica.width=4"),
    )
    assert status == 0, error
    assert len([*(tmp_path / "run").glob("best*.safetensors")]) == 2
    weights = ModelFile.read(tmp_path / "run/model.safetensors").parts["mapper"].weights
    moved = {name for name in start if not torch.equal(start[name], weights[f"arcface.{name}"])}
    assert {name.partition(".")[0] for name in moved} == {"layer4", "bn2", "fc", "features"}
    assert Face(weights=tmp_path / "run").predict(portrait).identity.shape == (300,)
    assert prepare_sets(tmp_path / "data") == 4
    assert np.load(tmp_path / "data/LYHM/arcface_input/a/0.npy").shape == (3, 112, 112)


def test_each_protocol_forgives_what_it_should():
    def error(protocol, scale=1.0, slip=0.0, mirror=1):
        def move(points):
            return scale * (points * [mirror, 1, 1]) @ rotation(yaw=0.7, roll=2).T + 40

        marks = move(SEVEN + np.array([0, 0, slip]))
        return scan_distances(move(MESH.vertices), marks, MESH, SEVEN, protocol).mean()

    assert max(error(SCALE_FREE, 1.1, 3), error(METRICAL, 1, 3), error(STIRLING, 1.1)) < 0.05
    assert min(error(METRICAL, 1.1), error(STIRLING, 1, 3), error(STIRLING, mirror=-1)) > 0.5


@pytest.mark.parametrize(
    "line", ["{} {} {} {}", "{},{},{},{}\r\n", "{}\t{}\t{}\t{}", "{}; {}; {}; {}"]
)
def test_stirlings_landmarks_are_read_as_people_save_them(tmp_path, line):
    rows = [line.format(n, *point) for n, point in enumerate(SEVEN.tolist())]
    (path := tmp_path / "F1001.lnd").write_text("\n".join(["Subject 1", *rows, ""]), "utf-8-sig")
    assert read_landmarks(path).tolist() == SEVEN.tolist()


@pytest.mark.parametrize("layout", ["now", "stirling"])
def test_a_benchmark_is_scored_beside_the_mean_head(cli, tiny_run, tmp_path, portrait, layout):
    def place(name):
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    if layout == "now":
        place("imagepathsvalidation.txt").write_text("p1/selfie/IMG_1.jpg\n")
        Image.fromarray(portrait).save(place("iphone_pictures/p1/selfie/IMG_1.jpg"))
        box = {"left": 70, "right": 180, "top": 60, "bottom": 180}
        np.save(place("detected_face/p1/selfie/IMG_1.npy"), box)
        (scan := place("scans/p1/natural.obj")).write_bytes(encode_mesh(MESH, scan))
        points = "".join(f'<point x="{x}" y="{y}" z="{z}"/>' for x, y, z in SEVEN)
        place("scans_lmks_onlypp/p1/a.pp").write_text(f"<PickedPoints>{points}</PickedPoints>")
    else:
        Image.fromarray(portrait).save(place("HQ/F1001_001.jpg"))
        (scan := place("scans/f1001_N.obj")).write_bytes(encode_mesh(MESH, scan))
        np.savetxt(place("scans/F1001_N.lnd"), np.c_[range(7), SEVEN])
    flags = "--weights", tiny_run("face"), "--json", "--submission", tmp_path / "sent"
    status, output, _ = cli("eval", "face", "--data", tmp_path / "data", *flags)
    scores = json.loads(output)["selfie_metrical" if layout == "now" else "HQ_stirling"]
    assert (status, scores["mean_head"]["mean"] < 0.001 < scores["mean"] < 3) == (0, True)
    assert len([*(tmp_path / "sent").rglob("*.ply")]) == 1
