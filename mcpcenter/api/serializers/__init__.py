"""This package holds the serializers, which parse the API's request bodies and format its replies.

A serializer's class name, without `Serializer`, is the name of its component in the OpenAPI schema, and so is public.
"""
