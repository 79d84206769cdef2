"""Whose results a folder holds, and which of them stand in the way of a new run."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from cytosift.errors import FileError, ModelError, OutputError
from cytosift.persistence.container import MALFORMED, decode
from cytosift.runs.store.outputs import KEPT, PRIVATE, UNCHECKED, Outputs
from cytosift.runs.store.sources import Checksums, is_reachable, real, split_origin
from cytosift.runs.store.stamps import Stamp, output_stamp

MANIFEST = f"{PRIVATE}/run.json"
_REMEDY = "Choose another folder, or replace it with --overwrite (in Python, overwrite=True)."

Claims = Mapping[str, str]
"""Each path that a run may write, relative to its folder, and the origin of its input (or "")."""


class Manifest(msgspec.Struct):
    """What a run tells the next. With no settings, the results are nobody's.

    Attributes
    ----------
    folder
        Where the results were at the time. Version 0.2 did not say.
    key
        Differs whenever the summaries would.
    """

    settings: dict[str, Any] = {}
    claims: dict[str, str] = {}
    folder: str = ""
    key: str = ""

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """That of the last run; an empty one if there is none that is valid."""
        with suppress(OSError, ValueError, msgspec.ValidationError):
            manifest = msgspec.convert(json.loads((folder / MANIFEST).read_bytes()), cls)
            # A manifest that came with somebody else's folder must not steer what gets removed.
            if all(_stays_inside(Path(name)) for name in manifest.claims):
                return manifest
        return cls()

    def as_json(self) -> str:
        return json.dumps(msgspec.structs.asdict(self), indent=1)


def _stays_inside(name: Path) -> bool:
    return bool(name.parts) and not name.anchor and ".." not in name.parts


def displaced(
    last: Manifest, new: Manifest, present: Collection[str], checksums: Checksums, overwrite: bool
) -> list[str]:
    """Those of the `present` paths that the new run cannot take as its own earlier results.

    A run continues the last one if it has the same settings, and would write again all that that
    one left, from the same inputs. Anything else in its way is an error without `overwrite`.
    """
    changed = [key for key, value in new.settings.items() if last.settings.get(key) != value]
    pairs = {name: (last.claims.get(name), new.claims.get(name)) for name in present}
    same = set() if changed else _same_inputs({*pairs.values()}, last, new, checksums)
    in_the_way = [name for name, pair in pairs.items() if pair not in same]
    lost = [name for name in in_the_way if last.settings or name not in last.claims]
    if overwrite or not lost:
        return in_the_way
    for name in () if changed else lost:
        _check_reachable(*pairs[name], last, new)
    if lost[0] not in last.claims:
        raise OutputError(f"{Path(new.folder, lost[0])} exists and is not from this run. {_REMEDY}")
    if changed == ["align"] and not last.folder:
        raise OutputError(
            f"{new.folder} holds clusters that version 0.2 found, and a new fit gives other "
            "clusters. To label files with the old ones, give its clusters.cytosift to `cytosift "
            "predict`. To cluster anew, choose another folder, or give --overwrite (in Python, "
            f"overwrite=True), which moves the old model and tables to {KEPT}/."
        )
    if changed:
        reason = f"it differs in: {'command' if 'command' in changed else ', '.join(changed)}"
    else:
        source = last.claims[lost[0]] or "the same inputs"
        reason = f"this one would not make {lost[0]} from {source}"
    raise OutputError(f"{new.folder} holds another run's results ({reason}). {_REMEDY}")


Origins = tuple[str | None, str | None]
"""Of one path, in the last run and in the new one."""


def _same_inputs(
    pairs: set[Origins], last: Manifest, new: Manifest, checksums: Checksums
) -> set[Origins]:
    """Those that are one file, in its old place or its new one, and are read in the same way."""
    same, elsewhere = set(), {}
    for pair in pairs:
        if pair[0] is None or pair[1] is None:
            continue
        (was, old_options), (now, options) = split_origin(pair[0]), split_origin(pair[1])
        if old_options != options or (now and not is_reachable(now)):
            continue
        if was is None or now is None or was == now or _moved(was, last, new) == now:
            same.add(pair)
        elif checksums.last(real(was)):
            elsewhere[pair] = real(was), real(now)
        elif not last.folder and was.name == now.name and not is_reachable(was):
            same.add(pair)
    held = checksums.of(now for _, now in elsewhere.values())
    return same | {p for p, (was, now) in elsewhere.items() if checksums.last(was) == held[now]}


def _moved(path: Path, last: Manifest, new: Manifest) -> Path:
    """Where an input is if it has moved together with the results."""
    if not last.folder or path.drive != Path(last.folder).drive:
        return path
    return Path(os.path.normpath(Path(new.folder, os.path.relpath(path, last.folder))))


def _check_reachable(old: str | None, given: str | None, last: Manifest, new: Manifest) -> None:
    was, now = split_origin(old or "")[0], split_origin(given or "")[0]
    if was is None:
        return
    places = [now] if now else [_moved(was, last, new), was]
    if not any(map(is_reachable, places)):
        raise FileError(
            f"{places[0]} is out of reach: it has gone, its drive is not connected, or it may not "
            f"be read. Its results in {new.folder} are untouched. Put it back and run again, or "
            "choose another folder to go on without it."
        )


def stamps_of_version_02(last: Manifest, outputs: Outputs) -> list[Stamp]:
    """That version kept only the sizes of each sample's outputs, and nothing of the summaries."""
    folder, stamps = outputs.folder, {}
    for name in last.claims:
        if not name.startswith(PRIVATE) and (folder / name).is_file():
            stamps[name] = Stamp(name, UNCHECKED)
    for record in (folder / name for name in last.claims if name.startswith(PRIVATE)):
        with suppress(ModelError, OSError, *MALFORMED):
            for name, size in decode(record).state["sizes"].items():
                status = (folder / name).stat()
                intact = status.st_size == size and status.st_mtime_ns <= record.stat().st_mtime_ns
                stamps[name] = output_stamp(folder, name) if intact else Stamp(name, UNCHECKED)
    return [stamp for name, stamp in stamps.items() if name not in outputs.written.stamps]
