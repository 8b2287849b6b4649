"""Carry the London set's 189 points from each neutral photo to the smiling one, model-labelled.

MediaPipe's face landmark model (Apache-2.0) says how each part of the face moved. Optical flow
then corrects all but the lips. Run it in an environment of its own:

    pip install ai-edge-litert opencv-python-headless && pip install --no-deps mediapipe==0.10.21
    python tools/label_smiles.py london/ smiles.npz
"""

import argparse
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

MODEL = "mediapipe/modules/face_landmark/face_landmark.tflite"
SIDE = 192
UPPER_EDGE, LOWER_EDGE = [*range(94, 99)], [*range(99, 104)]
LIPS = [*range(87, 109)]
THEIR_UPPER_EDGE = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308]
THEIR_LOWER_EDGE = [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308]
CROPS = 8
"""The model's output is averaged over this many slightly different crops."""


def landmarks(model: Interpreter, image: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Find MediaPipe's (468, 2) points of the face that is near London's `outline`."""
    rng, found = np.random.default_rng(0), []
    box = outline[[109, 112, 129, 73, 80]]
    for _ in range(CROPS):
        centre = (box.min(0) + box.max(0)) / 2 + rng.normal(0, 3, 2)
        zoom = SIDE / (rng.uniform(1.55, 1.75) * np.ptp(box, axis=0).max())
        matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 3), zoom)
        matrix[:, 2] += SIDE / 2 - centre
        crop = cv2.warpAffine(cv2.blur(image, (3, 3)), matrix, (SIDE, SIDE))[None, ..., ::-1]
        model.set_tensor(model.get_input_details()[0]["index"], crop.astype(np.float32) / 255)
        model.invoke()
        points = model.get_tensor(model.get_output_details()[0]["index"]).reshape(1, -1, 3)
        found.append(cv2.transform(points[..., :2].copy(), cv2.invertAffineTransform(matrix))[0])
    return np.mean(found, axis=0)


def moves_at(points: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Interpolate the moves of some points at others, by inverse distance."""
    weights = 1 / (np.square(points[:, None] - before).sum(axis=2) + 1) ** 2
    return weights @ (after - before) / weights.sum(axis=1, keepdims=True)


def carry(
    model: Interpreter, first: np.ndarray, second: np.ndarray, outline: np.ndarray
) -> np.ndarray:
    """Move `outline` from the first photo to the second."""
    before = landmarks(model, first, outline)
    shift = (landmarks(model, second, outline) - before).mean(axis=0)
    after = landmarks(model, second, outline + shift)
    moves = moves_at(outline, before, after)
    for ours, theirs in (UPPER_EDGE, THEIR_UPPER_EDGE), (LOWER_EDGE, THEIR_LOWER_EDGE):
        moves[ours] = moves_at(outline[ours], before[theirs], after[theirs])

    height, width = first.shape[:2]
    grid = np.dstack(np.meshgrid(*((np.arange(64) + 0.5) * n / 64 - 0.5 for n in (width, height))))
    rough = moves_at(grid.reshape(-1, 2), before, after).reshape(grid.shape)
    rough = cv2.resize(rough, (width, height)).astype(np.float32)
    pixels = np.dstack(np.meshgrid(range(width), range(height))).astype(np.float32)
    undone = cv2.remap(second, pixels + rough, None, cv2.INTER_CUBIC)
    tracker = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    tracker.setFinestScale(0)
    flow = tracker.calc(*(cv2.cvtColor(x, cv2.COLOR_BGR2GRAY) for x in (first, undone)), None)
    x, y = outline.round().astype(int).clip(0, [width - 1, height - 1]).T
    tracked = (rough + flow)[y, x]
    tracked[LIPS] = moves[LIPS]
    return outline + tracked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "people", "output":
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    model = Interpreter(str(distribution("mediapipe").locate_file(MODEL)))
    model.allocate_tensors()
    smiles = {}
    for name, outline in np.load(arguments.people / "london_neutral_points189.npz").items():
        photos = [arguments.people / name / f"{look}.jpg" for look in ("neutral", "smiling")]
        if all(photo.exists() for photo in photos):
            smiles[name] = carry(model, *(cv2.imread(str(photo)) for photo in photos), outline)
    np.savez(arguments.output, **smiles)
    print(f"{len(smiles)} smiles")


if __name__ == "__main__":
    main()
