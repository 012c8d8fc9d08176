"""`python -m nunn` is the `nunn` command."""

from nunn.cli.main import main

main()
