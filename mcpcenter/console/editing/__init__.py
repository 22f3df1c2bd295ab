"""This package holds the steps between a posted form and its save: merging, previewing and confirming."""
