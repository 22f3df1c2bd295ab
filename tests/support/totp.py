"""This module stands in for an authenticator app."""

import time

from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value


def make_totp_code(key, later=0):
    """Return the code that the app shows now, or so many steps later. The center accepts one step either way."""
    return format_hotp_value(hotp_value(key, int(time.time()) // 30 + later))
