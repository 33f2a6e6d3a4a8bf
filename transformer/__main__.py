"""`python -m transformer` is the `transformer` command."""

from transformer.cli.main import main

main()
