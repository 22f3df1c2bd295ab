"""Runs skills step by step, and tests them against their checks."""
