"""An authenticator app."""

import time

from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value


def code_for(key):
    return format_hotp_value(hotp_value(key, int(time.time()) // 30))
