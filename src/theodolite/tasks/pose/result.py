"""The people in a picture, and the files that other programs read them from."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, refuse_overwriting, write_atomically
from theodolite.io.images import encode_png
from theodolite.tasks.pose.drawing import draw_controlnet, draw_skeletons
from theodolite.tasks.pose.people import People
from theodolite.tasks.pose.skeleton import JOINTS, NECK, to_body_25, to_openpose

Format = Literal["overlay", "coco", "openpose", "controlnet", "json"]

FORMAT_VERSION = 1
_SUFFIXES = {
    "overlay": ".png",
    "controlnet": ".png",
    **dict.fromkeys(("json", "coco", "openpose"), ".json"),
}
_EMPTY_LISTS = (
    *(f"{part}_keypoints_2d" for part in ("face", "hand_left", "hand_right")),
    *(f"{part}_keypoints_3d" for part in ("pose", "face", "hand_left", "hand_right")),
)


@dataclass(frozen=True, kw_only=True, eq=False)
class PoseResult(People):
    """People in pixels of the upright picture, whose top-left pixel's centre is (0, 0)."""

    image: np.ndarray
    """(H, W, 3) uint8 RGB."""
    ids: np.ndarray | None = None
    """(N,) in a video: each person's number, the same from frame to frame."""
    sources: tuple[Path, ...] = ()
    """The input file, which `save` will not overwrite."""

    def openpose_joints(self, count: int = 18) -> np.ndarray:
        """(N, 18, 3) or (N, 25, 3) in OpenPose's order, with zeros for a joint that is not seen."""
        if count not in (18, 25):
            raise TheodoliteError(f"OpenPose's files have 18 or 25 joints, not {count}.")
        joints = to_openpose(np.where(self.joints[..., 2:] > 0, self.joints, 0))
        if self.necks is not None:
            joints[:, NECK] = self.necks
        return joints if count == 18 else to_body_25(joints)

    def picture(self) -> np.ndarray:
        """The skeletons over the photo, as RGB."""
        return draw_skeletons(self.image, self.openpose_joints(), ids=self.ids)

    def controlnet(self) -> np.ndarray:
        """The skeletons on black, as RGB."""
        return draw_controlnet(self.openpose_joints(), self.image.shape[:2])

    def to_openpose(self, *, joints: int = 18) -> dict[str, Any]:
        """CMU's JSON, with the size of the canvas that ControlNet's editors want."""
        ids = [-1] * len(self) if self.ids is None else self.ids.tolist()
        people: list[dict[str, list]] = [
            {"person_id": [number], "pose_keypoints_2d": _plain(person.ravel())}
            | {name: [] for name in _EMPTY_LISTS}
            for number, person in zip(ids, self.openpose_joints(joints), strict=True)
        ]
        height, width = self.image.shape[:2]
        return {"version": 1.3, "people": people, "canvas_width": width, "canvas_height": height}

    def to_coco(self, *, image_id: int = 0, file_name: str | None = None) -> list[dict[str, Any]]:
        """COCO's results. They keep the guesses for unseen joints, as its metric wants."""
        file_name = file_name or "".join(source.name for source in self.sources)
        shared = {"image_id": image_id, "file_name": file_name, "category_id": 1}
        return [
            shared | {"keypoints": _plain(joints.ravel()), "score": float(score)} | self._id(index)
            for index, (joints, score) in enumerate(zip(self.joints, self.scores, strict=True))
        ]

    def to_dict(self) -> dict[str, Any]:
        """Our own JSON, which names each joint and leaves out those that are not seen."""
        people = [
            self._id(index)
            | {"score": _plain(self.scores[index]), "box": _plain(self.boxes[index])}
            | {"joints": {name: _plain(j) for name, j in zip(JOINTS, joints, strict=True) if j[2]}}
            for index, joints in enumerate(self.joints)
        ]
        height, width = self.image.shape[:2]
        return {"format": FORMAT_VERSION, "width": width, "height": height, "people": people}

    def encode(self, format: Format, *, joints: int = 18) -> bytes:
        """The bytes that `save` would write."""
        match format:
            case "overlay" | "controlnet":
                return encode_png(self.picture() if format == "overlay" else self.controlnet())
            case "openpose":
                return json.dumps(self.to_openpose(joints=joints)).encode()
        return json.dumps(self.to_coco() if format == "coco" else self.to_dict()).encode()

    def save(self, path: PathLike, *, format: Format | None = None, joints: int = 18) -> None:
        """Write a `.png` or a `.json` file. Without a `format`: the overlay, or CMU's JSON."""
        path = Path(path)
        refuse_overwriting([path], self.sources)
        write_atomically({path: self.encode(format_of(path, format), joints=joints)})

    def _id(self, index: int) -> dict[str, int]:
        return {} if self.ids is None else {"person_id": int(self.ids[index])}

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())


def format_of(path: Path, format: Format | None) -> Format:
    """The format to write to `path`: the one asked for, if it fits, or else the suffix's own."""
    format = format or ("openpose" if path.suffix.lower() == ".json" else "overlay")
    if format not in _SUFFIXES:
        raise TheodoliteError(f"'{format}' is not a format; choose {', '.join(_SUFFIXES)}.")
    if path.suffix.lower() != _SUFFIXES[format]:
        raise TheodoliteError(f"cannot write {path}: {format} is a {_SUFFIXES[format]} file.")
    return format


def _plain(values: np.ndarray) -> Any:
    return np.asarray(values, float).round(3).tolist()
