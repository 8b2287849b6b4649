"""Open someone else's ONNX file safely, and turn its failures into our errors."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from theodolite.core.errors import TheodoliteError, enough_memory, first_line, reading
from theodolite.inference.runtime import OnnxRuntime

MAX_BYTES = 2**31
"""The limit of the ONNX format itself."""

_EXTERNAL_DATA = b"\x08location", b"\x00location"
"""The key that names a tensor's file, after the last byte of its length, plain or padded."""


class ForeignModel:
    """An ONNX model, or a ZIP archive with one. It runs on the CPU.

    Attributes:
        inputs: the shape of each input, by name. A size that is free is a string or None.
        outputs: the same for the outputs.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._model = path, _read_model(path)
        with self.failing("cannot be read as an ONNX model: it is truncated, damaged or too new"):
            self.runtime = OnnxRuntime(self._model)
        session = self.runtime.session
        self.metadata: dict[str, str] = session.get_modelmeta().custom_metadata_map
        self.inputs = {port.name: port.shape for port in session.get_inputs()}
        self.outputs = {port.name: port.shape for port in session.get_outputs()}

    def has_layer(self, name: str) -> bool:
        """Whether any layer or tensor has `name` as a part of its name."""
        return name.encode() in self._model

    def unknown(self, wanted: str) -> TheodoliteError:
        """The error for a model that is not of the `wanted` kinds. It shows what the model is."""
        inputs, outputs = (
            ", ".join(f"{name} {shape}" for name, shape in [*ports.items()][:6])
            for ports in (self.inputs, self.outputs)
        )
        task = f" for the task '{self.metadata['task']}'" if "task" in self.metadata else ""
        return TheodoliteError(
            f"{self.path} is an ONNX model{task} that takes {inputs} and gives {outputs}. That is "
            f"not a known kind of {wanted}."
        )

    @contextmanager
    def failing(self, what: str) -> Iterator[None]:
        """Turn any error inside into one that names the file and says `what` went wrong."""
        try:
            with enough_memory():
                yield
        except TheodoliteError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no other common base.
            cause = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", first_line(error))
            raise TheodoliteError(f"{self.path} {what} ({cause}); export it again.") from error


def is_onnx(path: Path) -> bool:
    """Whether a file is an ONNX model, or a ZIP archive with one, as OpenMMLab publishes them."""
    with reading(path, "a model", zipfile.BadZipFile), path.open("rb") as file:
        start = file.read(9)
        if start.startswith(b"PK"):
            return bool(onnx_members(zipfile.ZipFile(file)))
    # A model starts with field 1, its IR version. In safetensors, the ninth byte opens the header.
    return path.suffix.lower() == ".onnx" or (start[:1] == b"\x08" and start[8:] != b"{")


def onnx_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """List an archive's ONNX files, without the `._NAME` files that macOS adds."""
    return [m for m in archive.infolist() if re.search(r"(^|/)[^./][^/]*\.onnx$", m.filename)]


def _read_model(path: Path) -> bytes:
    """Read a model, or the one in an archive. It must not name other files to read."""
    failures = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError
    with reading(path, "an ONNX model", *failures), path.open("rb") as file:
        zipped = file.read(2) == b"PK"
        members = onnx_members(archive := zipfile.ZipFile(file)) if zipped else []
        if len(members) > 1:
            raise TheodoliteError(f"{path} holds {len(members)} models; unpack it, and name one.")
        if (members[0].file_size if members else path.stat().st_size) >= MAX_BYTES:
            raise TheodoliteError(f"{path} is larger than 2 GiB, which no ONNX model is.")
        model = archive.read(members[0]) if members else path.read_bytes()
    if any(key in model for key in _EXTERNAL_DATA):
        raise TheodoliteError(
            f"{path} keeps weights in other files, which are not read. If you trust it, make one "
            "file of it in Python: onnx.save(onnx.load(OLD), NEW)."
        )
    return model
