"""This module limits failed sign-ins and other attempts that need no session, in django-allauth's notation."""

SIGN_IN_RATE_LIMITS = {
    "login_failed": "10/m/ip,5/5m/key",  # The key is the name that was tried, which is then locked.
    "register": "30/m/ip",  # A host registers itself as an OAuth client.
    "provider": "300/m/ip",  # A browser is sent to a sign-in provider, or comes back.
}
