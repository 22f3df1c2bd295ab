"""This package holds what tests share: a center, an installation, hosts, and the services around them."""
