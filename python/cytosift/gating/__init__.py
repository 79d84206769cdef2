"""Learning gates from a few samples and finding those cells in others."""
