"""Process folders or videos of stereo pairs into a folder, or one pair into a file."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, check_folder
from theodolite.inference.batch import Job
from theodolite.inference.inputs import Inputs, as_paths
from theodolite.inference.ranks import Ranks
from theodolite.io.filenames import partners_by_name
from theodolite.io.footage import Footage, Views, read_pair
from theodolite.io.images import decode_early, encode_png, time_of
from theodolite.tasks.stereo.matcher.inspection import NOTABLE_DRIFT
from theodolite.tasks.stereo.preprocess import PairReader
from theodolite.tasks.stereo.result import OUTPUT_SUFFIXES, Quantity, check_output

if TYPE_CHECKING:
    from theodolite.tasks.stereo.predictor import Stereo

Format = Literal["pfm", "npy", "png", "ply"]

MAX_ADAPTATION_FRAMES = 8


class StereoJob(Job["Stereo", Views]):
    """Writes a map or a cloud for each pair. `Stereo.process` documents the other arguments.

    Args:
        reader: has the calibration that the predictor will use.
        note: takes a line of text if pictures are split in half, or a drift is corrected.
    """

    def __init__(
        self,
        inputs: Inputs,
        output: PathLike,
        reader: PairReader,
        *,
        quantity: Quantity,
        format: Format,
        raw_depth: PathLike | None,
        adapt: bool,
        picture: bool,
        skip_existing: bool,
        note: Callable[[str], None] = lambda _: None,
    ) -> None:
        paths, output = as_paths(inputs), Path(output)
        if len(paths) not in (1, 2):
            raise TheodoliteError("give a left and a right input, or one that holds both views.")
        self._footage = footage = Footage.find(*paths)
        single = not (paths[0].is_dir() or footage.videos)
        names_file = output.exists() or output.suffix.lower() in OUTPUT_SUFFIXES
        if not single and not output.is_dir() and names_file:
            raise TheodoliteError(
                f"{paths[0]} holds many frames, so {output} must be a folder; "
                "--format sets the type of its files."
            )
        self._output, self._into_folder = output, not single or output.is_dir() or not output.suffix
        if self._into_folder:
            check_folder(output)
        self._quantity, self._format, self._picture = quantity, format, picture
        self._adapt, self._note = adapt, note
        check_output(self.outputs("")[0], quantity, calibrated=reader.calibrated)

        if paths[0].is_dir() and any(right is None for _, right in footage.pictures.values()):
            note(f"no names in {paths[0]} pair up, so each picture is taken as two side by side")

        self._depths: dict[str, Path] = {}
        if raw_depth is not None and single:
            self._depths = {paths[0].stem: Path(raw_depth)}
        elif raw_depth is not None:
            self._depths = partners_by_name(footage.names, Path(raw_depth))
        files = *footage.files, *self._depths.values(), *reader.files
        super().__init__(files, skip_existing=skip_existing)
        self.check_outputs(path for name in footage.names for path in self.outputs(name))

    def items(self, ranks: Ranks) -> tuple[Iterable[tuple[str, Views]], int]:
        return ranks.share(self._footage), -(-len(self._footage) // ranks.count)

    def outputs(self, name: str, item: Views | None = None) -> list[Path]:
        path = self._output
        if self._into_folder:
            path /= f"{name or 'frame'}.{self._format}"
        return [path, path.with_name(f"{path.stem}-picture.png")] if self._picture else [path]

    def prefetch(self, item: Views) -> Any:
        return tuple(decode_early(view) if isinstance(view, Path) else view for view in item)

    def time_s(self, item: Views) -> float | None:
        return time_of(item[0])

    def start(self, predictor: "Stereo", *_: object) -> None:
        pairs = {}
        for name, views in self._footage.sample(MAX_ADAPTATION_FRAMES) if self._adapt else ():
            with suppress(TheodoliteError):  # An unreadable frame is reported when it is processed.
                pairs[name] = read_pair(*views)
        if pairs:
            predictor.adapt(pairs.values(), raw_depths=map(self._depths.get, pairs))

    def process(self, predictor: "Stereo", name: str, item: Views) -> Path:
        result = predictor.predict(*item, raw_depth=self._depths.get(name))
        path, *previews = self.outputs(name)
        pictures = {preview: encode_png(result.picture()) for preview in previews}
        self.write({path: result.encode(path, self._quantity), **pictures})
        if result.drift >= NOTABLE_DRIFT:
            self._note(f"{name}: corrected a vertical drift of {result.drift:.1f} px")
        self.log(f"{path}: {result.summary()}")
        return path
