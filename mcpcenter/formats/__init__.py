"""Times in English pages are written as in the log, since readers come from everywhere."""
