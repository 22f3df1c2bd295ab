"""A rule checks one argument of a call. Each kind of rule is a module in `kinds/`, which `registry` finds."""
