"""Each module of this package is the `mcpcenter` command of its name."""
