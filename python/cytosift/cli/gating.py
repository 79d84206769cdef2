"""`train`, `predict` and `validate`."""

from pathlib import Path
from typing import Any

import click
from click import option

import cytosift as cs
from cytosift.cli import options as o
from cytosift.cli.terminal import exit_on, say, say_counts, say_report, table, working

_cohort = click.argument("inputs", nargs=-1, required=True, type=o.PATH, metavar="COHORT...")
_ensemble = o.stacked(
    option(
        "--population",
        "-p",
        "populations",
        multiple=True,
        metavar="NAME",
        help="A gate to learn; by default all. May be repeated.",
    ),
    option("--parent", metavar="NAME", help="The population that holds the others."),
    option("--match", metavar="COLUMN", help="Learn each sample from those with its value here."),
    option(
        "--samples",
        multiple=True,
        callback=o.comma_list,
        metavar="NAME,...",
        help="The samples whose gates were checked; by default all.",
    ),
    option(
        "--method",
        metavar="NAME",
        help="default; copy, for the nearest gated file's gates unmoved; or paper.",
    ),
    o.preparing,
)
_corrections = option(
    "--corrections",
    multiple=True,
    type=o.PATH,
    metavar="FILE",
    help="What gates.html saves, or an edited workspace. May be repeated.",
)
_assay = o.stacked(
    option("--together", metavar="COLUMN", help="Samples that share a value here share gates."),
    option("--control", metavar="COLUMN=VALUE", help="The negative controls, for responses.csv."),
    option(
        "--combine",
        multiple=True,
        metavar="A,B,...",
        help="Count every Boolean subset of these sibling gates. May be repeated.",
    ),
)
_ENSEMBLE = ("populations", "parent", "match", *o.ESTIMATOR)


@click.command
@_cohort
@option("--out", "-o", required=True, type=o.PATH, metavar="MODEL", help="The file to write.")
@o.stacked(_ensemble, _corrections, o.reading, o.running)
def train(out: Path, scheduler: str | None, **given: Any) -> None:
    """Learn gates from gated files, and save the model.

    COHORT is a FlowJo workspace, a sample sheet, a folder or a file.
    """
    with working(scheduler):
        estimator = cs.GateEnsemble(**o.take(given, *_ENSEMBLE))
        model = cs.run_train(estimator, out=out, **given)
    rows = [
        (name, model.parents_.get(name, "-"), ", ".join(model.markers_[name]))
        for name in model.populations_
    ]
    say(f"Saved the model as {out}.", *table(["population", "parent", "markers"], rows))


@click.command
@click.argument("model", type=o.PATH)
@o.stacked(
    o.inputs, o.out, _corrections, _assay, o.names, o.exports, o.report, o.reading, o.running
)
def predict(out: Path, scheduler: str | None, **given: Any) -> None:
    """Find a model's populations in new files.

    MODEL comes from train or cluster. INPUT is a file, a folder, a sample sheet or a workspace.
    """
    with working(scheduler):
        result = cs.run_predict(out=out, **given)
    say_counts(result, out)
    exit_on(result.failures)


@click.command
@o.stacked(_cohort, o.out)
@option("--by", metavar="COLUMN", help="Leave out together the samples that share a value here.")
@option("--folds", type=int, metavar="N", help="Models to fit; one per sample, or 19 for over 20.")
@o.stacked(_ensemble, o.report, o.reading, o.running)
def validate(out: Path, scheduler: str | None, **given: Any) -> None:
    """Score each gated file with a model that has not seen it.

    COHORT is a FlowJo workspace, a sample sheet or a folder.
    """
    with working(scheduler):
        estimator = cs.GateEnsemble(**o.take(given, *_ENSEMBLE))
        check = cs.run_validate(estimator, out=out, **given)
    rows = [
        (
            row["population"],
            row["samples"],
            *(f"{row[score]:.3f}" for score in ("precision", "recall", "f1")),
            f"{row['f1_low']:.3f} to {row['f1_high']:.3f}" if row["samples"] > 1 else "-",
        )
        for row in check.summary.to_dict("records")
    ]
    say(*table(["population", "samples", "precision", "recall", "F1", "95% interval"], rows))
    say(f"Each sample's scores are in {out / 'scores.csv'}.")
    say(f"The manual gates that disagree most with the others head {out / 'audit.csv'}.")
    say_report(out)
