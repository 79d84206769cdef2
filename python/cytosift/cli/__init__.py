"""The command line: arguments in, one API call, results out.

Each subcommand imports its work only when it runs.
"""

import gc
import sys

import click

from cytosift._core import __version__
from cytosift.cli.cluster import cluster
from cytosift.cli.demo import demo
from cytosift.cli.gating import predict, train, validate
from cytosift.cli.inspect import inspect
from cytosift.cli.similarity import compare, suggest


@click.group(
    "cytosift",
    commands=[demo, inspect, train, predict, validate, compare, suggest, cluster],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="cytosift %(version)s")
def main() -> None:
    """Learn flow cytometry gates from a few files and find those cells in the rest."""
    # A thread that comes back from the core would wait 5 ms for Python's lock, each time.
    sys.setswitchinterval(0.0002)
    # A run makes many rows and few cycles, so collecting as often as usual only costs time.
    gc.set_threshold(50_000)
