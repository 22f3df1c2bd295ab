"""This module finds the URL query parameters that a list or an action would ignore, for the console and the API."""

from collections.abc import Collection

from django.http import QueryDict
from django.utils.translation import gettext as _


def find_parameter_errors(query: QueryDict, known: Collection[str]) -> dict[str, list[str]]:
    """Return the messages for each parameter that is unknown or is given more than once."""
    errors = {}
    for name, values in query.lists():
        if name not in known:
            errors[name] = [format_unknown_parameter(name, known)]
        elif len(values) > 1:
            errors[name] = [_('The parameter "%(name)s" can be given only once.') % {"name": name}]
    return errors


def format_unknown_parameter(name: str, known: Collection[str]) -> str:
    if not known:
        return _('There is no parameter "%(name)s" here, and no other.') % {"name": name}
    text = _('There is no parameter "%(name)s" here. These exist: %(known)s.')
    return text % {"name": name, "known": ", ".join(sorted(known))}
