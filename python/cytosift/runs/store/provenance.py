"""run.json, with which an auditor ties a count to its model, its input and its corrections."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytosift._core import __version__
from cytosift._util.files import on_disk
from cytosift._util.writing import atomic_path
from cytosift.cohort.entry import Entry
from cytosift.runs.inputs import Inputs
from cytosift.runs.store.sources import real

if TYPE_CHECKING:
    from cytosift.runs.store.resume import Run

PROVENANCE = "run.json"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_provenance(run: "Run", inputs: Inputs, started: str) -> None:
    settings = dict(run.folder.settings)
    events = {on_disk(entry.path) for entry in run.entries if entry.path}
    # A sample's gate file is listed only where the run read it.
    used = [file for e in run.entries for file in (*e.settings, *run.files_of(e)[1:])]
    others = [real(f) for f in dict.fromkeys([*inputs.paths, *used]) if f not in events]
    others = [file for file in others if file.is_file()]
    checksums = {file: run.folder.checksums.here(file) for file in others}
    record = {
        "version": __version__,
        "command": settings.pop("command"),
        "started": started,
        "time": now(),
        "arguments": [str(path.absolute()) for path in inputs.paths],
        "settings": settings,
        "options": {name: value for name, value in inputs.reading.items() if _is_set(value)},
        **run.provenance,
        "inputs": [_input(run, entry) for entry in run.entries],
        "other_files": [{"file": file, "sha256": sha256} for file, sha256 in checksums.items()],
        "notes": [{"note": message, "samples": names} for message, names in run.notes.items()],
    }
    text = json.dumps(record, indent=1, ensure_ascii=False, default=_as_text)
    with run.folder.publishing(PROVENANCE) as staged, atomic_path(staged) as temporary:
        temporary.write_text(text + "\n", "utf-8", "backslashreplace")


def _input(run: "Run", entry: Entry) -> dict[str, Any]:
    failure = run.failures.get(entry.name)
    read = entry.path is not None and failure is None
    facts = {
        "sample": entry.name,
        "file": entry.path,
        "sha256": run.folder.checksums.last(run.files_of(entry)[0]) if read else None,
    }
    choices = {
        "dataset": entry.dataset,
        "rename": dict(entry.rename),
        "marker_names": dict(entry.labels),
        "compensation": entry.compensation and (entry.compensation.fingerprint or "none"),
        "skipped": failure,
    }
    return facts | {name: value for name, value in choices.items() if _is_set(value)}


def _is_set(value: object) -> bool:
    return value is not None and not (isinstance(value, dict | tuple) and not value)


def _as_text(value: Any) -> Any:
    """An option may be a path, or from Python a DataFrame."""
    if isinstance(value, Path):
        return str(value.absolute())
    return value.to_csv() if hasattr(value, "to_csv") else str(value)
