"""The model container: a safetensors file whose one metadata entry is a JSON manifest."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from cytosift._core import __version__
from cytosift._util.files import as_path
from cytosift._util.writing import writing
from cytosift.errors import ModelError, OutputError

FORMAT_VERSION = 2

# What follows the eight bytes that give the header's length.
_SIGNATURE = b'{"__metadata__":{"cytosift":'

State = dict[str, Any]
"""Nested dicts with text keys, lists, JSON scalars and numeric arrays. Tuples become lists."""

_Place = list[str | int]


class Stored(NamedTuple):
    """What a file holds, as its own format has it."""

    format: int
    kind: str
    state: State


def holds_model(path: Path) -> bool:
    """Whether a model, even a damaged one, is at `path`; an `OutputError` if anything else is."""
    with writing(path):
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return False
        if path.is_file() and _is_signed(path):
            return True
    raise OutputError(f"{path} exists and is not a model, so it is kept. Choose another name.")


def encode(
    kind: str, state: Mapping[str, Any], version: int | None = None, written_by: str = __version__
) -> bytes:
    """The bytes of a model file, by default in the current format."""
    found: list[tuple[_Place, NDArray[Any]]] = []
    manifest = {
        "format": version or FORMAT_VERSION,
        "written_by": written_by,
        "kind": kind,
        "state": _without_arrays(state, [], found),
        "arrays": [place for place, _ in found],
    }
    arrays = [array for _, array in found]
    manifest["checksum"] = _checksum(manifest, arrays)
    tensors = {str(index): array for index, array in enumerate(arrays)}
    return save(tensors, {"cytosift": json.dumps(manifest)})


def decode(path: str | os.PathLike[str]) -> Stored:
    """The inverse of `encode`. Nothing in the file is run."""
    path = as_path(path)
    try:
        if not _is_signed(path):
            raise ModelError(
                f"{path} is not a cytosift model. Give a file made by `cytosift train` or `save`."
            )
        # safetensors refuses a header that claims more than the file holds.
        with safe_open(path, framework="numpy") as file:
            manifest = json.loads(file.metadata()["cytosift"])
            if manifest["format"] > FORMAT_VERSION:
                raise ModelError(
                    f"{path} is from a newer cytosift: it has model format {manifest['format']}, "
                    f"and this version reads up to {FORMAT_VERSION}. Upgrade cytosift."
                )
            arrays = [file.get_tensor(str(index)) for index in range(len(manifest["arrays"]))]
        if manifest.pop("checksum") != _checksum(manifest, arrays):
            raise ValueError("its checksum does not match")
        for place, array in zip(manifest["arrays"], arrays, strict=True):
            holder = manifest["state"]
            for key in place[:-1]:
                holder = holder[key]
            holder[place[-1]] = array
        return Stored(int(manifest["format"]), str(manifest["kind"]), dict(manifest["state"]))
    except OSError as error:
        cause = f"{path} cannot be read: {error.strerror or error}."
        raise ModelError(f"{cause} Give a file made by `cytosift train` or `save`.") from error
    except (SafetensorError, *MALFORMED) as error:
        raise damaged(path) from error


MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What code raises when it meets a manifest of the wrong shape."""


def damaged(path: str | os.PathLike[str]) -> ModelError:
    return ModelError(f"{path} is damaged or cut short. Copy it again, or train it again.")


def _is_signed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8 + len(_SIGNATURE))[8:] == _SIGNATURE


def _without_arrays(value: Any, place: _Place, found: list[tuple[_Place, NDArray[Any]]]) -> Any:
    """`value` as plain JSON, with null where each array was; the arrays are added to `found`."""
    if isinstance(value, np.ndarray):
        found.append((place, np.asarray(value, order="C")))
        return None
    if isinstance(value, Mapping):
        return {str(k): _without_arrays(v, [*place, str(k)], found) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_without_arrays(v, [*place, i], found) for i, v in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _checksum(manifest: Mapping[str, Any], arrays: list[NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(manifest).encode())
    for array in arrays:
        digest.update(json.dumps([array.dtype.str, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
