"""Per-file work that is kept as it finishes, so that a broken run continues where it stopped."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from cytosift._core import __version__
from cytosift._parallel.mapping import Failure
from cytosift._util.files import as_path
from cytosift.cohort.cohort import PathLike
from cytosift.cohort.entry import Entry
from cytosift.errors import ModelError
from cytosift.io.tables.results import safe_name, write_table
from cytosift.persistence.container import State, read_record, write_record
from cytosift.runs.inputs import Inputs, origin, version
from cytosift.runs.store.folder import PRIVATE, Folder, claim_folder, files_at

FAILURES = "failures.csv"
_RECORD = f"{PRIVATE}/samples/{{}}"


@dataclass(frozen=True)
class Task:
    """A sample that is still to be done, and where its outputs wait to be published."""

    entry: Entry
    stem: str
    key: str
    outputs: Sequence[str]
    staging: Path

    @property
    def name(self) -> str:
        return self.entry.name

    def path(self, output: str) -> Path:
        """Where to write an output, such as "labels/{}.csv"."""
        return self.staging / output.format(self.stem)

    def finish(self, result: State) -> None:
        """Record the outputs as written, with what the run's summaries need of this sample."""
        files = (file for output in self.outputs for file in files_at(self.path(output)))
        sizes = {file.relative_to(self.staging).as_posix(): file.stat().st_size for file in files}
        write_record(self.path(_RECORD), {"key": self.key, "sizes": sizes, "result": result})


@dataclass
class Run:
    """A cohort on its way into a folder.

    Attributes
    ----------
    outputs
        What is written per sample, such as "labels/{}.csv".
    summaries
        What is written for the run as a whole.
    failures
        Why each sample that was skipped was skipped, by its name.
    reused
        How many samples an earlier run had finished.
    """

    folder: Folder
    entries: Sequence[Entry]
    stems: Mapping[Entry, str]
    outputs: Sequence[str]
    summaries: Sequence[str]
    failures: dict[str, str] = field(default_factory=dict)
    reused: int = 0

    def pending(self, depends_on: Any = None) -> list[Task]:
        """The samples that lack a current record. Their old outputs are removed.

        `depends_on` is JSON for all that the work depends on beyond the sample and the settings.
        """
        self.clear_summaries()
        tasks, shared = [], digest([__version__, self.folder.settings, self.outputs, depends_on])
        for entry in self.entries:
            key = digest([shared, version(entry)])
            task = Task(entry, self.stems[entry], key, self.outputs, self.folder.staging)
            if self._recall(_RECORD.format(task.stem), key) is None:
                for pattern in (_RECORD, *self.outputs):
                    self.folder.remove(pattern.format(task.stem))
                tasks.append(task)
        self.reused = len(self.entries) - len(tasks)
        return tasks

    def publish(self, tasks: Sequence[Task], outcomes: Iterable[Failure | None]) -> None:
        """Move each task's outputs into view as it finishes, and list those that fail."""
        for task, done in zip(tasks, outcomes, strict=True):
            if isinstance(done, Failure):
                self.failures[task.name] = done.message
            else:
                # The record goes last: it vouches for the rest.
                for pattern in (*self.outputs, _RECORD):
                    self.folder.publish(pattern.format(task.stem))
        if not self.finished:
            # The likely cause is a wrong model or option, and fixing it should need no overwrite.
            self.folder.write_manifest({})
        if failed := [entry for entry in self.entries if entry.name in self.failures]:
            rows = [
                (entry.name, str(entry.path or ""), self.failures[entry.name]) for entry in failed
            ]
            self.write_table(FAILURES, pd.DataFrame(rows, columns=["sample", "file", "cause"]))

    @property
    def finished(self) -> list[Entry]:
        """The samples that did not fail."""
        return [entry for entry in self.entries if entry.name not in self.failures]

    def result(self, entry: Entry) -> State:
        """What was recorded of a finished sample, read from disk."""
        record = read_record(self.folder.path / _RECORD.format(self.stems[entry]))
        return dict(record["result"])

    def recall(self, name: str) -> State | None:
        """What `keep` stored under `name`, if that was for the same files and settings."""
        return self._recall(f"{PRIVATE}/{name}", self._cohort_key)

    def keep(self, name: str, result: State) -> State:
        """Store work on the whole cohort, and return it as a resumed run would find it."""
        record = f"{PRIVATE}/{name}"
        with self.folder.publishing(record) as staged:
            write_record(staged, {"key": self._cohort_key, "sizes": {}, "result": result})
        return dict(read_record(self.folder.path / record)["result"])

    @cached_property
    def _cohort_key(self) -> str:
        return digest([__version__, self.folder.settings, *map(version, self.entries)])

    def clear_summaries(self) -> None:
        """Remove the last run's summaries, which are about to stop describing the folder."""
        for name in self.summaries:
            self.folder.remove(name)

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        with self.folder.publishing(name) as staged:
            write_table(staged, table)

    def _recall(self, name: str, key: str) -> State | None:
        """A record's result, if it is for `key` and its outputs are as they were written."""
        path = self.folder.path / name
        try:
            record = read_record(path)
            written = path.stat().st_mtime_ns
            for output, size in record["sizes"].items():
                status = (self.folder.path / output).stat()
                if status.st_size != size or status.st_mtime_ns > written:
                    return None
        except (ModelError, OSError):
            return None
        return record["result"] if record["key"] == key else None


@contextmanager
def open_run(
    out: PathLike,
    inputs: Inputs,
    settings: Mapping[str, Any],
    summaries: Iterable[str],
    outputs: Sequence[str] = (),
    overwrite: bool = False,
) -> Iterator[Run]:
    """Claim `out` for a run. `settings` is JSON that tells it from others, `command` among it."""
    entries, summaries = inputs.cohort.entries, [*summaries, FAILURES]
    stems = {entry: safe_name(entry.name) for entry in entries}
    claims = dict.fromkeys(summaries, "")
    for entry, stem in stems.items():
        claims |= dict.fromkeys((name.format(stem) for name in (*outputs, _RECORD)), origin(entry))
    with claim_folder(as_path(out), settings, claims, inputs.files, overwrite) as folder:
        yield Run(folder, entries, stems, outputs, summaries)


def estimator_settings(command: str, estimator: Any) -> dict[str, Any]:
    """Those that results depend on."""
    return {"command": command} | {k: v for k, v in estimator.get_params().items() if k != "n_jobs"}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]
