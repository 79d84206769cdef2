"""`suggest`."""

from typing import Any

import click
from click import option

import cytosift as cs
from cytosift.cli import options as o
from cytosift.cli.terminal import exit_on, say, table, working

_COLUMNS = ["sample", "events", "represents", "file"]


@click.command
@o.inputs
@option("-n", type=int, metavar="N", help="How many files to suggest; 10 if unset.")
@option(
    "--gated",
    multiple=True,
    metavar="INPUT|NAME",
    help="Gated already; by default the inputs with gates, unless all have. May be repeated.",
)
@o.together(o.preparing, o.reading, o.jobs, o.scheduler)
def suggest(scheduler: str | None, **given: Any) -> None:
    """Choose the files to gate by hand, so that every other file has a gated one like it.

    INPUT is a file, a folder, a sample sheet or a workspace.
    """
    with working(scheduler):
        result = cs.run_suggest(**o.take(given, *given))
    say("Gate these, the most useful first:")
    say(*table(_COLUMNS, result.suggestions[_COLUMNS].itertuples(index=False)))
    exit_on(result.failures)
