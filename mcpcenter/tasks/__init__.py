"""This package runs the background jobs on Celery.

Every job finds its work in the center's own tables, so a lost message or a killed worker only delays it.
"""
