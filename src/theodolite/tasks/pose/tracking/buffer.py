"""Turn a video's frames into results, and hold a few back so that later frames can inform them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from theodolite.io.images import Decoded, ImageLike, time_of, with_square_pixels
from theodolite.tasks.pose.body.decoder import Candidates
from theodolite.tasks.pose.interfaces import PeopleWithPeaks, Runner, as_result, take
from theodolite.tasks.pose.result import People, PoseResult
from theodolite.tasks.pose.selection import Selection
from theodolite.tasks.pose.tracking.schedule import USUAL_S
from theodolite.tasks.pose.tracking.track import Sighting, Track
from theodolite.tasks.pose.tracking.tracker import Sightings, Tracker

LOOKAHEAD_S = USUAL_S
"""How far a file is read ahead. A newcomer is traced back to the search that missed them."""
MAX_BYTES = 200_000_000
"""The frames that are held back take at most this much memory. Large ones see less far ahead."""


@dataclass(frozen=True, kw_only=True, eq=False)
class _Frame:
    image: np.ndarray
    square: np.ndarray
    """The image with square pixels, in which the people were found."""
    time_s: float
    sources: tuple[Path, ...]
    sightings: Sightings
    candidates: dict[Sighting, Candidates] = field(default_factory=dict)


class BufferedTracker:
    """Takes the frames of one video in order, and gives each one's result some frames later.

    Args:
        lookahead_s: how much of the future a result may wait for. With 0, it comes at once.
        sources: gives the `PoseResult.sources` of a frame.
    """

    def __init__(
        self,
        runner: Runner,
        selection: Selection,
        sources: Callable[[ImageLike], tuple[Path, ...]],
        *,
        rate: float,
        detect_every: int | None,
        smooth: bool,
        lookahead_s: float,
    ) -> None:
        self._tracker, self._skeleton = Tracker(runner, selection, detect_every), runner.skeleton
        self._selection, self._sources, self._smooth = selection, sources, smooth
        self._rate, self._lookahead_s = rate, lookahead_s
        self._frames: list[_Frame] = []
        self._time_s: float | None = None

    def push(self, frame: ImageLike, *, time_s: float | None = None) -> list[PoseResult]:
        """Take the next frame, and return the results that are now final, in order.

        A frame with no time, or with one that is not later, comes one period after the last.
        """
        square, time_s = with_square_pixels(frame), time_of(frame) if time_s is None else time_s
        if self._time_s is not None and (time_s is None or time_s <= self._time_s):
            time_s = self._time_s + 1 / self._rate
        self._time_s = time_s = time_s or 0.0
        sightings, held = self._tracker.update(square, time_s), self._frames
        earlier = [(f.square, f.time_s, f.sightings) for f in reversed(held)]
        for track in sightings:
            self._tracker.trace_back(track, earlier)
        image, sources = (
            frame.pixels if isinstance(frame, Decoded) else square,
            self._sources(frame),
        )
        held.append(
            _Frame(image=image, square=square, time_s=time_s, sources=sources, sightings=sightings)
        )
        # Results leave a third at a time, so that each frame is decoded three times and no more.
        size = image.nbytes + square.nbytes * (square is not image)
        if time_s - held[0].time_s >= 1.5 * self._lookahead_s or len(held) * size >= MAX_BYTES:
            return self._release(max(len(held) // 3, 1))
        return []

    def flush(self) -> list[PoseResult]:
        """Return the results that are still held back, at the end of the video."""
        return self._release(len(self._frames))

    def _release(self, count: int) -> list[PoseResult]:
        leaving = self._frames[:count]
        tracks = {track for frame in leaving for track in frame.sightings}
        paths = {track: iter(self._path(track, count)) for track in tracks}
        del self._frames[:count]
        return [self._result(f, {t: next(paths[t]) for t in f.sightings}) for f in leaving]

    def _path(self, track: Track, count: int) -> list[np.ndarray]:
        """A person's (K, 3) keypoints in each of the first `count` frames that has them."""
        frames = [frame for frame in self._frames if track in frame.sightings]
        count = sum(track in frame.sightings for frame in self._frames[:count])
        candidates = []
        for frame in frames:
            sighting = frame.sightings[track]
            if not isinstance(sighting.person, PeopleWithPeaks):
                return [frame.sightings[track].keypoints for frame in frames[:count]]
            if sighting not in frame.candidates:
                [peaks], box = sighting.person.peaks, sighting.box
                frame.candidates[sighting] = Candidates.of(peaks, self._skeleton, box, video=True)
            candidates.append(frame.candidates[sighting])
        return [*track.decoder.decode(candidates, [frame.time_s for frame in frames], count)]

    def _result(self, frame: _Frame, paths: dict[Track, np.ndarray]) -> PoseResult:
        keypoints = np.zeros((len(paths), len(self._skeleton), 3), np.float32)
        boxes, scores = np.zeros((len(paths), 4), np.float32), np.zeros(len(paths), np.float32)
        for row, (track, sighting) in enumerate(frame.sightings.items()):
            boxes[row], scores[row] = sighting.box, sighting.score * track.probability
            side = np.max(sighting.box[2:] - sighting.box[:2])
            keypoints[row] = (
                track.filter(paths[track], frame.time_s, side) if self._smooth else paths[track]
            )
        people = People.of(keypoints, self._skeleton, scores=scores, boxes=boxes)
        necks = [s.person.necks for s in frame.sightings.values() if s.person.necks is not None]
        if necks and not self._smooth:
            people = replace(people, necks=np.vstack(necks))
        if frame.square.shape != frame.image.shape:
            people = people.stretched(frame.image.shape[1] / frame.square.shape[1])
        order = np.argsort(-scores, kind="stable")
        order = order[self._selection.accepts(people)[order]]
        ids = np.array([track.id for track in frame.sightings], int)[order]
        return as_result(
            take(people, order),
            image=frame.image,
            ids=ids,
            time_s=frame.time_s,
            sources=frame.sources,
        )
