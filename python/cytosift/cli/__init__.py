"""The command line: arguments in, one API call, results out."""
