"""How the toolkit makes and keeps its secrets."""

from django.contrib.auth.hashers import PBKDF2PasswordHasher

from mcpcenter.policy.masks.masker import generate_token as new_token


def generate_token(request: object) -> str:
    return new_token()


class ClientSecretHasher(PBKDF2PasswordHasher):
    """These are long and random. Slow hashing would only let anyone who registers a client burn the processor."""

    algorithm = "client_secret"
    iterations = 1
