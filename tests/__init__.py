"""The folders of tests mirror those of the source. `promises` and `browser` test the center as a whole."""
