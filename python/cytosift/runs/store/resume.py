"""Per-file work that is kept as it finishes, so that a broken run continues where it stopped."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from cytosift._core import __version__
from cytosift._parallel.mapping import Failure, map_samples
from cytosift._util.files import as_path
from cytosift._util.hashing import FileHash, hashing
from cytosift._util.names import listing
from cytosift._util.writing import syncing_later
from cytosift.cohort.cohort import PathLike
from cytosift.cohort.entry import Entry
from cytosift.errors import OutputError, note, recording_notes
from cytosift.io.tables.results import Row, safe_name, write_rows, write_table
from cytosift.persistence.container import State
from cytosift.runs.inputs import Inputs
from cytosift.runs.store.folder import Folder, claim_folder
from cytosift.runs.store.outputs import PRIVATE, staged_stamps
from cytosift.runs.store.provenance import PROVENANCE, now, write_provenance
from cytosift.runs.store.records import Record, digest, pack
from cytosift.runs.store.sources import origin, reading_of, real
from cytosift.runs.store.stamps import Stamp, finished_stamp

if TYPE_CHECKING:
    import pandas as pd

FAILURES = "failures.csv"
RECORD = f"{PRIVATE}/samples/{{}}"


@dataclass(frozen=True)
class Task:
    """A sample that is still to be done, and where its outputs wait to be published.

    Attributes
    ----------
    inputs
        The files that it depends on, each with its SHA-256 where that is known already.
    own
        What the work needs for this sample alone, such as its corrections.
    """

    entry: Entry
    stem: str
    key: str
    inputs: Mapping[Path, str | None]
    outputs: Sequence[str]
    staging: Path
    own: Any = None

    @property
    def name(self) -> str:
        return self.entry.name

    def path(self, output: str) -> Path:
        """Where to write an output, such as "labels/{}.csv"."""
        return self.staging / output.format(self.stem)


class _Done(NamedTuple):
    read: list[Stamp]
    written: list[Stamp]
    notes: list[str]


@dataclass
class Run:
    """A cohort on its way into a folder.

    Attributes
    ----------
    outputs, summaries
        What is written per sample, such as "labels/{}.csv", and for the run as a whole.
    gated
        The samples whose results depend on their gate files too.
    failures
        Why each sample that was skipped was skipped, by its name.
    reused
        How many samples an earlier run had finished.
    provenance
        What `run.json` says beyond the settings, the inputs and the notes.
    """

    folder: Folder
    entries: Sequence[Entry]
    stems: Mapping[Entry, str]
    outputs: Sequence[str]
    summaries: Sequence[str]
    gated: Collection[Entry]
    run_notes: list[str]
    sample_notes: dict[str, Sequence[str]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    reused: int = 0
    provenance: dict[str, Any] = field(default_factory=dict)

    def do(
        self,
        work: Callable[[Task], Any],
        stage: str,
        depends_on: Any = None,
        own: Mapping[Entry, Any] | None = None,
    ) -> None:
        """Call `work` on each sample that lacks a current record, and list those that fail.

        `work` writes the task's outputs, and returns what the summaries need. `depends_on` is all
        that it depends on beyond the sample, the settings, and what `own` holds for that sample.
        """
        tasks = self._pending(depends_on, own or {})
        outcomes = map_samples(partial(_perform, work), tasks, stage, keep_going=True)
        # After Ctrl-C too, the workers must have stopped before their folder is removed.
        with closing(outcomes):
            for task, done in zip(tasks, outcomes, strict=True):
                if isinstance(done, Failure):
                    self.failures[task.name] = done.message
                    continue
                self.sample_notes[task.name] = done.notes
                self.folder.checksums.add(done.read)
                self.folder.outputs.install(task.staging, done.written)
                # The record goes last: it vouches for the rest.
                self.folder.move_in(RECORD.format(task.stem))
        if not self.finished:
            # The likely cause is a wrong model or option, and fixing it should need no overwrite.
            self.folder.manifest.settings = {}
            self.folder.write_manifest()
        if failed := [entry for entry in self.entries if entry.name in self.failures]:
            rows = [
                {"sample": e.name, "file": str(e.path or ""), "cause": self.failures[e.name]}
                for e in failed
            ]
            self.write_rows(FAILURES, rows)

    @property
    def finished(self) -> list[Entry]:
        """The samples that did not fail."""
        return [entry for entry in self.entries if entry.name not in self.failures]

    @property
    def notes(self) -> dict[str, list[str]]:
        """Each note, and the samples that it is about; none for a note on the whole run."""
        notes: dict[str, list[str]] = {}
        for entry in self.finished:
            for message in self.sample_notes.get(entry.name, ()):
                notes.setdefault(message, []).append(entry.name)
        return {message: [] for message in self.run_notes if message not in notes} | notes

    def result(self, entry: Entry, kind: Any = Any) -> Any:
        """What the work returned for a finished sample, read from disk as `kind`."""
        path = self.folder.path / RECORD.format(self.stems[entry])
        if (record := Record.read(path)) is None:
            raise OutputError(f"{path} was removed or damaged during the run. Run again.")
        return record.result(kind)

    def recall(self, name: str) -> State | None:
        """What `keep` stored under `name`, if that was for the same files and settings."""
        record = Record.read(self.folder.path / PRIVATE / name)
        if record is None or record.key != self.key_of(self.entries):
            return None
        self.run_notes += record.notes
        return dict(record.result())

    def keep(self, name: str, result: State) -> State:
        """Store work on the whole cohort, and return it as a resumed run would find it."""
        record = Record(self.key_of(self.entries), pack(result), self.run_notes)
        with self.folder.replacing(f"{PRIVATE}/{name}") as staged:
            record.write(staged)
        return dict(record.result())

    def key_of(self, entries: Sequence[Entry]) -> str:
        """Differs whenever work on these samples together may give another result."""
        files = [file for entry in entries for file in self.files_of(entry)]
        checksums = list(self.folder.checksums.of(files).values())
        return digest([__version__, self.folder.settings, checksums, *map(reading_of, entries)])

    def files_of(self, entry: Entry) -> list[Path]:
        """Those that a sample's results depend on, its events first."""
        if entry.path is None:
            return []
        gates = [source.path for source in entry.gates] if entry in self.gated else []
        return list(dict.fromkeys(map(real, [entry.path, *gates])))

    def write_rows(self, name: str, rows: Sequence[Row], first: Iterable[str] = ()) -> None:
        with self.folder.publishing(name) as staged:
            write_rows(staged, rows, first)

    def write_table(self, name: str, table: "pd.DataFrame") -> None:
        with self.folder.publishing(name) as staged:
            write_table(staged, table)

    def _pending(self, depends_on: Any, own: Mapping[Entry, Any]) -> list[Task]:
        """The samples that lack a current record. Their old outputs and the summaries go."""
        folder = self.folder
        common = digest([__version__, folder.settings, self.outputs, depends_on])
        keys = {e: digest([common, reading_of(e), own.get(e)]) for e in self.entries}
        files = {entry: self.files_of(entry) for entry in self.entries}
        records = {e: record for e in self.entries if (record := self._record(e, keys[e]))}
        # A new file is hashed by its worker, unless several workers would each do that.
        uses = Counter(file for own_files in files.values() for file in own_files)
        shared = (file for file, count in uses.items() if count > 1)
        known = folder.checksums.of([*shared, *(f for entry in records for f in files[entry])])
        tasks, edited = [], []
        for entry, stem in self.stems.items():
            inputs = {f: known.get(f) or folder.checksums.current(f) for f in files[entry]}
            record = records.get(entry)
            if record and list(record.inputs) == list(inputs.values()):
                changed = folder.edited(record.outputs)
                if not (changed and folder.overwrite):
                    edited += changed
                    self.sample_notes[entry.name] = record.notes
                    continue
            key, staging = keys[entry], folder.staging
            tasks.append(Task(entry, stem, key, inputs, self.outputs, staging, own.get(entry)))
        self.reused = len(self.entries) - len(tasks)

        folder.manifest.key = digest(list(keys.values()))
        stale = [name.format(task.stem) for task in tasks for name in (RECORD, *self.outputs)]
        unchanged = not tasks and folder.manifest.key == folder.last.key and not folder.overwrite
        left = folder.edited(self.summaries) if unchanged else []
        folder.make_room([*(name for name in self.summaries if name not in left), *stale])
        if edited := [*edited, *left]:
            note(f"Edited files are left as they are, and not read: {listing(edited, 10)}.")
        return tasks

    def _record(self, entry: Entry, key: str) -> Record | None:
        """Without its result; if it is for `key`, and its outputs are all there."""
        record = Record.read(self.folder.path / RECORD.format(self.stems[entry]))
        if record is None or record.key != key:
            return None
        try:
            whole = all((self.folder.path / name).stat().st_size for name in record.outputs)
        except OSError:
            return None
        private = (name for name in record.outputs if name.startswith(PRIVATE))
        if not whole or any(map(self.folder.outputs.is_edited, private)):
            return None
        return replace(record, packed=Raw())


def _perform(work: Callable[[Task], Any], task: Task) -> _Done:
    unknown = []
    # The work itself says best why a file cannot be read.
    with suppress(OSError):
        unknown = [FileHash(file, sha256()) for file, known in task.inputs.items() if not known]
    # The thread that publishes waits for the disk, while this one goes on to the next file.
    with recording_notes() as notes, syncing_later(), hashing(unknown[0] if unknown else None):
        result = work(task)
    read = {checksum.path: finished_stamp(checksum) for checksum in unknown}
    inputs = [read[f].checksum if f in read else known for f, known in task.inputs.items()]
    written = staged_stamps(task.staging, (name.format(task.stem) for name in task.outputs))
    names = [stamp.name for stamp in written]
    Record(task.key, pack(result), notes, inputs, names).write(task.path(RECORD))
    return _Done(list(read.values()), written, notes)


@contextmanager
def open_run(
    out: PathLike,
    inputs: Inputs,
    settings: Mapping[str, Any],
    summaries: Iterable[str],
    outputs: Sequence[str] = (),
    overwrite: bool = False,
    gated: bool | Collection[Entry] = False,
) -> Iterator[Run]:
    """Claim `out` for a run, and write `run.json` when the block has finished.

    `settings` is JSON that tells the run from others, `command` among it. `gated` says whether,
    or for which samples, the results depend on the gate files.
    """
    started, entries = now(), inputs.cohort.entries
    summaries = [*summaries, FAILURES, PROVENANCE]
    stems = {entry: safe_name(entry.name) for entry in entries}
    claims = dict.fromkeys(summaries, "")
    for entry, stem in stems.items():
        claims |= dict.fromkeys((name.format(stem) for name in (*outputs, RECORD)), origin(entry))
    with_gates = set(entries if gated is True else gated or ())
    with (
        claim_folder(as_path(out), settings, claims, inputs.files, overwrite) as folder,
        recording_notes() as notes,
    ):
        notes += inputs.notes
        run = Run(folder, entries, stems, outputs, summaries, with_gates, notes)
        yield run
        folder.note_kept()
        write_provenance(run, inputs, started)


def estimator_settings(estimator: Any) -> dict[str, Any]:
    """Those that results depend on."""
    return {name: value for name, value in estimator.get_params().items() if name != "n_jobs"}
