"""This package decides which notifications and alerts are due, words them, and delivers them from an outbox."""
