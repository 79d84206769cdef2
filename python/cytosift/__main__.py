"""`python -m cytosift` is the `cytosift` command."""

from cytosift.cli.app import main

main()
