"""The `cytosift` command and its subcommands, which import their work only when they run."""

from typing import Annotated

import typer

import cytosift as cs
from cytosift.cli.cluster import cluster
from cytosift.cli.demo import demo
from cytosift.cli.gating import predict, train, validate
from cytosift.cli.inspect import inspect

# Plain help: Rich's would take longer to load than all the rest.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (demo, inspect, train, predict, validate, cluster):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cytosift {cs.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learn flow cytometry gates from a few files and find those cells in the rest."""


def main() -> None:
    app(prog_name="cytosift")
