"""Each module here defines one kind of rule as `KIND`. Adding a module adds the kind everywhere."""
