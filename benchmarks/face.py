"""Accuracy, time and memory of heads, beside the mean head and MICA's iResNet-100.

The iResNet has random weights, which take the same time as trained ones.
"""

import json
from statistics import median

import cv2
import numpy as np
import torch
from measuring import command, print_table, reference, run_parts, scores, timed
from PIL import Image
from scipy.spatial.transform import Rotation
from skimage import data

from theodolite import Face, PointCloud
from theodolite.io.images import read_image
from theodolite.io.meshes import read_mesh
from theodolite.tasks.face.alignment import fit_similarity, transform
from theodolite.tasks.face.metrics import METRICAL, SCALE_FREE, scan_distances
from theodolite.tasks.face.mica.iresnet import IResNet


def accuracy(_, *flags):
    figures = scores("face", "--data", reference("face"), *flags)
    rows = [
        (name, *("{median:.2f} / {mean:.2f}".format(**one) for one in (ours, ours["mean_head"])))
        for name, ours in figures.items()
        if isinstance(ours, dict) and "mean_head" in ours
    ]
    print_table("Median / mean mm to the scan", ("scan", "ours", "mean head"), rows)
    names = "same_person_mm", "other_person_mm", "matched_percent"
    print_table("Two photos of each person", names, [[f"{figures[name]:.2f}" for name in names]])


def views(_):
    """One head from all the renders of each scan, and the yaw that is found in each render."""
    face, rows = Face(device="cpu"), []
    for folder in sorted(reference("face", "scans").iterdir()):
        scan, renders = np.load(folder / "scan.npz"), sorted(folder.glob("render_*.png"))
        head = face.fuse(renders)
        truth = scan["eval_points"], scan["landmarks7"]
        errors = scan_distances(*truth, head, head.landmarks7, SCALE_FREE)
        turned = [face.predict(path).views[0].yaw_deg for path in renders if "30_" in path.name]
        rows.append((folder.name, f"{errors.mean():.2f}", *(f"{yaw:.1f}" for yaw in turned)))
    print_table("Five renders together", ("scan", "mean mm", "yaw at -30", "yaw at 30"), rows)


def ict(folder):
    """Train for the ICT model, and score that."""
    head = "--head-model", reference("face", "head_model/ict_head.npz")
    people = "--data", reference("face", "people_train")
    command("train", "face", *head, *people, "-o", folder)
    accuracy(folder, *head, "--weights", folder)


def scans(folder):
    """Fit the front half of each scan, turned at random, with 1 mm of noise, in metres."""
    rows, rng = [], np.random.default_rng(0)
    for name in "james", "lee":
        scan = np.load(reference("face", "scans", name, "scan.npz"))
        points = scan["eval_points"]
        front = points[points[:, 2] > np.median(points[:, 2])]
        noisy = Rotation.random(random_state=rng).apply(front + rng.normal(0, 1, front.shape))
        PointCloud(positions=noisy / 1000).save(folder / f"{name}.ply")
        cost = command("face", folder / f"{name}.ply", "-o", folder, "--device", "cpu")
        head = read_mesh(folder / name / "mesh.ply"), np.load(folder / name / "kpt7.npy")
        errors = scan_distances(points, scan["landmarks7"], *head, METRICAL)
        figures = f"{np.median(errors):.2f} / {errors.mean():.2f}", f"{cost['cpu_seconds']:.1f}"
        rows.append((name, *figures, f"{cost['peak']:.0f}"))
    print_table("A head from a scan", ("scan", "median / mean mm", "CPU seconds", "peak MB"), rows)


def trust(_):
    """Regress people's true landmarks on the predicted ones, to choose `mapper.trust`."""
    face, people = Face(device="cpu", head_model="anny"), reference("face", "people_train")
    head, pairs = face.head_model, []
    mean = head.landmarks7(head.mean)[:, :2] * [1, -1]
    for name, outline in np.load(people / "london_neutral_points189.npz").items():
        if (people / name).is_dir():
            identity = face.predict(people / name / "neutral.jpg").identity
            predicted = head.landmarks7(head.vertices(identity / face.model.mapper.config.trust))
            both = predicted[:, :2] * [1, -1], outline[[18, 22, 23, 27, 55, 87, 93]]
            pairs.append([transform(fit_similarity(seven, mean), seven) for seven in both])
    predicted, true = (pairs - np.mean(pairs, axis=0)).swapaxes(0, 1).reshape(2, -1)
    row = (
        f"{predicted @ true / (predicted @ predicted):.2f}",
        f"{np.corrcoef(predicted, true)[0, 1]:.2f}",
    )
    print_table("Seven landmarks of the training people", ("slope", "correlation"), [row])


def detector(_):
    """Recall of faces with a visible nose and eyes 20 px apart, to half the eye distance."""
    detect, faces, best_errors, false_positives, listed = (
        Face(device="cpu").model.detector,
        0,
        [],
        0,
        0,
    )
    for file in sorted(reference("pose", "coco").glob("**/*.json")):
        document = json.loads(file.read_text())
        for image in document["images"]:
            people = [one for one in document["annotations"] if one["image_id"] == image["id"]]
            joints = np.reshape([one["keypoints"] for one in people], (-1, 17, 3))[:, [2, 1, 0]]
            gaps = np.linalg.norm(joints[:, 0, :2] - joints[:, 1, :2], axis=1)
            clear = (joints[..., 2] == 2).all(axis=1) & (gaps >= 20)
            complete = image.get("all_persons_listed", False)
            if "original_size" in image or not (clear.any() or complete):
                continue
            path = next(reference("pose", "coco").glob(f"*/{image['file_name']}"))
            found = detect(read_image(path), thorough=True)[0]
            for truth, gap in zip(joints[clear, :, :2], gaps[clear], strict=True):
                errors = np.linalg.norm(found[:, :3] - truth, axis=2).mean(axis=1) / gap
                faces, best_errors = faces + 1, [*best_errors, errors.min(initial=np.inf)]
            if complete:
                corners, sides = np.split(np.array([one["bbox"] for one in people]), 2, axis=1)
                offsets = found.mean(axis=1)[:, None] - corners
                false_positives += int(
                    (~((offsets >= 0) & (offsets <= sides)).all(axis=2).any(axis=1)).sum()
                )
                listed += 1
    portraits = sorted(reference("face", "people").glob("*/*.jpg"))
    hits = [miss for miss in best_errors if miss < 0.5]
    rows = [
        (
            "portraits",
            f"{sum(len(detect(read_image(p))[0]) > 0 for p in portraits)} of {len(portraits)}",
        ),
        ("COCO's clear faces", f"{len(hits)} of {faces}"),
        ("median error, in eye distances", f"{median(hits):.2f}"),
        ("outside every person's box", f"{false_positives} in {listed} pictures"),
    ]
    print_table("The detector", ("what", "found"), rows)


@torch.inference_mode()
def speed(_):
    face, encoder, crop = Face(device="cpu"), IResNet().eval(), torch.randn(1, 3, 112, 112)
    portraits = [read_image(p) for p in sorted(reference("face", "people").glob("*/neutral.jpg"))]
    turns = [(timed(encoder, crop)[1], timed(face.predict, p)[1]) for p in portraits][1:]
    row = [f"{median(seconds):.3f}" for seconds in zip(*turns, strict=True)]
    row.append(f"{median(ours / theirs for theirs, ours in turns):.2f}")
    print_table("Seconds", ("one iResNet-100 pass", "from a portrait to a head", "ratio"), [row])


def memory(folder):
    photo = cv2.resize(data.astronaut()[:300, :450], (6000, 4000), interpolation=cv2.INTER_CUBIC)
    Image.fromarray(photo).save(folder / "large.jpg")
    peak = command("face", folder / "large.jpg", "-o", folder, "--device", "cpu")["peak"]
    print_table("The command's memory", ("photo", "peak MB"), [("6000 x 4000", peak)])


if __name__ == "__main__":
    run_parts(__doc__, accuracy, views, scans, trust, detector, speed, memory, ict)
