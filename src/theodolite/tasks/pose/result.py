"""The people in an image, and the file formats that other programs read them from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, refuse_overwriting, write_atomically
from theodolite.io.images import encode_png
from theodolite.tasks.pose.drawing import (
    add_hands_and_faces,
    draw_controlnet,
    draw_keypoints,
    draw_skeletons,
)
from theodolite.tasks.pose.skeleton import (
    COCO,
    FEET,
    JOINTS,
    NECK,
    Skeleton,
    to_body_25,
    to_openpose,
)
from theodolite.tasks.pose.whole_body import FACE, LEFT_HAND, RIGHT_HAND, STANDARD, is_human

Format = Literal["overlay", "coco", "openpose", "controlnet", "json"]

FORMAT_VERSION = 1
_SUFFIXES = {
    "overlay": ".png",
    "controlnet": ".png",
    **dict.fromkeys(("json", "coco", "openpose"), ".json"),
}
_OPENPOSE_PARTS = {
    "face_keypoints_2d": (*FACE, "right_eye", "left_eye"),  # Its last two points are the pupils.
    "hand_left_keypoints_2d": LEFT_HAND,
    "hand_right_keypoints_2d": RIGHT_HAND,
}
_OPENPOSE_3D = [f"{part}_keypoints_3d" for part in ("pose", "face", "hand_left", "hand_right")]
_COCO_PARTS = {
    "keypoints": JOINTS,
    "foot_kpts": FEET,
    "face_kpts": FACE,
    "lefthand_kpts": LEFT_HAND,
    "righthand_kpts": RIGHT_HAND,
}
"""The lists of a COCO-WholeBody result."""


@dataclass(frozen=True, kw_only=True, eq=False)
class People:
    """The N people that a network found in one image, in that image's pixels."""

    joints: np.ndarray
    """(N, 17, 3) x, y and confidence, in COCO's order. At confidence 0, x and y are a guess."""
    scores: np.ndarray
    """(N,) confidence in each person, from 0 to about 1."""
    boxes: np.ndarray
    """(N, 4) bounding boxes as x0, y0, x1, y1."""
    necks: np.ndarray | None = None
    """(N, 3) x, y and confidence of each neck. Only OpenPose predicts them."""
    skeleton: Skeleton = COCO
    """The names of the K keypoints that the model predicts."""
    keypoints: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 3), np.float32))
    """(N, K, 3) like `joints`, for all of `skeleton`: with the feet, say."""

    def __post_init__(self) -> None:
        if self.skeleton == COCO:
            object.__setattr__(self, "keypoints", self.joints)

    @staticmethod
    def of(
        keypoints: np.ndarray, skeleton: Skeleton, *, scores: np.ndarray, boxes: np.ndarray
    ) -> "People":
        """Make people from the (N, K, 3) keypoints of any skeleton."""
        joints = skeleton.select(keypoints, JOINTS)
        return People(
            joints=joints, scores=scores, boxes=boxes, skeleton=skeleton, keypoints=keypoints
        )

    def __len__(self) -> int:
        return len(self.joints)

    def stretched(self, factor: float) -> "People":
        """The same people in an image that is `factor` times as wide."""

        def stretch(values: np.ndarray, columns: list[int]) -> np.ndarray:
            values = values.copy()
            values[..., columns] = (values[..., columns] + 0.5) * factor - 0.5
            return values

        necks = None if self.necks is None else stretch(self.necks, [0])
        joints, boxes = stretch(self.joints, [0]), stretch(self.boxes, [0, 2])
        keypoints = stretch(self.keypoints, [0])
        return replace(self, joints=joints, boxes=boxes, necks=necks, keypoints=keypoints)


@dataclass(frozen=True, kw_only=True, eq=False)
class PoseResult(People):
    """The people in one image, in pixels of the upright image. The top-left centre is (0, 0)."""

    image: np.ndarray
    """The input image, as (H, W, 3) uint8 RGB."""
    ids: np.ndarray | None = None
    """(N,) track IDs, which stay the same from frame to frame of a video. None for a photo."""
    time_s: float | None = None
    """When this frame is shown, in seconds from the start of its video. None for a photo."""
    sources: tuple[Path, ...] = ()
    """The input file, and then the weights. `save` will not overwrite them."""

    def summary(self) -> str:
        """Say how many people were found, such as "2 people"."""
        return describe_count(len(self))

    def openpose_joints(self, count: int = 18) -> np.ndarray:
        """Return (N, 18, 3) or (N, 25, 3) joints in OpenPose's order. Missing joints are zeros."""
        if count not in (18, 25):
            raise TheodoliteError(f"OpenPose's files have 18 or 25 joints, not {count}.")
        joints = to_openpose(_visible(self.joints))
        if self.necks is not None:
            joints[:, NECK] = self.necks
        if count == 25:
            joints = to_body_25(joints)
            joints[:, -len(FEET) :] = _visible(self.skeleton.select(self.keypoints, FEET))
        return joints

    def picture(self) -> np.ndarray:
        """Draw the skeletons over the photo, as (H, W, 3) uint8 RGB."""
        if self.skeleton == COCO:
            return draw_skeletons(self.image, self.openpose_joints(), ids=self.ids)
        return draw_keypoints(self.image, self.keypoints, self.skeleton, ids=self.ids)

    def controlnet(self) -> np.ndarray:
        """Draw the skeletons on black, as the RGB image that ControlNet takes."""
        if not is_human(self.skeleton):
            return draw_keypoints(np.zeros_like(self.image), self.keypoints, self.skeleton)
        canvas = draw_controlnet(self.openpose_joints(), self.image.shape[:2])
        add_hands_and_faces(canvas, self.keypoints, self.skeleton)
        return canvas

    def to_openpose(self, *, joints: int = 18) -> dict[str, Any]:
        """Convert to OpenPose's JSON, with the canvas size that ControlNet's editors need.

        A skeleton that is not human keeps its own keypoints and their order.
        """
        ids = [-1] * len(self) if self.ids is None else self.ids.tolist()
        body = self.openpose_joints(joints)
        lists = {"pose_keypoints_2d": body if is_human(self.skeleton) else self.keypoints}
        lists |= self._parts(_OPENPOSE_PARTS)
        people: list[dict[str, list]] = [
            {"person_id": [number]}
            | {name: [] for name in ("pose_keypoints_2d", *_OPENPOSE_PARTS, *_OPENPOSE_3D)}
            | {name: _rounded(_visible(points[index]).ravel()) for name, points in lists.items()}
            for index, number in enumerate(ids)
        ]
        height, width = self.image.shape[:2]
        return {"version": 1.3, "people": people, "canvas_width": width, "canvas_height": height}

    def to_coco(self, *, image_id: int = 0, file_name: str | None = None) -> list[dict[str, Any]]:
        """Convert to COCO results. Missing joints keep their guessed positions, for scoring.

        Feet, faces and hands get COCO-WholeBody's lists, so that `keypoints` has COCO's 17 joints.
        Any other skeleton is written whole, in its own order.
        """
        standard = any(self.skeleton.names == known.names for known in STANDARD)
        lists = self._parts(_COCO_PARTS) if standard else {"keypoints": self.keypoints}
        file_name = file_name or "".join(source.name for source in self.sources[:1])
        shared = {"image_id": image_id, "file_name": file_name, "category_id": 1} | self._time()
        return [
            shared
            | {name: _rounded(points[index].ravel()) for name, points in lists.items()}
            | {"score": float(score)}
            | self._id(index)
            for index, score in enumerate(self.scores)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Convert to our own JSON, which names each keypoint and leaves out the missing ones."""
        names = self.skeleton.names
        people = [
            self._id(index)
            | {"score": _rounded(self.scores[index]), "box": _rounded(self.boxes[index])}
            | {"joints": {name: _rounded(j) for name, j in zip(names, points, strict=True) if j[2]}}
            for index, points in enumerate(self.keypoints)
        ]
        height, width = self.image.shape[:2]
        header = {"format": FORMAT_VERSION, "width": width, "height": height}
        return header | self._time() | {"people": people}

    def encode(self, format: Format, *, joints: int = 18) -> bytes:
        """Return the bytes that `save` would write."""
        match format:
            case "overlay" | "controlnet":
                return encode_png(self.picture() if format == "overlay" else self.controlnet())
            case "openpose":
                return json.dumps(self.to_openpose(joints=joints)).encode()
        return json.dumps(self.to_coco() if format == "coco" else self.to_dict()).encode()

    def save(self, path: PathLike, *, format: Format | None = None, joints: int = 18) -> None:
        """Write a `.png` or `.json` file. The default formats are "overlay" and "openpose"."""
        path = Path(path)
        refuse_overwriting([path], self.sources)
        write_atomically({path: self.encode(format_of(path, format), joints=joints)})

    def _parts(self, parts: Mapping[str, Sequence[str]]) -> dict[str, np.ndarray]:
        """The keypoints of each of those parts of the body that the skeleton has."""
        return {
            key: self.skeleton.select(self.keypoints, names)
            for key, names in parts.items()
            if set(names) <= set(self.skeleton.names)
        }

    def _id(self, index: int) -> dict[str, int]:
        return {} if self.ids is None else {"person_id": int(self.ids[index])}

    def _time(self) -> dict[str, Any]:
        return {} if self.time_s is None else {"time_s": self.time_s}

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())


def describe_count(people: int) -> str:
    """Put a number of people into words."""
    return {0: "nobody was found", 1: "1 person"}.get(people, f"{people} people")


def suffix_of(format: Format) -> str:
    """Return the suffix of a format's files. Raise if there is no such format."""
    if format not in _SUFFIXES:
        raise TheodoliteError(f"'{format}' is not a format; choose {', '.join(_SUFFIXES)}.")
    return _SUFFIXES[format]


def format_of(path: Path, format: Format | None) -> Format:
    """Check that `format` suits the suffix of `path`. If it is None, choose it by that suffix."""
    format = format or ("openpose" if path.suffix.lower() == ".json" else "overlay")
    if path.suffix.lower() != suffix_of(format):
        raise TheodoliteError(f"cannot write {path}: {format} is a {suffix_of(format)} file.")
    return format


def _visible(points: np.ndarray) -> np.ndarray:
    return np.where(points[..., 2:] > 0, points, 0)


def _rounded(values: np.ndarray) -> Any:
    return np.asarray(values, float).round(3).tolist()
