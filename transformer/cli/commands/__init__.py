"""One module a command, with a docstring, `add_arguments(parser)` and `run(args)`."""
