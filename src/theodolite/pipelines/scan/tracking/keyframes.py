"""The map: keyframes in a pose graph, with loop closure and relocalisation."""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from theodolite.geometry import se3
from theodolite.pipelines.scan.store import FrameStore
from theodolite.pipelines.scan.tracking import odometry
from theodolite.pipelines.scan.tracking.features import Features, estimate_pose
from theodolite.pipelines.scan.tracking.odometry import Alignment
from theodolite.pipelines.scan.tracking.pose_graph import Edge, PoseGraph
from theodolite.pipelines.scan.tracking.pyramid import Pyramid

CACHED_PYRAMIDS = 12
"""Other keyframes are read from disk when they are needed."""
NEIGHBOURS = 3
"""How many nearby keyframes a new one is aligned with, besides the one that it was tracked on."""
RECENT = 6
"""This many of the latest keyframes belong to the present visit of a place."""
PLACE_CANDIDATES = 3
"""How many keyframes of similar appearance are tried."""
MAX_NEIGHBOUR_DISTANCE = 0.6
"""Between views that are expected to overlap. See `KeyframeMap.view_distances`."""
URGENT_CORRECTION = 0.015
"""A smaller disagreement, as `se3.magnitude`, waits for the final optimisation."""
OFFSET_PAIRS = 24
"""How many pairs of keyframes are used to estimate an offset in inverse depth."""
MAX_DRIFT = 0.1
"""A loop closure may correct the pose by this share of the motion around the loop."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Keyframe:
    """What stays in memory of a keyframe: about 0.1 MB."""

    stored: int
    """Its index in the frame store."""
    median_depth: float
    features: Features
    signature: np.ndarray
    thumbnail: np.ndarray
    travelled: float
    """The motion of the camera up to this frame, as a sum of `se3.magnitude`."""


def is_loop_closure(alignment: Alignment) -> bool:
    """Whether two frames agree well enough to be tied together, given a reason to try."""
    if not alignment.has_colour:
        return (
            alignment.overlap > 0.3 and alignment.conflict < 0.01 and alignment.correlation > 0.25
        )
    return alignment.overlap > 0.2 and alignment.conflict < 0.04 and alignment.correlation > 0.5


def is_certain(alignment: Alignment) -> bool:
    """Whether two frames agree so well that no other pose needs to be considered."""
    return alignment.overlap > 0.5 and alignment.conflict < 0.015 and alignment.correlation > 0.8


def count_loop_closures(graph: PoseGraph) -> int:
    """How many edges tie a keyframe to an earlier visit."""
    return sum(edge.is_loop and abs(edge.source - edge.target) > RECENT for edge in graph.edges)


class KeyframeMap:
    """Keyframes, which are numbered as the nodes of `graph` are."""

    def __init__(self, store: FrameStore) -> None:
        self.graph = PoseGraph()
        self.keyframes: list[Keyframe] = []
        self._store = store
        self._pyramids: OrderedDict[int, Pyramid] = OrderedDict()

    def add(self, frame: Pyramid, features: Features, stored: int, travelled: float) -> int:
        """Add a keyframe that is not yet connected to any other, and return its index."""
        self.keyframes.append(
            Keyframe(
                stored=stored,
                median_depth=frame.median_depth,
                features=features,
                signature=features.signature(),
                thumbnail=frame.thumbnail,
                travelled=travelled,
            )
        )
        index = self.graph.add_node()
        self._pyramids[index] = frame
        return index

    def pyramid(self, index: int) -> Pyramid:
        """A keyframe's pyramid, from memory if it was used lately."""
        if index not in self._pyramids:
            self._pyramids[index] = Pyramid(self._store.read(self.keyframes[index].stored))
        self._pyramids.move_to_end(index)
        while len(self._pyramids) > CACHED_PYRAMIDS:
            self._pyramids.popitem(last=False)
        return self._pyramids[index]

    def connect(self, target: int, source: int, alignment: Alignment) -> None:
        """Add an edge, and optimise the graph at once if the poses disagree with it."""
        edge = Edge(
            target=target,
            source=source,
            target_from_source=alignment.target_from_source,
            information=alignment.information,
            offset_motion=alignment.offset_motion,
        )
        self.graph.connect(edge)
        correction = self.graph.relative(source, target) @ alignment.target_from_source
        if se3.magnitude(correction, self.keyframes[source].median_depth) > URGENT_CORRECTION:
            self.graph.optimise()

    def linked(self, index: int) -> set[int]:
        """A keyframe and those that share an edge with it."""
        pairs = ({edge.target, edge.source} for edge in self.graph.edges)
        return {index}.union(*(pair for pair in pairs if index in pair))

    def view_distances(self, index: int) -> np.ndarray:
        """How different each keyframe's view is from this one's. Infinite in another part.

        It combines the distance between the points that the two look at, in median depths, with
        half of the angle between their directions. Views from around an object are thus close.
        """
        poses, depth = self.graph.poses, self.keyframes[index].median_depth
        axes = poses[:, :3, 2]
        centres = poses[:, :3, 3] + depth * axes
        shift = np.linalg.norm(centres - centres[index], axis=1) / depth
        distances = np.hypot(shift, np.linalg.norm(axes - axes[index], axis=1) / 2)
        return np.where(self.graph.parts == self.graph.parts[index], distances, np.inf)

    def close_loops(self, index: int) -> None:
        """Tie a new keyframe to others that show the same place, in any part of the map."""
        self._connect_by_appearance(index)
        distances = self.view_distances(index)
        distances[list(self.linked(index))] = np.inf
        near = np.argsort(distances)[: np.sum(distances < MAX_NEIGHBOUR_DISTANCE)]
        # The nearest are often just the latest. An earlier visit says more about the drift.
        earlier = near[near < index - RECENT][: NEIGHBOURS - 1]
        for other in list(dict.fromkeys(map(int, [*earlier, *near])))[:NEIGHBOURS]:
            guess = self.graph.relative(other, index)
            if other in earlier:
                alignment = odometry.align(self.pyramid(index), self.pyramid(other), [guess])
            else:
                alignment = odometry.refine(self.pyramid(index), self.pyramid(other), guess)
            if is_loop_closure(alignment) and self._is_plausible(other, index, alignment):
                self.connect(other, index, alignment)

    def estimate_offset(self) -> float:
        """The constant to add to all inverse depths, or 0 if the keyframes show no clear one.

        A stereo camera that has turned by a hundredth of a degree since its calibration has an
        offset of a tenth of a pixel in disparity. That makes all distances too long or too short.
        """
        edges = [edge for edge in self.graph.edges if not edge.is_loop]
        if len(edges) < 4:
            return 0.0
        found = []
        for edge in edges[:: len(edges) // OFFSET_PAIRS + 1]:
            source, target = self.pyramid(edge.source), self.pyramid(edge.target)
            found.append(odometry.estimate_offset(source, target, edge.target_from_source))
            pose = se3.invert(edge.target_from_source)
            found.append(odometry.estimate_offset(target, source, pose))
        offsets, weights = np.array(found).T
        offset = np.quantile(offsets, 0.5, weights=weights, method="inverted_cdf")
        spread = np.quantile(np.abs(offsets - offset), 0.68, weights=weights, method="inverted_cdf")
        pairs = weights.sum() ** 2 / np.sum(weights**2) / 2
        error = max(spread / np.sqrt(pairs), weights.sum() ** -0.5)
        return float(offset) if abs(offset) > 3 * error else 0.0

    def _connect_by_appearance(self, index: int) -> None:
        new = self.keyframes[index]
        if not len(new.features.points):
            self._relocalise_by_depth(index)
            return
        similarity = np.array([new.signature @ other.signature for other in self.keyframes])
        recent = np.arange(len(similarity)) >= index - RECENT
        similarity[recent & (self.graph.parts == self.graph.parts[index])] = -np.inf
        for other in map(int, np.argsort(-similarity)[:PLACE_CANDIDATES]):
            if similarity[other] == -np.inf:
                break
            if found := estimate_pose(new.features, self.keyframes[other].features):
                alignment = odometry.refine(self.pyramid(index), self.pyramid(other), found[0])
                if is_loop_closure(alignment) and self._is_plausible(other, index, alignment):
                    self.connect(other, index, alignment)
                    if self.graph.parts.max() == 0:
                        return
        self._relocalise_by_depth(index)

    def _relocalise_by_depth(self, index: int) -> None:
        """Try the keyframes of other parts whose depth looks most alike. It needs no features."""
        others = np.flatnonzero(self.graph.parts != self.graph.parts[index])
        frame = self.pyramid(index)
        similarity = np.array([frame.thumbnail @ self.keyframes[i].thumbnail for i in others])
        for other in map(int, others[np.argsort(-similarity)[:PLACE_CANDIDATES]]):
            alignment = odometry.align(frame, self.pyramid(other), [np.eye(4)])
            if is_certain(alignment) and not odometry.count_free_directions(frame):
                self.connect(other, index, alignment)
                return

    def _is_plausible(self, target: int, source: int, alignment: Alignment) -> bool:
        """Whether drift can explain the correction. If not, two places merely look alike."""
        if self.graph.parts[target] != self.graph.parts[source]:
            return True
        first, second = self.keyframes[target], self.keyframes[source]
        correction = self.graph.relative(source, target) @ alignment.target_from_source
        allowed = 0.05 + MAX_DRIFT * abs(second.travelled - first.travelled)
        return bool(se3.magnitude(correction, second.median_depth) < min(allowed, 1))
