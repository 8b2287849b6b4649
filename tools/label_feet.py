"""Add model-labelled heels and big toes to a COCO keypoint file, as COCO-WholeBody's `foot_kpts`.

MediaPipe's landmark model (Apache-2.0) sees each person upright and centred. A foot is kept only
if the model puts its knee and its ankle where the file does. `--mend-sides` first exchanges left
and right labels that the model clearly contradicts. Run it in an environment of its own:

    pip install ai-edge-litert opencv-python-headless && pip install --no-deps mediapipe==0.10.21
    python tools/label_feet.py annotations.json pictures/ labelled.json
"""

import argparse
import json
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

MODEL = "mediapipe/modules/pose_landmark/pose_landmark_full.tflite"
SIDE = 256
SHOULDERS, HIPS = [5, 6], [11, 12]
OUR_LEGS = ((13, 15), (14, 16))
"""COCO's knee and ankle, left and then right."""
THEIR_LEGS = ((25, 27, 31, 29), (26, 28, 32, 30))
"""MediaPipe's knee, ankle, toe and heel."""
MAX_MISS = np.array([0.3, 0.2])
"""How far the model's knee and ankle may be from the file's, in lengths of the shin."""
HALVES = {5: (11, 0.3), 11: (23, 0.18)}
"""Where the six joints of the arms, and of the legs, start in COCO's order. With each go their
start in MediaPipe's order, and the least width of the shoulders or hips, in lengths of the torso.
A narrower person is seen from the side, where the model is no better than the labels."""
OTHER_SIDE = [1, 0, 3, 2, 5, 4]


def landmarks(model: Interpreter, image: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Run the model on one person. Return (39, 3) x, y and the logit of being visible."""
    centre = joints[HIPS, :2].mean(0)
    x, y = centre - joints[SHOULDERS, :2].mean(0)
    reach = np.linalg.norm(joints[joints[:, 2] > 0, :2] - centre, axis=1).max()
    radius = 1.25 * max(1.15 * reach, 1.6 * np.hypot(x, y))
    matrix = cv2.getRotationMatrix2D(centre, -np.degrees(np.arctan2(x, y)), SIDE / 2 / radius)
    matrix[:, 2] += SIDE / 2 - centre
    crop = cv2.warpAffine(image, matrix, (SIDE, SIDE))
    model.set_tensor(model.get_input_details()[0]["index"], crop[None].astype(np.float32) / 255)
    model.invoke()
    found = model.get_tensor(model.get_output_details()[0]["index"]).reshape(-1, 5)
    points = cv2.transform(found[None, :, :2] - 0.5, cv2.invertAffineTransform(matrix))[0]
    return np.column_stack([points, found[:, 3]])


def torso_length(joints: np.ndarray) -> float:
    return float(np.linalg.norm(joints[HIPS, :2].mean(0) - joints[SHOULDERS, :2].mean(0)))


def swapped_halves(found: np.ndarray, joints: np.ndarray) -> set[int]:
    """The keys of `HALVES` that fit the model better with sides exchanged, if one clearly does."""
    torso, swapped, clear = torso_length(joints), set(), False
    for ours, (theirs, width) in HALVES.items():
        given, seen = joints[ours : ours + 6], found[theirs : theirs + 6, :2]
        kept, exchanged = (
            np.linalg.norm(points - given[:, :2], axis=1)[given[:, 2] > 0]
            for points in (seen, seen[OTHER_SIDE])
        )
        wide = np.linalg.norm(seen[0] - seen[1]) > width * torso
        close = exchanged.mean() < min(0.25 * torso, 0.5 * kept.mean())
        if exchanged[:2].sum() < kept[:2].sum() and exchanged.sum() < kept.sum():
            swapped.add(ours)
            clear |= wide and close
    return swapped if clear else set()


def mend_sides(
    model: Interpreter, image: np.ndarray, joints: np.ndarray, found: np.ndarray
) -> bool:
    """Exchange sides in place, where the model contradicts them in the mirrored picture too."""
    if halves := swapped_halves(found, joints):
        mirrored = joints * [-1, 1, 1] + [image.shape[1] - 1, 0, 0]
        mirrored[5:] = mirrored[5:].reshape(6, 2, 3)[:, ::-1].reshape(12, 3)
        halves &= swapped_halves(landmarks(model, image[:, ::-1], mirrored), mirrored)
    for start in halves:
        joints[start : start + 6] = joints[start : start + 6][OTHER_SIDE]
    return bool(halves)


def agreed_feet(found: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Return (2, 3, 3): each foot's big toe, small toe and heel. The model has no small toe."""
    feet, torso = np.zeros((2, 3, 3)), torso_length(joints)
    for foot, ours, theirs in zip(feet, OUR_LEGS, THEIR_LEGS, strict=True):
        given, leg = joints[list(ours)], found[list(theirs)]
        shin = max(np.linalg.norm(given[0, :2] - given[1, :2]), 0.5 * torso)
        misses = np.linalg.norm(leg[:2, :2] - given[:, :2], axis=1)
        if given[:, 2].all() and (misses < MAX_MISS * shin).all() and (leg[1:, 2] > 0).all():
            foot[[0, 2]] = np.column_stack([leg[2:, :2], [2, 2]])
    return feet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "annotations", "pictures", "output":
        parser.add_argument(name, type=Path)
    parser.add_argument("--mend-sides", action="store_true")
    arguments = parser.parse_args()
    model = Interpreter(str(distribution("mediapipe").locate_file(MODEL)))
    model.allocate_tensors()

    document = json.loads(arguments.annotations.read_text(encoding="utf-8"))
    names = {image["id"]: image["file_name"] for image in document["images"]}
    count = mended = 0
    for record in document["annotations"]:
        joints, feet = np.reshape(record["keypoints"], (17, 3)).astype(float), np.zeros((2, 3, 3))
        if joints[SHOULDERS + HIPS, 2].all() and joints[15:, 2].any():
            image = cv2.imread(str(arguments.pictures / names[record["image_id"]]))[..., ::-1]
            found = landmarks(model, image, joints)
            if arguments.mend_sides and mend_sides(model, image, joints, found):
                record["keypoints"], mended = joints.ravel().tolist(), mended + 1
            feet = agreed_feet(found, joints)
        record["foot_kpts"] = feet.round(1).ravel().tolist()
        count += np.count_nonzero(feet[:, 0, 2])
    arguments.output.write_text(json.dumps(document), encoding="utf-8")
    print(f"{count} feet of {len(document['annotations'])} people; {mended} had sides exchanged")


if __name__ == "__main__":
    main()
