"""The command line: arguments in, one API call, results out."""

from cytosift.cli.app import main as main
