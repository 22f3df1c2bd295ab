"""Telling credentials from other text, and the `${secret:NAME}` references that stand in for them."""

from mcpcenter.policy.credentials.names import names_a_credential
from mcpcenter.policy.credentials.references import PLACEHOLDER, REFERENCE, SECRET_NAME, is_web_url, resolve

__all__ = ["PLACEHOLDER", "REFERENCE", "SECRET_NAME", "is_web_url", "names_a_credential", "resolve"]
