"""This package is the command-line interface: the commands, and what `serve` and `worker` run."""
