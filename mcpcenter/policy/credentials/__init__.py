"""This package tells credentials from other text, and handles the `${secret:NAME}` references that replace them."""

from mcpcenter.policy.credentials.name_hints import is_credential_name
from mcpcenter.policy.credentials.references import (
    PLACEHOLDER,
    SECRET_NAME_PATTERN,
    SECRET_REFERENCE,
    is_web_url,
    resolve_references,
)

__all__ = [
    "PLACEHOLDER",
    "SECRET_NAME_PATTERN",
    "SECRET_REFERENCE",
    "is_credential_name",
    "is_web_url",
    "resolve_references",
]
