"""This module tells django-oauth-toolkit how to generate tokens and hash clients' secrets."""

from django.contrib.auth.hashers import PBKDF2PasswordHasher

from mcpcenter.policy.masks import masker


def generate_token(request: object) -> str:
    """Return a new token in the center's own format, which masking recognises."""
    return masker.generate_token()


class ClientSecretHasher(PBKDF2PasswordHasher):
    """This hashes a client's secret in one round.

    Such secrets are long and random. Slow hashing would only let anyone who registers a client burn the processor.
    """

    algorithm = "client_secret"
    iterations = 1
