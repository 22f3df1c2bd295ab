"""An append-only log whose events form a keyed hash chain."""
