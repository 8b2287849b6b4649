"""Read MindSpore's `.ckpt` files, which are plain protocol buffers, without MindSpore."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from theodolite.core.errors import reading

_CHECKSUM, _CHECKSUM_BYTES = b"crc_num", 17


def read_checkpoint(path: Path, *, prefix: str = "") -> dict[str, np.ndarray]:
    """Read the tensors whose names start with `prefix`, without touching the others' bytes."""
    with reading(path, "a MindSpore checkpoint", ValueError, TypeError, IndexError):
        data = np.memmap(path, mode="r").data
        if data[-_CHECKSUM_BYTES:][: len(_CHECKSUM)] == _CHECKSUM:
            data = data[:-_CHECKSUM_BYTES]
        layouts = {}
        pieces: dict[str, bytearray] = defaultdict(bytearray)
        for entry in map(_Message, _Message(data).blocks[1]):
            name = str(entry.blocks[1][0], "utf-8")
            if name.startswith(prefix) and entry.blocks[2]:
                tensor = _Message(entry.blocks[2][0])
                layouts[name] = tensor.numbers[1], str(tensor.blocks[2][0], "ascii").lower()
                pieces[name] += b"".join(tensor.blocks[3])  # A large one spans several entries.
        return {name: _array(pieces[name], *layout) for name, layout in layouts.items()}


def _array(data: bytearray, shape: list[int], kind: str) -> np.ndarray:
    values = np.frombuffer(data, np.dtype(kind).newbyteorder("<"))
    return values.reshape(() if shape == [0] and values.size == 1 else shape)


class _Message:
    """A parsed protocol buffer message: its integers and byte blocks, by field number."""

    def __init__(self, data: memoryview) -> None:
        self.numbers: dict[int, list[int]] = defaultdict(list)
        self.blocks: dict[int, list[memoryview]] = defaultdict(list)
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            value, at = _varint(data, at)
            field, wire_type = divmod(key, 8)
            if wire_type == 0:
                self.numbers[field].append(value)
            elif wire_type == 2 and at + value <= len(data):
                self.blocks[field].append(data[at : at + value])
                at += value
            else:
                raise ValueError("an entry is truncated or malformed")


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """Decode the variable-length integer at `start`. Return it, and the offset after it."""
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError("a number is truncated")
