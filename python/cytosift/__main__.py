"""`python -m cytosift` is the `cytosift` command."""

from cytosift.cli import main

main(prog_name="cytosift")
