"""Reading a model of any format as the current one, and writing it."""

import hashlib
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cytosift._util.files import as_path
from cytosift._util.writing import atomic_path, writing
from cytosift.errors import ModelError, OutputError
from cytosift.persistence import container
from cytosift.persistence.container import MALFORMED, State, damaged, decode, encode, holds_model
from cytosift.persistence.formats import clustering, gating
from cytosift.persistence.formats.common import Schema, validate


class Format(NamedTuple):
    """One format of one kind of model, and the migration from the format before it."""

    schema: type[Schema]
    migrate: Callable[[State], State] | None = None


# From format 1 on. A released format is never edited: add another, with its migration.
FORMATS = {
    "gating": [Format(gating.ModelV1), Format(gating.ModelV2, gating.to_v2)],
    "clustering": [Format(clustering.ModelV1), Format(clustering.ModelV2, clustering.to_v2)],
}


def write_model(
    path: str | os.PathLike[str], kind: str, state: Mapping[str, Any], overwrite: bool = False
) -> None:
    """Write `state` atomically. Equal states give equal bytes.

    A different model at `path` is replaced only with `overwrite`, and any other file never.
    """
    validate(state, FORMATS[kind][-1].schema)
    path, content = as_path(path), encode(kind, state)
    with writing(path):
        if holds_model(path) and not overwrite and path.read_bytes() != content:
            raise OutputError(
                f"{path} already holds a different model. Choose another name, or replace it "
                "with --overwrite (in Python, overwrite=True)."
            )
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def read_model(path: str | os.PathLike[str]) -> tuple[str, State]:
    """The kind of a stored model, and its state in the current format."""
    version, kind, state = decode(path)
    if kind not in FORMATS:
        raise ModelError(f"{path} holds a model of the unknown kind {kind!r}. Upgrade cytosift.")
    try:
        validate(state, FORMATS[kind][version - 1].schema)
        for later in FORMATS[kind][version:]:
            assert later.migrate is not None
            digest = model_digest(state, version)
            state = later.migrate(state) | {"digest": digest}
    except MALFORMED as error:
        raise damaged(path) from error
    return kind, state


def model_digest(state: Mapping[str, Any], version: int | None = None) -> str:
    """What output folders know a model by. A migrated model keeps the one that it had."""
    if digest := state.get("digest"):
        return str(digest)
    content = encode("model", state, version or container.FORMAT_VERSION, written_by="0.1.0")
    return hashlib.sha256(content).hexdigest()[:32]
