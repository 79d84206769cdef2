"""`demo`."""

from pathlib import Path
from typing import Any

import click

import cytosift as cs
from cytosift.cli import options as o
from cytosift.cli.results import say_counts
from cytosift.cli.terminal import exit_on, say, working


@click.command
@click.option("--out", "-o", default="cytosift-demo", show_default=True, type=o.PATH, metavar="DIR")
@o.together(o.overwrite, o.jobs)
def demo(out: Path, **given: Any) -> None:
    """Simulate a small study; train, predict and cluster."""
    with working():
        study, model, predicted, clustered = cs.run_demo(out, **given)
    say(f"Simulated four labs' FCS files in {study.new.parent}, and did what these commands do:")
    say("", f"$ cytosift train {study.training} --out {model}")
    say("", f"$ cytosift predict {model} {study.new} --out {out / 'predict'}")
    say_counts(predicted, out / "predict")
    say("", f"$ cytosift cluster {study.new} --out {out / 'cluster'}")
    say_counts(clustered, out / "cluster")
    exit_on({**predicted.failures, **clustered.failures})
