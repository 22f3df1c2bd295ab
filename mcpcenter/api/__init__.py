"""The REST API is the interface for programs. `views/` handles its requests, and `serializers/` their bodies.

The docstrings of views, of their handlers and of serializers are published as descriptions in the OpenAPI schema.
"""
