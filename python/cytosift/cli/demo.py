"""`demo`."""

import shlex
from pathlib import Path
from typing import Any

import click

import cytosift as cs
from cytosift.cli import options as o
from cytosift.cli.terminal import exit_on, say, say_counts, table, working


@click.command
@click.option("--out", "-o", default="cytosift-demo", show_default=True, type=o.PATH, metavar="DIR")
@o.stacked(o.overwrite, o.jobs)
def demo(out: Path, **given: Any) -> None:
    """Simulate two small studies, and analyse them."""
    from cytosift.runs.demo import COMBINE, CONTROL, TOGETHER

    with working():
        done = cs.run_demo(out, **given)
    say(f"Simulated four labs' FCS files, half with labelled events, in {done.study.new.parent}:")
    _say_command("train", done.study.training, "--out", done.model)
    _say_command("predict", done.model, done.study.new, "--out", out / "predict")
    say_counts(done.predicted, out / "predict")
    _say_command("cluster", done.study.new, "--out", out / "cluster")
    say_counts(done.clustered, out / "cluster")

    say("", f"Simulated a cytokine assay, with two files gated, in {done.assay.new.parent}:")
    _say_command("train", done.assay.training, "--out", done.assay_model)
    options = "--together", TOGETHER, "--control", CONTROL, "--combine", COMBINE
    _say_command("predict", done.assay_model, done.assay.new, *options, "--out", out / "responders")
    say_counts(done.responders, out / "responders")
    say("", "Responses to the peptide, as the percent of cells that make any cytokine:")
    say(*_responders(done.responders))
    exit_on({**done.predicted.failures, **done.clustered.failures, **done.responders.failures})


def _say_command(*words: object) -> None:
    say("", f"$ cytosift {shlex.join(map(str, words))}")


def _responders(run: "cs.RunResult") -> list[str]:
    rows = [
        (
            row["donor"],
            row["population"].split("/")[-2],
            f"{row['net_percent']:6.3f} ({row['net_low']:.3f} to {row['net_high']:.3f})",
            f"{row['q_value']:.1g}",
            "yes" if row["responder"] else "no",
        )
        for row in run.response_rows
        if row["stimulation"] == "peptide" and "/any of " in row["population"]
    ]
    return table(["donor", "cells", "net percent (95% interval)", "q", "responder"], rows)
