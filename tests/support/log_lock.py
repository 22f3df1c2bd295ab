"""This module shows whether a block of code locks the audit log, which holds up calls."""

from contextlib import contextmanager

from django.db import connection


@contextmanager
def record_log_locks():
    """Yield a list that gets an item each time this thread reads the log's head in a transaction."""
    locks = []

    def record(execute, sql, *args):
        if "FROM audit_head" in sql and connection.in_atomic_block:
            locks.append(sql)
        return execute(sql, *args)

    with connection.execute_wrapper(record):
        yield locks
