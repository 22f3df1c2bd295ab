"""This module turns the errors that actions raise into API replies."""

from typing import Any

from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.utils.translation import gettext as _
from rest_framework import serializers, status
from rest_framework.exceptions import NotFound, ParseError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from mcpcenter.actions.row_writes import Conflict


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Return the reply for an error that is the request's doing, or None for one that Django answers with 500."""
    if isinstance(error, Conflict):
        return Response({"detail": " ".join(error.messages)}, status.HTTP_409_CONFLICT)
    if isinstance(error, ObjectDoesNotExist):  # As when a server is deleted while its save waits for discovery.
        error = NotFound(_("It was deleted meanwhile."))
    if isinstance(error, RecursionError):  # Raised by the JSON parser, or by whatever walks what it parsed.
        error = ParseError(_("The request is nested too deeply."))
    if isinstance(error, ValidationError):
        error = serializers.ValidationError(serializers.as_serializer_error(error))
    return exception_handler(error, context)
