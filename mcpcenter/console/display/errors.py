"""This module tells the user why an action was refused."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest


def format_error(error: ValidationError) -> str:
    return " ".join(error.messages)


def show_error(request: HttpRequest, error: ValidationError) -> None:
    """Show the error's messages at the top of the next page that is rendered."""
    messages.error(request, format_error(error))
