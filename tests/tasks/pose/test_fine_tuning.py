"""Fine-tuning, and training on skeletons other than COCO's."""

import json

import numpy as np
import pytest
import torch
import yaml

from theodolite import Pose, TheodoliteError
from theodolite.io.model_file import ModelFile
from theodolite.tasks.pose import PRESETS, JointNetwork, find_pictures
from theodolite.tasks.pose.data.person import RealPerson
from theodolite.tasks.pose.skeleton import COCO, JOINTS, WITH_FEET, Skeleton
from theodolite.tasks.pose.top_down.network import transfer_head

PAWS = ["LFrontPaw", "RFrontPaw", "tail", "LHindPaw", "RHindPaw"]
AP_10K = (
    "left_eye right_eye nose neck root_of_tail left_shoulder left_elbow left_front_paw "
    "right_shoulder right_elbow right_front_paw left_hip left_knee left_back_paw right_hip "
    "right_knee right_back_paw"
)


def as_paws(document):
    document["categories"] = [{"id": 1, "keypoints": PAWS, "skeleton": [[1, 3], [3, 5]]}]
    for record in document["annotations"]:
        keypoints = np.reshape(record["keypoints"], (17, 3))[[9, 10, 0, 15, 16]]
        record["keypoints"] = keypoints.ravel().tolist()


def named(names):
    return lambda document: document["categories"][0].update(keypoints=names)


def test_a_files_own_skeleton_is_read_with_its_sides_and_limbs(coco):
    picture = find_pictures(coco(as_paws))[0]
    assert picture.skeleton.names[:3] == ("l_front_paw", "r_front_paw", "tail")
    assert picture.skeleton.mirror.tolist() == [1, 0, 2, 4, 3]
    assert picture.skeleton.limbs == ((0, 2), (2, 4))
    assert picture.keypoints.shape == (1, 5, 3)
    assert not picture.joints.any()


@pytest.mark.parametrize(
    ("names", "human"),
    [
        (AP_10K.split(), False),
        ([str(number) for number in range(17)], True),
        ([name.replace("left_", "L ").replace("right_", "R ") for name in JOINTS], True),
    ],
)
def test_seventeen_keypoints_are_cocos_unless_their_names_contradict_it(coco, names, human):
    assert (find_pictures(coco(named(names)))[0].skeleton == COCO) == human


def test_two_skeletons_in_one_file_are_refused(coco):
    root = coco(lambda document: document["categories"].append({"id": 2, "keypoints": PAWS}))
    with pytest.raises(TheodoliteError, match="categories with different keypoints"):
        find_pictures(root)


def test_a_foot_without_labels_is_present_if_its_ankle_is_but_has_no_place(coco):
    def add_a_heel(document):
        record = document["annotations"][0]
        record["foot_kpts"] = [0] * 6 + [70, 110, 2] + [0] * 9
        record["keypoints"][-3:] = 0, 0, 0

    person = RealPerson(find_pictures(coco(add_a_heel))[0], 0).load()

    assert person.joints[19].tolist() == [70, 110, 1]
    assert person.joints[17:, 2].tolist() == [0, 0, 1, 0, 0, 0]
    assert person.present[17:].tolist() == [1, 1, 1, 0, 0, 0]


def test_weights_move_between_skeletons_by_name():
    config = PRESETS["tiny"]()
    names = ("tail", "right_knee", "nose", "left_knee")
    other = Skeleton(names=names, limbs=(), sigmas=(0.06,) * 4)
    old, new = (JointNetwork(config.backbone, config.joint_head, s) for s in (WITH_FEET, other))
    crops = torch.randint(255, (2, 84, 56, 3), dtype=torch.uint8)

    new.load_state_dict(transfer_head(old.state_dict(), WITH_FEET, other))

    for before, after in zip(old(crops), new(crops), strict=True):
        torch.testing.assert_close(after[:, 1:], before[:, [14, 0, 13]])
        assert not after[:, 0].any()


def test_fine_tuning_takes_the_architecture_and_starts_with_a_score(cli, coco, tiny_run, tmp_path):
    run, arguments = tmp_path / "run", ("--init", tiny_run("pose"), "--data", coco())
    harmful = "--set", "data.held_out=0.5", "--set", "optimizer.lr=30", "--steps", 2

    status, _, log = cli("train", "pose", *arguments, *harmful, "-o", run)

    assert status == 0
    assert "not loaded" not in log
    assert "pose-people" not in log
    assert log.index("validation at step 0: oks 0.") < log.index("step 1/2")
    assert ModelFile.read(run / "best.safetensors").notes["step"] == 0


def test_another_skeleton_is_learnt_predicted_and_scored(cli, coco, tiny_run, tmp_path):
    root, run = coco(as_paws), tmp_path / "run"
    settings = "--set", "optimizer.lr=3e-3", "--set", "batch.size=4", "--steps", 120
    cli("train", "pose", "--init", tiny_run("pose"), "--data", root, *settings, "-o", run)
    picture = find_pictures(root)[0]

    found = Pose(weights=run).predict(picture.path, boxes=picture.boxes)
    _, scores, _ = cli("eval", "pose", "--weights", run, "--data", root, "--true-boxes", "--json")
    _, _, refusal = cli("eval", "pose", "--weights", tiny_run("pose"), "--data", root)

    assert found.skeleton == picture.skeleton
    assert np.abs(found.keypoints - picture.keypoints)[..., :2].mean() < 4
    assert json.loads(scores)["ap50"] > 50
    assert "labels 'l_front_paw', which this model does not predict" in refusal


def test_a_run_of_the_first_format_resumes_without_feet(cli, tmp_path):
    cli("train", "pose", "--preset", "tiny", "--steps", 1, "-o", tmp_path)
    stored = yaml.safe_load((tmp_path / "config.yaml").read_text()) | {"format": 1}
    del stored["data"]["feet"], stored["joint_head"]["small_scale"]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))

    assert cli("train", "pose", "--steps", 2, "-o", tmp_path)[0] == 0
    assert Pose(weights=tmp_path).skeleton == COCO
