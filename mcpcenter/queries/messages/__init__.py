"""This package turns the codes of the policy and of upstream connections into text in the reader's language."""
