"""This package holds the benchmarks. `python -m bench` runs the modules in `scenarios/`; the rest support them."""
