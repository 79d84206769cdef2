from cytosift.cli.terminal import say_counts as say_counts
