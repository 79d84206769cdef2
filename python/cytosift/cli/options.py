"""Arguments and options that several commands share, each under the name that the API gives it."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click
from click import option

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

# Click checks nothing here: a missing file is a failed input, and the others go on.
PATH = click.Path(readable=False, path_type=Path)


def stacked(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, wrap: wrap(inner), reversed(decorators), command)


def take(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove these options from `given`, and return those that were set."""
    taken = {name: given.pop(name) for name in names}
    return {name: value for name, value in taken.items() if value not in (None, ())}


def comma_list(_context: Any, _option: Any, texts: tuple[str, ...]) -> list[str] | None:
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    return names if texts else None


def _pairs(_context: Any, _option: Any, pairs: tuple[str, ...]) -> dict[str, str]:
    names = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.partition("="))
        if not old or not new:
            raise click.BadParameter(f"{pair!r} is not of the form OLD=NEW.")
        names[old] = new
    return names


inputs = click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
out = option("--out", "-o", required=True, type=PATH, metavar="DIR", help="The results' folder.")
overwrite = option("--overwrite", is_flag=True, help="Replace another run's results.")
jobs = option(
    "--jobs", "-j", "n_jobs", type=int, metavar="N", help="Threads; by default all cores."
)
scheduler = option("--scheduler", metavar="ADDRESS", help="Spread the files over Dask's workers.")
running = stacked(overwrite, jobs, scheduler)
report = option("--report/--no-report", default=True, help="Write report.html, or skip it.")

exports = stacked(
    option("--fcs", is_flag=True, help="Also write FCS copies, with a channel per population."),
    option("--split", is_flag=True, help="Also write each population as an FCS file."),
)

method = option("--method", metavar="NAME", help="default, or paper for the published method.")
names = option(
    "--names", type=PATH, metavar="SHEET", help="A name for each cluster; equal names merge."
)
preparing = stacked(
    option(
        "--markers",
        multiple=True,
        callback=comma_list,
        metavar="A,B,...",
        help="The markers to use; by default all that the files share.",
    ),
    option(
        "--transform",
        metavar="none|COFACTOR",
        help="By default FCS files get their instrument's arcsinh cofactor, and tables none.",
    ),
    option(
        "--seed", "random_state", type=int, metavar="N", help="Of all random draws; 0 if unset."
    ),
)
ESTIMATOR = ("method", "markers", "transform", "random_state", "n_jobs")
"""The options that both estimators take."""

reading = stacked(
    option("--compensation", metavar="CSV|none", help="A spillover matrix to replace the files'."),
    option(
        "--rename",
        multiple=True,
        callback=_pairs,
        metavar="OLD=NEW",
        help="Name a marker, by its old name or its detector. May be repeated.",
    ),
    option(
        "--dataset", type=int, metavar="N", help="The data set to read of each FCS file, from 0."
    ),
    option("--group", metavar="NAME", help="Read only this group of a workspace."),
    option(
        "--metadata",
        type=PATH,
        metavar="SHEET",
        help="Columns to join to the inputs, by file or sample name.",
    ),
)
