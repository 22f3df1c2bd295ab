"""This package reads the audit log: searches, exports, session timelines and call statistics."""
