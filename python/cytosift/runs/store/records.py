"""What a run keeps of finished work. Only the same version of cytosift uses it again."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash
from msgspec.structs import replace

from cytosift._util.writing import writing
from cytosift.data.spillover import Spillover
from cytosift.runs.store.stamps import encodable

_ARRAY, _CHECKSUM_BYTES = 1, 8


class Record(msgspec.Struct, frozen=True):
    """One sample's work, or a whole cohort's.

    Attributes
    ----------
    key, inputs
        What the work depended on: a digest of its settings, and the SHA-256 of each file.
    outputs
        The files that it wrote.
    packed
        Its result, which is unpacked only when it is needed.
    """

    key: str
    packed: msgspec.Raw
    notes: Sequence[str] = ()
    inputs: Sequence[str | None] = ()
    outputs: Sequence[str] = ()

    def result(self, kind: Any = Any) -> Any:
        """As `kind`, which may be a Struct with only some of the result's fields."""
        return msgspec.msgpack.decode(self.packed, type=kind, ext_hook=_as_array)

    def write(self, path: Path) -> None:
        """No need to wait for the disk: a record that a power cut damaged fails its checksum."""
        content = msgspec.msgpack.encode(replace(self, notes=[*map(encodable, self.notes)]))
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(xxhash.xxh3_64_digest(content) + content)

    @classmethod
    def read(cls, path: Path) -> "Record | None":
        """None if it is missing, damaged or from another version."""
        with suppress(OSError, msgspec.DecodeError):
            stored = memoryview(path.read_bytes())
            checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == xxhash.xxh3_64_digest(content):
                return msgspec.msgpack.decode(content, type=cls)
        return None


def pack(result: Any) -> msgspec.Raw:
    """`result` may hold Structs, dicts, lists, text, bytes, numbers and numeric arrays."""
    return msgspec.Raw(msgspec.msgpack.encode(result, enc_hook=_plain))


def digest(value: Any) -> str:
    """Equal for equal settings, gates or metadata."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, default=_described).encode())


def _described(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return [type(value).__name__, *msgspec.structs.astuple(value)]
    return value.fingerprint if isinstance(value, Spillover) else repr(value)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        parts = value.dtype.str, value.shape, value.tobytes()
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(parts))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise NotImplementedError(f"A record cannot hold a {type(value).__name__}.")


def _as_array(_code: int, data: memoryview) -> Any:
    dtype, shape, content = msgspec.msgpack.decode(data, type=tuple[str, list[int], bytearray])
    return np.frombuffer(content, dtype).reshape(shape)
