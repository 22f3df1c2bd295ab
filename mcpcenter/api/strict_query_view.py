"""This module checks a request's query parameters, and refuses those that its handler would not apply."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.utils.translation import gettext as _
from drf_spectacular.utils import OpenApiParameter
from rest_framework.exceptions import ValidationError
from rest_framework.fields import BooleanField, CharField, ChoiceField, DateTimeField, Field, IntegerField
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.views import APIView

from mcpcenter.queries.unknown_parameters import find_parameter_errors

FORMAT_PARAMETER = OpenApiParameter("format", str, enum=["json"])
NO_FORMAT_PARAMETER = OpenApiParameter("format", exclude=True)  # For a handler that does not answer with JSON.
DRY_RUN_PARAMETER = OpenApiParameter(
    "dry_run", bool, description="Answer with the change's effect, and do not make it."
)


def is_flag_set(request: Request, parameter: OpenApiParameter) -> bool:
    """Return the value of a boolean query parameter, which is false if it is left out."""
    return bool(BooleanField().run_validation(request.query_params.get(parameter.name, False)))


def parse_limit(request: Request, default: int) -> int:
    """Return the page size that `?limit=` asks for. A blank one stands for the default."""
    return int(IntegerField(min_value=1).run_validation(request.query_params.get("limit") or default))


class StrictQueryView(APIView):
    """This is the base of every view of the API. It answers 400 to a query parameter that would be ignored.

    A handler takes the parameters that `extend_schema` declares for it, so the description and this check agree.
    """

    def list_default_parameters(self) -> list[OpenApiParameter]:
        """Return the parameters that the handler takes without declaring them."""
        return [FORMAT_PARAMETER]

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # An unknown format would end the request with 404, before an error could name it.
        return super().perform_content_negotiation(request, force=force or "format" in request.query_params)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        method = (request.method or "").lower()
        if method not in self.http_method_names or not hasattr(self, method):  # The answer is 405.
            return
        if request.query_params:
            _validate_query(request, self._collect_parameters(getattr(self, method)))
        # A handler that reads no body would make the change for real.
        if request.method not in SAFE_METHODS and isinstance(request.data, Mapping) and "dry_run" in request.data:
            raise ValidationError({"dry_run": [_("This is a query parameter, not a field. Nothing was changed.")]})

    def _collect_parameters(self, handler: Any) -> dict[str, OpenApiParameter]:
        """Return the query parameters that the handler takes, by name. Its own override the default ones."""
        parameters = self.list_default_parameters()
        if schema_class := getattr(handler, "kwargs", {}).get("schema"):
            schema = schema_class()
            schema.view = self
            schema.method = self.request.method
            parameters += schema.get_override_parameters()
        in_query = [parameter for parameter in parameters if parameter.location == OpenApiParameter.QUERY]
        by_name = {parameter.name: parameter for parameter in in_query}
        return {name: parameter for name, parameter in by_name.items() if not parameter.exclude}


def _validate_query(request: Request, parameters: dict[str, OpenApiParameter]) -> None:
    errors: dict[str, Any] = find_parameter_errors(request.query_params, parameters)
    for name in request.query_params.keys() - errors.keys():
        if name == "limit" and not request.query_params[name]:  # It stands for the default.
            continue
        try:
            _build_field(parameters[name]).run_validation(request.query_params[name])
        except ValidationError as error:
            errors[name] = error.detail
    if errors:
        raise ValidationError(errors)


def _build_field(parameter: OpenApiParameter) -> Field[Any, Any, Any, Any]:
    """Return a field that accepts the parameter's values. Whole numbers are counts and ids, and so are positive."""
    if parameter.enum:
        message = _("Use one of: %(values)s.") % {"values": ", ".join(parameter.enum)}
        return ChoiceField(
            parameter.enum, allow_blank=parameter.allow_blank, error_messages={"invalid_choice": message}
        )
    if parameter.type is bool:
        return BooleanField()
    if parameter.type is int:
        return IntegerField(min_value=1)
    if parameter.type is datetime:
        return DateTimeField()
    message = _("Give this filter a value, or leave it out to list every row.")
    return CharField(allow_blank=parameter.allow_blank, error_messages={"blank": message})
