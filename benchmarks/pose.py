"""Accuracy, time and memory of pose, beside the published OpenPose and its decoder.

The pictures are those in `data/pose/coco` under `THEODOLITE_REFERENCE`. The VGG network has
random weights, which take the same time as trained ones.
"""

import json
from functools import partial

import cv2
import numpy as np
from measuring import command, print_table, reference, run_parts, scores, timed
from PIL import Image
from skimage import data

from theodolite import Pose
from theodolite.inference.runtime import TorchRuntime
from theodolite.io.video import writing_video
from theodolite.tasks.pose.config import PRESETS
from theodolite.tasks.pose.data.datasets import find_pictures
from theodolite.tasks.pose.metrics import average_precision
from theodolite.tasks.pose.openpose import masks, targets
from theodolite.tasks.pose.openpose.augment import GREY
from theodolite.tasks.pose.openpose.config import OpenPoseConfig
from theodolite.tasks.pose.openpose.network import OpenPose, openpose_graph
from theodolite.tasks.pose.openpose.recipe import OpenPoseRecipe
from theodolite.tasks.pose.openpose.runner import find_people
from theodolite.tasks.pose.skeleton import FROM_COCO, guess_missing, to_openpose
from theodolite.training import override, train

NARROW = {
    "steps": 1000,
    "openpose": {"width": 0.25, "stages": 2, "batch_norm": True, "size": 184},
    "openpose_training": {"crop": 184, "augment": False},
    "batch.size": 2,
    "optimizer": {"name": "muon", "lr": 3e-3, "groups": {}},
    "schedule": {"kind": "cosine", "warmup": 20},
    "log_every": 100,
}
"""Changes to the published recipe, so that it learns ten pictures from scratch in minutes."""
KINDS = targets.affinity_fields, targets.heatmaps
coco = partial(reference, "pose", "coco")


def perfect_maps(picture, decoder):
    """A stand-in for the network that gives the targets of all labelled people, made once."""
    made = {}

    def run(seen):
        if not made:
            size, people = np.array(picture.size), to_openpose(picture.joints)
            unpadded = np.rint(size * 368 / (size[0] if decoder == "torch" else size.min()))
            ratios = (seen.shape[:2] if decoder == "mindspore" else unpadded) / size
            people[..., :2] = (people[..., :2] + 0.5) * ratios[::-1] - 0.5
            made["maps"] = np.concatenate([make(people, seen.shape[:2]) for make in KINDS])
        return made["maps"]

    return run


def decode_perfect_maps(picture, image, decoder):
    """Joints in COCO's order, scores, and the seconds of resizing and decoding."""
    run, config = perfect_maps(picture, decoder), OpenPoseConfig(decoder=decoder, scales=(1,))
    find_people(run, image, config)  # It makes the maps, which is not to be timed.
    (joints, person_scores), seconds = timed(find_people, run, image, config)
    return joints[:, FROM_COCO], person_scores, seconds


def decoders(_):
    """AP on perfect maps, with missing joints left at (0, 0) and with our guesses for them."""
    pictures, rows = find_pictures(coco(), splits=["val"]), []
    for decoder in "fine", "torch", "mindspore":
        found = [decode_perfect_maps(p, p.load(), decoder) for p in pictures]
        plain = average_precision(pictures, [(j, s) for j, s, _ in found])
        guessed = average_precision(pictures, [(guess_missing(j), s) for j, s, _ in found])
        seconds = np.mean([seconds for *_, seconds in found])
        rows.append(
            (decoder, f"{plain['ap']:.1f}", f"{guessed['ap']:.1f}", f"{1000 * seconds:.1f}")
        )
    print_table("Decoders on perfect maps", ("decoder", "AP", "with guesses", "ms a picture"), rows)


def accuracy(_):
    names, figures = ("ap", "ap50", "ap75", "ar"), scores("pose", "--data", coco())
    print_table("COCO's keypoint scores", names, [[f"{figures[name]:.1f}" for name in names]])


def speed(_):
    """Time the methods in turn on each picture. For the VGG network, only the forward pass."""
    pictures, default = find_pictures(coco(), splits=["val"]), Pose(device="cpu")
    network, turns = OpenPose().eval(), []
    network.draw_as_he()
    runtime = TorchRuntime(openpose_graph(network), "cpu")
    for picture in [pictures[0], *pictures]:
        image = picture.load()
        seen = np.rint(np.multiply(image.shape[:2], 368 / min(image.shape[:2]) / 8)).astype(int) * 8
        vgg = timed(runtime, cv2.resize(image, seen[::-1].tolist())[None])[1]
        decoder = decode_perfect_maps(picture, image, "fine")[2]
        turns.append((vgg, timed(default.predict, image)[1], decoder))
    seconds, names = np.mean(turns[1:], axis=0), ("VGG network", "default", "fine decoder")
    rows = [(n, f"{s:.4f}", f"{s / seconds[0]:.3f}") for n, s in zip(names, seconds, strict=True)]
    frames = [*panning(cv2.cvtColor(data.camera(), cv2.COLOR_GRAY2RGB), 48)]
    for name, run in ("photos", partial(map, default.predict)), ("video", default.track):
        each = timed(lambda run=run: [*run(frames)])[1] / len(frames)
        rows.append((f"default, one panning shot as {name}", f"{each:.4f}", ""))
    print_table("Time", ("", "seconds a picture", "against the VGG network"), rows)


def panning(image, count):
    for number in range(count):
        left = abs(number % 80 - 40)
        yield np.ascontiguousarray(
            image[: len(image) // 2 * 2, left : left + image.shape[1] // 2 * 2 - 40]
        )


def video(folder):
    rows, image = [], cv2.resize(data.astronaut(), (400, 360))
    for count in 100, 1000:
        with writing_video(clip := folder / f"{count}.mp4", 30) as write:
            for frame in panning(image, count):
                write(frame)
        rows.append((count, command("pose", clip, "-o", folder / "out", "--device", "cpu")["peak"]))
    print_table("The command's memory", ("frames", "peak MB"), rows)


def targets_share(_):
    """Time one sample's targets against the published network's forward and backward passes."""
    recipe = OpenPoseRecipe(override(PRESETS["published"](), {"data.root": str(coco())}))
    model, turns = recipe.build_model(), []
    for picture in recipe.training[:60:6]:
        sample, loading = timed(recipe.transform, picture, None)
        people = to_openpose(picture.joints) * [*[368 / max(picture.size)] * 2, 1]
        making = sum(timed(make, people, (368, 368))[1] for make in KINDS)
        batch = recipe.collate([sample])
        step = timed(lambda batch=batch: sum(recipe.loss(model, batch, None).values()).backward())
        turns.append((making, loading, step[1]))
    seconds, names = np.mean(turns[1:], axis=0), ("targets", "the whole sample", "both passes")
    rows = [
        (n, f"{1000 * s:.1f}", f"{s / seconds[2]:.2%}") for n, s in zip(names, seconds, strict=True)
    ]
    print_table("Training OpenPose", ("", "ms a sample", "of the passes"), rows)


def learning(folder):
    """A quarter-width network of two stages, on the first ten pictures of several large people."""
    chosen = [
        picture
        for picture in find_pictures(coco(), splits=["train"])
        if len(picture.areas) > 1
        and masks.usable(picture).all()
        and picture.areas.min() > (0.15 * max(picture.size)) ** 2
    ][:10]
    document, ids = json.loads(chosen[0].source.read_text()), {picture.id for picture in chosen}
    document["annotations"] = [a for a in document["annotations"] if a["image_id"] in ids]
    document["images"] = []
    for picture in chosen:
        # Training fits the long side and prediction the short one. On squares they agree.
        side, name = max(picture.size), f"{picture.id}.png"
        square = Image.new("RGB", (side, side), GREY)
        square.paste(Image.fromarray(picture.load()))
        square.save(folder / name)
        document["images"] += [{"id": picture.id, "file_name": name, "height": side, "width": side}]
    (ten := folder / "ten.json").write_text(json.dumps(document))
    config = override(PRESETS["published"](), NARROW, {"data.root": str(ten)})
    train(OpenPoseRecipe, config, folder / "narrow")
    figures = scores("pose", "--data", ten, "--weights", folder / "narrow")
    row = [f"{figures[name]:.1f}" for name in ("ap50", "ap")]
    print_table("A narrow OpenPose, on its ten pictures", ("AP50", "AP"), [row])


if __name__ == "__main__":
    run_parts(__doc__, accuracy, decoders, speed, targets_share, video, learning)
