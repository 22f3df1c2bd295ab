"""This package answers questions about the policy, such as why a call is refused and what a change would do."""
