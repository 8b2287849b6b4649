"""ROS 1 bags, ROS 2 bags and MCAP files, through the `rosbags` package."""

import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.optional import require
from theodolite.geometry.camera import Camera
from theodolite.geometry.rig import Lens
from theodolite.io.calibration import read_rig, ros
from theodolite.io.calibration.entries import Entries
from theodolite.io.sequences.recording import Capture, Recording, failed_capture, match_times
from theodolite.io.sequences.ros_images import decode_image, is_depth

BAG_SUFFIXES = ".bag", ".mcap", ".db3"
_IMAGE_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
_RIGHT_OF = {"left": "right", "cam0": "cam1", "infra1": "infra2", "fisheye1": "fisheye2"}
_QUEUE = 30
"""How many messages of one topic may be recorded before their partners."""


@dataclass(frozen=True)
class _Topic:
    name: str
    count: int
    is_depth: bool
    info: Any
    """Its `CameraInfo` message, or None."""

    @property
    def is_rectified(self) -> bool:
        return "rect" in self.name

    @property
    def lens(self) -> Lens | None:
        return self.info and ros.parse_lens(Entries(self.info), rectified=self.is_rectified)


def is_bag(path: Path) -> bool:
    """Whether a path is a bag file, or the folder of a ROS 2 bag."""
    return (path / "metadata.yaml").is_file() or path.suffix.lower() in BAG_SUFFIXES


def open_bag(path: Path, *, stereo: bool | None, topics: Sequence[str]) -> Recording:
    """The recording in a bag: depth with any colour if it has depth, and else a stereo pair."""
    found = _list_topics(path)
    listing = f"Its image topics are: {', '.join(found) or 'none'}."
    if unknown := [name for name in topics if name not in found]:
        raise TheodoliteError(f"{path} has no images on {unknown[0]}. {listing}")
    usable = [found[name] for name in topics] or [*found.values()]
    depths = [topic for topic in usable if topic.is_depth]
    pictures = [topic for topic in usable if not topic.is_depth]
    if depths and not stereo:
        depth = max(
            depths, key=lambda topic: bool(re.search("aligned|registered|_to_", topic.name))
        )
        if not topics:  # An infrared picture shows the projector's dots, which move with it.
            pictures = [p for p in pictures if not re.search(r"infra|/ir\b|confidence", p.name)]
        colour = max(
            pictures,
            key=lambda p: (bool(re.search("rgb|colou?r", p.name)), _shared(p.name, depth.name)),
            default=None,
        )
        return _depth_recording(path, colour, depth)
    pairs = [(pictures[0], pictures[1])] if len(topics) == len(pictures) == 2 else []
    for left in pictures:
        partner = re.sub("|".join(_RIGHT_OF), lambda side: _RIGHT_OF[side[0]], left.name)
        if partner != left.name and partner in found:
            pairs.append((left, found[partner]))
    if not pairs or stereo is False:
        wanted = {True: "stereo pair", False: "depth images", None: "depth images or stereo pair"}
        raise TheodoliteError(f"{path} has no {wanted[stereo]}; choose with --topic. {listing}")
    return _stereo_recording(path, *pairs[0], is_calibrated=bool(stereo))


def _depth_recording(path: Path, colour: _Topic | None, depth: _Topic) -> Recording:
    """Both views are resampled into one pinhole camera: the colour camera, without distortion."""
    colour_lens = (colour and colour.lens) or depth.lens
    depth_lens = depth.lens or colour_lens
    camera = None
    if colour_lens and depth_lens:
        camera = colour_lens.camera
        (height, width), (_, depth_width) = camera.size, depth_lens.camera.size  # type: ignore[misc]
        if depth_width < width:  # Enlarging the depth would add nothing.
            camera = camera.resized((round(height * depth_width / width), depth_width))
    resample_colour = _resampler(colour_lens, camera, cv2.INTER_LINEAR)
    resample_depth = _resampler(depth_lens, camera, cv2.INTER_NEAREST)

    def read(depth_message: Any, colour_message: Any) -> tuple[np.ndarray | None, np.ndarray]:
        picture = colour_message and resample_colour(decode_image(colour_message))
        return picture, resample_depth(decode_image(depth_message))

    return Recording(
        captures=partial(_captures, path, depth, colour, read, 0.75),
        length=depth.count,
        is_stereo=False,
        files=_files(path),
        intrinsics=camera,
    )


def _stereo_recording(path: Path, left: _Topic, right: _Topic, *, is_calibrated: bool) -> Recording:
    rig = None
    if left.info and right.info and not is_calibrated:
        try:
            rig = read_rig([left.info, right.info])
        except TheodoliteError as error:
            raise TheodoliteError(f"{path}: {error} Or give --calibration.") from error
        rig = replace(rig, lenses=None) if left.is_rectified else rig

    def read(left_message: Any, right_message: Any) -> tuple[np.ndarray, np.ndarray]:
        return decode_image(left_message), decode_image(right_message)

    return Recording(
        captures=partial(_captures, path, left, right, read, 0.2),
        length=left.count,
        is_stereo=True,
        files=_files(path),
        calibration=rig,
    )


def _resampler(
    lens: Lens | None, camera: Camera | None, interpolation: int
) -> Callable[[np.ndarray], np.ndarray]:
    """A function that turns the pictures of `lens` into those of `camera`."""
    if not lens or not camera or (lens.camera == camera and not lens.distortion.any()):
        return np.asarray
    maps = lens.source_pixels(camera)

    def resample(image: np.ndarray) -> np.ndarray:
        if image.shape[:2] != lens.camera.size:
            raise TheodoliteError("an image in the bag has another size than its camera_info.")
        return cv2.remap(image, *maps, interpolation)

    return resample


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    highlevel, typesys = (
        require(f"rosbags.{name}", extra="ros") for name in ("highlevel", "typesys")
    )
    # The package raises its own, SQLite's and its decompressors' errors, which share no base.
    with _reading_bag(path):
        types = typesys.get_typestore(typesys.Stores.LATEST)
        with highlevel.AnyReader([path], default_typestore=types) as reader:
            yield reader


@contextmanager
def _reading_bag(path: Path) -> Iterator[None]:
    try:
        yield
    except TheodoliteError:
        raise
    except Exception as error:
        raise TheodoliteError(
            f"{path} cannot be read as a ROS bag: it is truncated, damaged or of another kind "
            f"({error or type(error).__name__})."
        ) from error


def _list_topics(path: Path) -> dict[str, _Topic]:
    """The image topics that have messages, each with the `camera_info` nearest to it by name."""
    images, infos = {}, {}
    with _open(path) as reader:
        for name, topic in reader.topics.items():
            if topic.msgcount and topic.msgtype in (*_IMAGE_TYPES, _INFO_TYPE):
                connection, _, data = next(reader.messages(topic.connections))
                message = reader.deserialize(data, connection.msgtype)
                if topic.msgtype != _INFO_TYPE:
                    images[name] = topic.msgcount, is_depth(message, name)
                    continue
                if Entries(message).numbers("K", count=9).any():  # Zeros mean not calibrated.
                    infos[name.rpartition("/")[0].removesuffix("/info") + "/"] = message
    topics = {}
    for name, (count, depth) in images.items():
        prefix = max((prefix for prefix in infos if name.startswith(prefix)), key=len, default="")
        topics[name] = _Topic(name, count, depth, infos.get(prefix))
    return topics


def _captures(
    path: Path, first: _Topic, second: _Topic | None, read: Callable[..., Any], share: float
) -> Iterator[Capture]:
    """Each message of `first`, with the message of `second` that has the nearest time stamp."""
    waiting: deque[tuple[float, Any]] = deque()
    partners: deque[tuple[float, Any]] = deque(maxlen=_QUEUE)
    paired = unpaired = 0

    def release(*, everything: bool) -> Iterator[Capture]:
        nonlocal paired, unpaired
        while waiting:
            time, message = waiting[0]
            is_complete = second is None or (len(partners) > 1 and partners[-1][0] >= time)
            if not (everything or is_complete or len(waiting) > _QUEUE):
                return
            waiting.popleft()
            times = np.array([stamp for stamp, _ in partners])
            index = match_times(np.array([time]), times, share=share)[0] if partners else -1
            if second is None or index >= 0:
                paired += 1
                partner = partners[index][1] if second else None
                yield Capture(f"{time:.6f}", time, partial(read, message, partner))
            else:
                unpaired += 1

    try:
        with _open(path) as reader:
            names = first.name, second and second.name
            wanted = [one for one in reader.connections if one.topic in names]
            for connection, recorded, data in reader.messages(wanted):
                message = reader.deserialize(data, connection.msgtype)
                stamp = message.header.stamp
                time = stamp.sec + stamp.nanosec / 1e9 or recorded / 1e9
                (waiting if connection.topic == first.name else partners).append((time, message))
                yield from release(everything=False)
    except TheodoliteError as error:  # The bag broke off. Its frames so far are good.
        yield failed_capture("at the end", None, str(error))
    yield from release(everything=True)
    if second and unpaired:
        message = (
            f"{unpaired} of {paired + unpaired} images on {first.name} have none from the same "
            f"moment on {second.name}"
        )
        if not paired:
            raise TheodoliteError(f"the frames do not pair up: {message}. Check their time stamps.")
        warnings.warn(f"{message}, and are skipped.", TheodoliteWarning, stacklevel=2)


def _shared(first: str, second: str) -> int:
    """How many names at the start of two topics are the same."""
    return len(list(takewhile(bool, map(str.__eq__, first.split("/"), second.split("/")))))


def _files(path: Path) -> list[Path]:
    return [*path.iterdir()] if path.is_dir() else [path]
