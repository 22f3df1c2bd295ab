"""This package keeps the audit log, an append-only table whose events form a keyed hash chain, and its keys."""
