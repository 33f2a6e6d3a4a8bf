"""The command line: arguments in, text out. Each command loads its machinery when run."""
