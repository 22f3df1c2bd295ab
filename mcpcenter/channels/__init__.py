"""This package defines the kinds of notification channel: what each accepts, whom it mentions, and how it sends."""
