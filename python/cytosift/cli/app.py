from cytosift.cli import main as main
