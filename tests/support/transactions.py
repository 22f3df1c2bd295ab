"""This module finds out which methods a request calls inside a transaction."""

from collections import defaultdict

from django.db import connection


def track_transactions(monkeypatch, *methods):
    """Watch methods, each given as a class and a name. Return, by name, whether a transaction was open at their calls.

    On SQLite any open transaction is the log's lock.
    """
    states = defaultdict(set)

    def watch(owner, name):
        original = getattr(owner, name)

        def wrapper(*args, **kwargs):
            states[name].add(connection.in_atomic_block)
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, wrapper)

    for owner, name in methods:
        watch(owner, name)
    return states
