"""This package builds what members' machines need: host configs, the client and its local servers."""
