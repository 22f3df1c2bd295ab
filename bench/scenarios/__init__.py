"""Each module here is the benchmark that `python -m bench NAME` runs. Its `measure` yields the rows of one table."""
