"""Checking arguments against a tool's input schema, in words that let a model correct itself."""

from itertools import islice
from typing import Any, NoReturn

import jsonschema_rs
import msgspec

from mcpcenter.policy.types import Json

MAX_ERRORS = 5
MAX_ERROR_LENGTH = 300


def _never_fetch(uri: str) -> NoReturn:
    raise ValueError(f"the schema refers to {uri}, and nothing outside it is read")


class Schema:
    def __init__(self, body: Any, *, formats: bool = False) -> None:
        self.error = ""
        properties = body.get("properties") if isinstance(body, dict) else None
        self.properties: Json = properties if isinstance(properties, dict) else {}
        self._by_folded_name = {name.casefold(): name for name in self.properties}
        try:
            # The mask keeps argument values, which may be secret or huge, out of the messages.
            self._validator = jsonschema_rs.validator_for(
                body, retriever=_never_fetch, validate_formats=formats, mask="the value"
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            self.error = str(error).partition("\n")[0][:MAX_ERROR_LENGTH]

    def accepts(self, value: Any) -> bool:
        return bool(self.error) or self._validator.is_valid(value)

    def list_errors(self, arguments: Json) -> list[str]:
        # Some servers match keys without regard to case, and would read a twin that no check has seen.
        found = [
            f'"{name}" must be spelled "{meant}"'
            for name in arguments
            if name not in self.properties and (meant := self._by_folded_name.get(name.casefold()))
        ]
        if not self._validator.is_valid(arguments):
            found += map(self._explain, islice(self._validator.iter_errors(arguments), MAX_ERRORS))
        return [problem[:MAX_ERROR_LENGTH] for problem in found[:MAX_ERRORS]]

    def _explain(self, error: jsonschema_rs.ValidationError) -> str:
        if error.instance_path:
            return f'"{".".join(map(str, error.instance_path))}": {error.message}'
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Required):
            form = self.properties.get(error.kind.property)
            return f'"{error.kind.property}" is missing' + (f": {msgspec.json.encode(form).decode()}" if form else "")
        return error.message
