"""`theodolite pose`. A stand-in for the networks takes each coloured block for a person."""

import json
from fractions import Fraction

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from tests.files import losses, record, save_turned, save_video
from theodolite import Pose, TheodoliteError, TheodoliteWarning
from theodolite.io.video import Video
from theodolite.tasks.pose import loading
from theodolite.tasks.pose.data.generated import draw_stick_figure
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import COCO, bounding_box
from theodolite.tasks.pose.top_down.runner import TopDownRunner

OFFSETS = 0.4 * (draw_stick_figure(np.random.default_rng(0)).joints[:, :2] - 64)


class Blocks:
    """An estimator, with a detector that counts its searches."""

    skeleton, searches = COCO, 0

    def detect(self, image):
        self.searches += 1
        _, _, stats, _ = cv2.connectedComponentsWithStats(np.uint8(image.max(axis=2) > 128))
        boxes = np.c_[stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]
        return np.float32(boxes), np.ones(len(boxes), np.float32)

    def __call__(self, image, boxes):
        joints = np.zeros((len(boxes), 17, 3), np.float32)
        for person, (left, top, right, bottom) in zip(joints, boxes.astype(int), strict=True):
            left, top = max(left - 6, 0), max(top - 6, 0)
            if len(block := np.argwhere(image[top : bottom + 6, left : right + 6].max(2) > 128)):
                person[:, :2], person[:15, 2] = (
                    block.mean(0)[::-1] + OFFSETS + np.array([left, top]),
                    0.9,
                )
        return People(joints=joints, scores=joints[:, 0, 2], boxes=np.float32(boxes))


@pytest.fixture
def blocks(monkeypatch):
    blocks = Blocks()
    monkeypatch.setattr(loading, "load_runner", lambda *_: TopDownRunner(blocks, blocks.detect))
    return blocks


def scene(*corners):
    image = np.zeros((96, 160, 3), np.uint8)
    for x, y in corners:
        image[y : y + 31, x : x + 15] = 255
    return image


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("count", [18, 25])
def test_cmus_json_is_in_pixels_of_the_upright_photo(cli, blocks, tmp_path, count):
    photo = save_turned(tmp_path / "a.png", scene((30, 40)))
    assert cli("pose", photo, "-o", tmp_path / "out", "--joints", count)[:2] == (
        0,
        f"{photo}: 1 person\n",
    )
    [person] = read(tmp_path / "out/a_keypoints.json")["people"]
    joints, own = np.reshape(person["pose_keypoints_2d"], (count, 3)), OFFSETS + np.array([37, 55])
    assert_allclose(joints[:3, :2], [own[0], own[5:7].mean(axis=0), own[6]], atol=1e-3)
    assert not joints[[10, 13] if count == 18 else [11, 14, *range(19, 25)]].any()
    assert (person["person_id"], person["hand_left_keypoints_2d"]) == ([-1], [])
    assert Image.open(tmp_path / "out/a_rendered.png").size == (160, 96)


def test_the_other_formats(cli, blocks, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(scene((30, 40), (90, 40))).save(photos / "0042.png")
    for format, name in ("coco", "all.json"), ("json", ""), ("controlnet", ""):
        assert cli("pose", photos, "-o", tmp_path / name, "--format", format)[0] == 0
    first, _ = read(tmp_path / "all.json")
    assert (first["image_id"], first["file_name"], len(first["keypoints"])) == (42, "0042.png", 51)
    assert min(first["keypoints"][-3:-1]) > 0 == first["keypoints"][-1]  # A guess, and marked so.
    named = read(tmp_path / "0042.json")["people"][0]["joints"]
    assert (named["nose"], "left_ankle" in named) == (first["keypoints"][:3], False)
    assert 0.005 < np.asarray(Image.open(tmp_path / "0042.png")).any(axis=2).mean() < 0.2
    assert cli("pose", photos, "-o", photos, "--format", "controlnet")[0] == 2


def test_one_input_may_go_into_a_named_file(cli, blocks, tmp_path):
    Image.fromarray(scene((30, 40))).save(photo := tmp_path / "a.png")
    clip, out = save_video(tmp_path / "clip.mp4", [scene((30, 40))] * 2), tmp_path / "out"
    for source, name in (photo, "b.png"), (photo, "b.json"), (clip, "b.mp4"):
        assert cli("pose", source, "-o", out / name)[0] == 0
    for source, name in (photo, "c.jpg"), (photo, "c.mp4"), (clip, "c.json"), (photo, "../a.png"):
        assert cli("pose", source, "-o", out / name)[0] == 2
    assert sorted(path.name for path in out.iterdir()) == ["b.json", "b.mp4", "b.png"]
    assert (len(read(out / "b.json")["people"]), len([*Video(out / "b.mp4")])) == (1, 2)


def test_nobody_is_no_error(cli, blocks, tmp_path):
    Image.fromarray(scene()).save(tmp_path / "a.png")
    status, output, _ = cli("pose", tmp_path / "a.png", "-o", tmp_path / "out")
    assert (status, "nobody" in output) == (0, True)
    assert read(tmp_path / "out/a_keypoints.json")["people"] == []
    assert cli("pose", tmp_path / "a.png", "-o", tmp_path / "a.json", "--format", "coco")[0] == 0
    assert read(tmp_path / "a.json") == []


def test_people_keep_their_numbers_as_they_pass_in_a_phones_video(cli, blocks, tmp_path):
    frames = [scene((10 + 4 * n, 8), (130 - 4 * n, 52)) for n in range(24)]
    clip = save_video(tmp_path / "clip.mp4", frames, turned=True)
    assert cli("pose", clip, "-o", tmp_path, "--detect-every", 8)[:2] == (0, f"{clip}: 2 people\n")
    for n in range(24):
        people = read(tmp_path / f"clip_{n:012}_keypoints.json")["people"]
        noses = {p["person_id"][0]: p["pose_keypoints_2d"][:2] - OFFSETS[0] for p in people}
        assert_allclose([noses[0], noses[1]], [(17 + 4 * n, 23), (137 - 4 * n, 67)], atol=0.5)
    assert (blocks.searches, len([*Video(tmp_path / "clip_rendered.mp4")])) == (3, 24)


def test_someone_who_is_hidden_briefly_keeps_their_number_and_a_newcomer_does_not(blocks):
    frames = [scene((20, 30))] * 2 + [scene()] * 3 + [scene((22, 30), (120, 30))] * 6
    ids = [result.ids.tolist() for result in Pose().track(frames, detect_every=4)]
    assert (ids[0], ids[2], ids[-1]) == ([0], [], [0, 1])


def test_smoothing_steadies_a_tremor_and_keeps_up_with_a_run(blocks):
    def noses(xs, smooth):
        results = Pose().track([scene((x, 30)) for x in xs], smooth=smooth)
        return np.array([result.joints[0, 0, 0] for result in results])

    tremor, run = [50, 51] * 12, range(10, 130, 5)
    assert noses(tremor, True)[8:].std() < 0.5 * noses(tremor, False)[8:].std()
    assert np.abs(noses(run, True) - noses(run, False)).max() < 1


def test_a_video_that_breaks_off_keeps_its_frames(cli, blocks, tmp_path):
    data = save_video(tmp_path / "clip.mp4", [scene((20, 30))] * 40).read_bytes()
    (tmp_path / "clip.mp4").write_bytes(data[: len(data) * 2 // 3])
    status, _, error = cli("pose", tmp_path / "clip.mp4", "-o", tmp_path / "out")
    done = len([*(tmp_path / "out").glob("*.json")])
    assert (status, f"after {done} of its 40" in error) == (1, True)
    assert len([*Video(tmp_path / "out/clip_rendered.mp4")]) == done > 10


def test_a_folder_is_one_call_that_reports_failures(blocks, tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    Image.fromarray(scene((30, 40))).save(inputs / "a.png")
    (inputs / "broken.png").write_bytes(b"no picture")

    with pytest.warns(TheodoliteWarning, match="broken failed"):
        report = Pose().process(str(inputs), tmp_path / "out", format="json")

    assert (report.done, [*report.failed]) == ({"a": tmp_path / "out/a.json"}, ["broken"])
    assert read(report.done["a"]) == Pose().predict(inputs / "a.png").to_dict()
    with pytest.raises(TheodoliteError, match="'xlsx' is not a format"):
        Pose().process(inputs, tmp_path / "out", format="xlsx")


def test_resuming_skips_a_finished_video_and_keeps_the_ids_of_an_unfinished_one(blocks, tmp_path):
    frames = [scene((120, 50))] + [scene((20, 10), (120, 50))] * 3
    clip, out = save_video(tmp_path / "clip.mp4", frames), tmp_path / "out"

    def resume():
        return Pose().process(clip, out, format="json", detect_every=1, skip_existing=True)

    last = resume().done["clip/000003"]
    again = resume()
    assert (again.done, again.skipped) == ({}, ["clip"])

    last.unlink()
    (out / "clip/000000.json").write_text("kept")
    resume()
    people = sorted(read(last)["people"], key=lambda person: person["box"])
    assert [person["person_id"] for person in people] == [1, 0]
    assert (out / "clip/000000.json").read_text() == "kept"


def test_tiny_learns_and_places_joints_in_a_given_box(tiny_run):
    found, figure = losses(tiny_run("pose")), draw_stick_figure(np.random.default_rng(5))
    assert np.mean(found[-10:]) < 0.7 * np.mean(found[:10])
    pose = Pose(weights=tiny_run("pose"))
    [joints] = pose.predict(figure.image, boxes=bounding_box(figure.joints)).joints
    assert np.linalg.norm(joints[:, :2] - figure.joints[:, :2], axis=1).mean() < 8
    with pytest.raises(TheodoliteError, match="x0 < x1"):
        pose.predict(figure.image, boxes=[50, 50, 20, 20])


def test_the_shipped_weights_find_real_people(cli, reference, tmp_path):
    """Nine pictures only show that nothing is broken. The benchmarks score all of them."""
    folder = reference / "data/pose/coco"
    document = read(folder / "annotations/person_keypoints_val.json")
    images = [
        i | {"file_name": str(folder / "val" / i["file_name"])} for i in document["images"][1::5]
    ]
    people = [a for a in document["annotations"] if a["image_id"] in {i["id"] for i in images}]
    (tmp_path / "some.json").write_text(
        json.dumps(document | {"images": images, "annotations": people})
    )
    status, output, _ = cli("eval", "pose", "--data", tmp_path, "--json")
    assert (status, json.loads(output)["ap"] >= 30) == (0, True)


def test_tracking_and_files_follow_the_true_times(cli, blocks, tmp_path):
    """One hidden frame ends a track if it lasts for two seconds."""
    frames, times = [scene((20, 30)), scene(), scene(), scene((20, 30))], [0, 0.04, 2, 2.04]
    clip = record(tmp_path / "a.mkv", frames, times=times)
    results = [*Pose().track(clip, detect_every=1)]
    assert ([r.time_s for r in results], results[-1].ids.tolist()) == (times, [1])
    assert [*Pose().track(clip, detect_every=1, rate=25)][-1].ids.tolist() == [0]
    for format in "json", "coco":
        assert cli("pose", clip, "-o", tmp_path, "--format", format, "--detect-every", 1)[0] == 0
    assert [read(tmp_path / f"a/{n:06}.json")["time_s"] for n in range(4)] == times
    assert [person["time_s"] for person in read(tmp_path / "results.json")] == [0, 2.04]


def test_smoothing_does_not_lag_across_a_long_frame(blocks):
    def lag(time_s):
        update = Pose().tracker(smooth=True)
        start = update(scene((50, 30)), time_s=100).joints[0, 0, 0]
        return start + 1 - update(scene((51, 30)), time_s=100 + time_s).joints[0, 0, 0]

    assert lag(0.9) < 0.25 < 0.5 < lag(0.03)


def test_an_anamorphic_video_is_stretched_for_the_network_alone(blocks, tmp_path):
    frame = scene((20, 30))
    clip = record(tmp_path / "a.mp4", [np.repeat(frame, 2, axis=1)], aspect=Fraction(1, 2))
    [result], square = Pose().track(clip), Pose().predict(frame)
    assert result.image.shape[1] == 2 * frame.shape[1]
    assert_allclose(result.joints[..., :2], square.joints[..., :2] * [2, 1] + [0.5, 0], atol=1)
