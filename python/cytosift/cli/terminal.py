"""What surrounds each command's API call: progress, notes, errors and the exit status."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytosift._util.names import counted
from cytosift.errors import CytosiftError, CytosiftWarning, SettingError

if TYPE_CHECKING:
    from cytosift.runs.labelling import RunResult

INPUT_FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130


@contextmanager
def working(scheduler: str | None = None, progress: bool = True) -> Iterator[None]:
    """Run a block on the scheduler's workers, if there is one, and tell the user how it goes."""
    from cytosift._parallel.resources import using

    try:
        with ExitStack() as stack:
            stack.enter_context(_notes())
            if scheduler:
                from cytosift._parallel.dask import connect

                stack.enter_context(using(client=stack.enter_context(connect(scheduler))))
            if progress and sys.stderr.isatty():
                stack.enter_context(_progress_bar())
            yield
    except CytosiftError as error:
        complain("error", str(error))
        raise SystemExit(WRONG_CALL if isinstance(error, SettingError) else INPUT_FAILED) from None
    except MemoryError:
        complain("error", "There is not enough memory. Try fewer --jobs, or a larger machine.")
        raise SystemExit(INPUT_FAILED) from None
    except KeyboardInterrupt:
        complain("stopped", "Run the same command to finish the job.")
        raise SystemExit(INTERRUPTED) from None


def say(*lines: str) -> None:
    # Output that is caught in memory has no encoding.
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(_printable(line).encode(encoding, "replace").decode(encoding))


def complain(kind: str, message: str) -> None:
    print(f"{kind}:", "\n".join(map(_printable, message.split("\n"))), file=sys.stderr)


def exit_on(failures: Mapping[str, str]) -> None:
    """Name the samples that were skipped, and fail if there are any."""
    for name, cause in failures.items():
        complain(f"skipped {_printable(name)}", cause)
    if failures:
        raise SystemExit(INPUT_FAILED)


def say_counts(result: "RunResult", out: Path) -> None:
    rows = result.count_rows
    populations, samples = ({row[key] for row in rows} for key in ("population", "sample"))
    summary = f"Counted {counted(len(populations), 'population')}"
    summary += f" in {counted(len(samples), 'sample')}: {out / 'counts.csv'}"
    say(f"{summary} ({result.reused:,} done earlier)" if result.reused else summary)
    if flagged := {row["sample"] for row in rows if row.get("review")}:
        say(f"Flagged {counted(len(flagged), 'sample')} for a look; the review column says why.")
    if sources := {row["sample"] for row in rows if row.get("source") == "corrected"}:
        say(f"Corrections hold in {counted(len(sources), 'sample')}.")
    if tested := {row["sample"] for row in result.response_rows}:
        say(f"Tested {counted(len(tested), 'sample')} against controls: {out / 'responses.csv'}")
    if result.failures:
        say(f"Skipped {counted(len(result.failures), 'sample')}: {out / 'failures.csv'}")
    say_report(out)


def say_report(out: Path) -> None:
    if (page := out / "report.html").exists():
        say(f"Open {page} to see the results.")
    if (page := out / "gates.html").exists():
        say(f"Open {page} to look at every gate, and to correct any.")


def table(heading: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    """Indented lines, with the columns of whole numbers aligned to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    listed, grid = list(rows), Table(box=None, padding=(0, 0, 0, 2))
    for j, name in enumerate(heading):
        whole = any(isinstance(row[j], int) for row in listed)
        grid.add_column(Text(name), justify="right" if whole else "left", no_wrap=True)
    for row in listed:
        grid.add_row(*(Text(f"{v:,}" if isinstance(v, int) else _printable(str(v))) for v in row))
    # Never wrapped or cut, so that names can be copied and the output searched.
    lines = Console(width=1 << 20).render_lines(grid, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def _printable(text: str) -> str:
    """Names come from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextmanager
def _notes() -> Iterator[None]:
    """Show each distinct CytosiftWarning once, as a plain line."""
    seen: set[str] = set()
    show = warnings.showwarning

    def note(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if not issubclass(category, CytosiftWarning):
            show(message, category, *where)
        elif str(message) not in seen:
            seen.add(str(message))
            complain("note", str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", CytosiftWarning)
        warnings.showwarning = note  # type: ignore[assignment]
        yield


@contextmanager
def _progress_bar() -> Iterator[None]:
    from rich import progress as rich
    from rich.console import Console

    from cytosift._parallel.resources import using

    columns = rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeRemainingColumn()
    console = Console(stderr=True, soft_wrap=True)
    bar = rich.Progress(
        rich.SpinnerColumn(finished_text="…"),
        "{task.description}",
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("Starting", total=None)

    def report(stage: str, done: int, total: int) -> None:
        update = bar.update if done else bar.reset
        update(task, description=stage, completed=done, total=total)

    with bar, using(progress=report):
        yield
