"""This module checks values against a tool's JSON schema, and words each error so that a model can correct it."""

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
    """This is a compiled JSON schema. If the schema itself is invalid, `error` says why."""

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
        """Return whether the value is valid. An invalid schema accepts everything."""
        return bool(self.error) or self._validator.is_valid(value)

    def list_errors(self, arguments: Json) -> list[str]:
        """Return the first few things that are wrong with the arguments."""
        errors = []
        for name in arguments:
            # Some servers match keys without regard to case, and would read a variant that no check has seen.
            declared = None if name in self.properties else self._by_folded_name.get(name.casefold())
            if declared:
                errors.append(f'"{name}" must be spelled "{declared}"')
        if not self._validator.is_valid(arguments):
            errors += map(self._explain, islice(self._validator.iter_errors(arguments), MAX_ERRORS))
        return [error[:MAX_ERROR_LENGTH] for error in errors[:MAX_ERRORS]]

    def _explain(self, error: jsonschema_rs.ValidationError) -> str:
        """Word one error. For a missing argument, add its schema, so that the model can supply it."""
        if error.instance_path:
            path = ".".join(map(str, error.instance_path))
            return f'"{path}": {error.message}'
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Required):
            message = f'"{error.kind.property}" is missing'
            expected = self.properties.get(error.kind.property)
            return f"{message}: {msgspec.json.encode(expected).decode()}" if expected else message
        return error.message
