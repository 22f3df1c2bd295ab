"""This package identifies who is acting, and decides what they may see and do."""
