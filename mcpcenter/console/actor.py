"""This module identifies who is behind a console request."""

from django.http import HttpRequest

from mcpcenter.queries.auth.actor import Actor, Interface


def get_actor(request: HttpRequest) -> Actor:
    return Actor.from_request(request, Interface.CONSOLE)
