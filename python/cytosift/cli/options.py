"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from cytosift.runs.inputs import Reading

Inputs = Annotated[
    list[Path],
    Argument(metavar="INPUT...", readable=False, help="Files, folders, sheets or workspaces."),
]
Out = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for the results.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace another run's results.")]
Fcs = Annotated[
    bool, Option("--fcs", help="Also write each sample as FCS, with a channel per population.")
]
Split = Annotated[bool, Option("--split", help="Also write each population as an FCS file.")]

Method = Annotated[str, Option(metavar="NAME", help="default, or paper for the published method.")]
Markers = Annotated[
    list[str] | None,
    Option(metavar="A,B,...", help="The markers to use. By default, all that the files share."),
]
Transform = Annotated[
    str | None,
    Option(
        metavar="none|COFACTOR",
        help="By default FCS files get their instrument's arcsinh cofactor, and tables none.",
    ),
]
Seed = Annotated[int, Option(metavar="N", help="The seed of every random draw.")]

Jobs = Annotated[
    int | None, Option("--jobs", "-j", metavar="N", help="Threads. By default, one per core.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Spread the files over a Dask scheduler's workers.")
]

Compensation = Annotated[
    str | None,
    Option(metavar="CSV|none", help="A spillover matrix to use in place of the files' own."),
]
Rename = Annotated[
    list[str] | None,
    Option(metavar="OLD=NEW", help="Name a marker, by its old name or its detector. Repeatable."),
]
Dataset = Annotated[
    int | None, Option(metavar="N", help="Which data set to read of each FCS file, from 0.")
]
Group = Annotated[str | None, Option(metavar="NAME", help="Read only this group of a workspace.")]


def reading(
    compensation: str | None, rename: list[str] | None, dataset: int | None, group: str | None
) -> "Reading":
    """The four options that say how to read files, as the API takes them."""
    names = {}
    for pair in rename or ():
        old, _, new = (part.strip() for part in pair.partition("="))
        if not old or not new:
            raise BadParameter(f"{pair!r} is not of the form OLD=NEW.", param_hint="--rename")
        names[old] = new
    return {"compensation": compensation, "rename": names, "dataset": dataset, "group": group}


def marker_names(given: list[str] | None) -> list[str] | None:
    """`--markers` may be repeated, or hold names between commas."""
    return given and [name.strip() for text in given for name in text.split(",") if name.strip()]
