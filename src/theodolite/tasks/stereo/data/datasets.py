"""Find the stereo pairs in a folder, in any supported data set layout."""

import json
import os
import random
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike
from theodolite.core.text import read_text
from theodolite.io.filenames import frame_name, list_files
from theodolite.io.footage import Footage
from theodolite.io.images import IMAGE_SUFFIXES, open_image
from theodolite.io.maps.scalar import MAP_SUFFIXES
from theodolite.io.sides import pair_up, split_sides
from theodolite.io.video import VIDEO_SUFFIXES
from theodolite.tasks.stereo.data.pair_files import PairFiles, Split
from theodolite.tasks.stereo.matcher.inspection import MIN_CONSISTENT_SHARE, inspect_pair

_TRUTH_WORDS = re.compile("disparity|disp|left")
_LIST_BYTES = 64 << 20


def find_frames(folder: PathLike) -> list[PairFiles]:
    """List the pairs in a video, or in a folder and its subfolders. Raises if there are none.

    It detects KITTI, Scene Flow, Middlebury, ETH3D, `left/` and `right/` folders, side-by-side
    frames and `scenes.json`. Each item's `load()` reads its `left`, `right` and `truth` arrays.
    """
    root = Path(folder).expanduser()
    if not root.exists():
        raise TheodoliteError(f"the data folder {root} does not exist; check the path.")
    frames = list(_search(root, set())) if root.is_dir() else []
    for frame in frames:
        if frame.right is not None and not frame.right.is_file():
            raise TheodoliteError(f"{frame.left} has no right view: {frame.right} is missing.")
    named = [replace(f, name=os.path.relpath(f.name, root).replace("\\", "/")) for f in frames]
    if frames := named or _footage(root):
        return frames
    raise TheodoliteError(
        f"{root} holds no stereo pairs. Give a folder with left/ and right/ in it, a left and a "
        "right video, side-by-side frames, or KITTI, Scene Flow, Middlebury or ETH3D."
    )


def _footage(root: Path) -> list[PairFiles]:
    """List videos and side-by-side images. A trial match tells these from ordinary images."""
    if root.is_dir() and not list_files(root, (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)):
        return []
    footage = Footage.find(root)
    frames = [PairFiles(name=name, left=a, right=b) for name, (a, b) in footage.pictures.items()]
    if footage.videos:
        left, right, *_ = *(video.path for video in footage.videos), None
        assert left is not None
        frames = [PairFiles(name=n, left=left, right=right, index=int(n)) for n in footage.names]

    def matches(frame: PairFiles) -> bool:
        pair = frame.load()
        found = inspect_pair(pair.left, pair.right).search
        return found is not None and found.consistency >= MIN_CONSISTENT_SHARE

    return frames if any(f.right or matches(f) for f in frames[:: len(frames) // 5 + 1]) else []


def _search(folder: Path, visited: set[Path]) -> Iterator[PairFiles]:
    if folder.resolve() in visited:  # Data sets are often put together from links.
        return
    visited.add(folder.resolve())
    inside = {path.name.lower(): path for path in sorted(folder.iterdir()) if path.name[0] != "."}
    for layout in (_listed_scenes, _kitti, _scene_flow, _middlebury, _old_middlebury, _own_files):
        if frames := list(layout(folder, inside)):
            yield from frames
            return
    for path in inside.values():
        if path.is_dir():
            yield from _search(path, visited)


def _first_present(*paths: Path | None) -> Path | None:
    return next((path for path in paths if path is not None and path.exists()), None)


def _listed_scenes(folder: Path, inside: dict[str, Path]) -> Iterator[PairFiles]:
    """Read `scenes.json`, which lists folders of `left.png` and `right.png` with their truth."""
    if listing := inside.get("scenes.json"):
        with reading(listing, "a list of scenes", ValueError, KeyError, TypeError, AttributeError):
            for name, scene in json.loads(read_text(listing, "a list of scenes")).items():
                if not 0 < (scale := float(scene["scale"])) < float("inf"):
                    raise TheodoliteError(
                        f"{listing}: the scale of {name} is {scale}, not above 0."
                    )
                yield PairFiles(
                    name=str(folder / name),
                    left=folder / name / "left.png",
                    right=folder / name / "right.png",
                    truth=folder / name / scene["disp"],
                    scale=scale,
                    visible=_first_present(folder / name / "nocc.png"),
                )


def _kitti(folder: Path, inside: dict[str, Path]) -> Iterator[PairFiles]:
    cameras = ("image_2", "image_3"), ("colored_0", "colored_1"), ("image_0", "image_1")
    left, right = next((pair for pair in cameras if set(pair) <= inside.keys()), (None, None))
    if left is None or right is None:
        return
    everywhere = inside.get("disp_occ_0") or inside.get("disp_occ")
    unoccluded = inside.get("disp_noc_0") or inside.get("disp_noc")
    names = sorted(path.name for path in list_files(inside[left]))
    names = [name for name in names if name.endswith("_10.png")] or names

    shuffled = names.copy()
    random.Random(75).shuffle(shuffled)
    held_out = {Path(name).stem for name in shuffled[max(1, int(0.8 * len(names))) :]}
    if listing := inside.get("val.txt"):
        held_out = {Path(word).stem for word in read_text(listing, "a list of frames").split()}
    for name in names:
        split: Split = "val" if Path(name).stem in held_out else "train"
        visible = _first_present(unoccluded and unoccluded / name)
        yield PairFiles(
            name=str(folder / Path(name).stem),
            left=inside[left] / name,
            right=inside[right] / name,
            truth=_first_present(everywhere and everywhere / name, visible),
            visible=visible,
            split="unused" if folder.name == "testing" else split,
        )


def _scene_flow(folder: Path, inside: dict[str, Path]) -> Iterator[PairFiles]:
    """Read one Scene Flow subset. A `train.txt` or `test.txt` beside it selects its frames."""
    frames = inside.get("frames_finalpass") or inside.get("frames_cleanpass")
    if frames is None:
        return
    listed: dict[tuple[str, ...], Split] = {}
    splits: tuple[Split, ...] = "train", "test"
    for split in splits:
        if listing := _first_present(folder.parent / f"{split}.txt"):
            lines = read_text(listing, "a list of frames", limit=_LIST_BYTES).lower().splitlines()
            listed |= {
                tuple(line.replace("\\", "/").split()): split for line in lines if line.strip()
            }
    for place, _, _ in sorted(os.walk(frames, followlinks=True)):
        if Path(place).name != "left":
            continue
        path = Path(place).parent.relative_to(frames)
        for left in list_files(Path(place)):
            key = folder.name.lower(), path.as_posix().lower(), left.name.lower()
            unlisted: Split = "unused" if listed else "test" if "TEST" in path.parts else "train"
            yield PairFiles(
                name=str(folder / path / left.stem),
                left=left,
                right=frames / path / "right" / left.name,
                truth=_first_present(folder / "disparity" / path / "left" / f"{left.stem}.pfm"),
                unsigned=True,
                split=listed.get(key, unlisted),
            )


def _middlebury(folder: Path, inside: dict[str, Path]) -> Iterator[PairFiles]:
    """Read Middlebury 2014 or ETH3D. The truth may be in a separate, parallel folder tree."""
    if not {"im0.png", "im1.png"} <= inside.keys() or "im6.png" in inside:
        return
    scene = folder.resolve()
    places = [folder]
    for tree in list(scene.parents)[:2]:
        below = scene.relative_to(tree)
        places += [tree.parent / f"{tree.name}{end}" / below for end in ("_gt", "GT", "-GT")]
    yield PairFiles(
        name=str(folder),
        left=inside["im0.png"],
        right=inside["im1.png"],
        truth=_first_present(*(p / name for p in places for name in ("disp0GT.pfm", "disp0.pfm"))),
        visible=_first_present(*(place / "mask0nocc.png" for place in places)),
    )


def _old_middlebury(folder: Path, inside: dict[str, Path]) -> Iterator[PairFiles]:
    """Read Middlebury 2001 to 2006. No file states the truth's scale, so the width decides it."""
    stems = {Path(name).stem: path for name, path in inside.items()}
    scales_by_min_width = {
        ("view1", "view5", "disp1"): {1000: 1, 550: 2, 0: 3},
        ("im2", "im6", "disp2"): {1400: 1, 700: 2, 445: 4, 400: 8, 0: 16},
    }
    for (left, right, truth), scales in scales_by_min_width.items():
        if left in stems and right in stems:
            with open_image(stems[left]) as image:
                scale = next(scale for width, scale in scales.items() if image.width >= width)
            yield PairFiles(
                name=str(folder),
                left=stems[left],
                right=stems[right],
                truth=stems.get(truth),
                scale=scale,
            )


def _own_files(folder: Path, inside: dict[str, Path]) -> Iterator[PairFiles]:
    """Read `left/`, `right/` and optional `disparity/` folders, or files named in that way."""
    truths = inside.get("disparity") or inside.get("disp")
    if all(side in inside and inside[side].is_dir() for side in ("left", "right")):
        lefts, rights = list_files(inside["left"]), list_files(inside["right"])
    else:
        lefts, rights = split_sides(p for p in list_files(folder) if "disp" not in p.stem.lower())
    maps = [path for path in list_files(folder, MAP_SUFFIXES) if "disp" in path.stem.lower()]
    if truths is not None and truths.is_dir():
        maps = list_files(truths, MAP_SUFFIXES)
    by_name = {frame_name(path, _TRUTH_WORDS): path for path in maps}
    for name, (left, right) in pair_up(lefts, rights).items() if lefts and rights else ():
        yield PairFiles(name=str(folder / name), left=left, right=right, truth=by_name.get(name))
