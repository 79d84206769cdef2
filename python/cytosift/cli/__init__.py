"""The command line: arguments in, one API call, results out.

Each subcommand imports its work only when it runs.
"""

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
