"""Stereo pairs whose answer is known by construction."""

import cv2
import numpy as np
from PIL import Image


def texture(height, width, seed=0):
    """Colour noise with detail at every scale."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.random((height // step + 2, width // step + 2, 3)), (width, height))
        for step in (1, 3, 9)
    ]
    return (255 * np.mean(layers, axis=0)).astype(np.uint8)


def wall(disparity, height=96, width=192, seed=0):
    """A textured wall that faces the cameras."""
    margin = abs(disparity)
    wide = texture(height, width + 2 * margin, seed)
    return tuple(wide[:, start : start + width].copy() for start in (margin, margin + disparity))


def box_on_wall(far=6, near=22, height=128, width=256):
    """A square before a wall: the left view, the right view and the true disparity."""
    left, right = wall(far, height, width)
    truth = np.full((height, width), far, np.float32)
    rows, start, side = slice(height // 4, height // 4 + height // 2), width // 2 - 20, height // 2
    face = texture(height // 2, side, seed=1) // 2 + np.uint8([120, 0, 0])
    left[rows, start : start + side] = face
    right[rows, start - near : start - near + side] = face
    truth[rows, start : start + side] = near
    return left, right, truth


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(path)
    return path


def save_pair(folder, pair):
    return save(folder / "left.png", pair[0]), save(folder / "right.png", pair[1])


def save_pfm(path, values, scale="-1.0"):
    path.parent.mkdir(parents=True, exist_ok=True)
    order = "<f4" if scale.startswith("-") else ">f4"
    header = f"Pf\n{values.shape[1]} {values.shape[0]}\n{scale}\n"
    path.write_bytes(header.encode() + values[::-1].astype(order).tobytes())
    return path


def save_kitti(folder, scenes):
    """(left, right, truth) triples, laid out as KITTI 2015."""
    for number, (left, right, truth) in enumerate(scenes):
        pictures = {"image_2": left, "image_3": right, "disp_occ_0": np.uint16(truth * 256)}
        for kind, picture in pictures.items():
            save(folder / "training" / kind / f"{number:06}_10.png", picture)
    return folder


def save_video(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def bad(disparity, truth, threshold=2):
    """The percentage of labelled pixels that are off by more than `threshold`."""
    truth = np.broadcast_to(truth, disparity.shape)
    return 100 * np.mean(~(np.abs(disparity - truth) <= threshold)[np.isfinite(truth)])
