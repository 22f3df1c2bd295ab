"""This module masks the arguments of a call that must never be recorded."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from mcpcenter.policy.credentials.name_hints import is_credential_name
from mcpcenter.policy.masks.masker import MASK
from mcpcenter.policy.rules.argument_paths import PathStep
from mcpcenter.policy.skill_expressions import resolve_expressions
from mcpcenter.policy.snapshot import Skill, Tool
from mcpcenter.policy.types import Json

# Tools that fill in forms name the field in one argument, and give what is typed in another.
LABEL_KEYS = frozenset({"element", "name", "label", "field", "placeholder", "selector", "target", "locator", "key"})
TYPED_KEYS = frozenset({"text", "value", "input", "keys"})
SECRET_LABEL = re.compile(
    r"pass[ _-]?(?:word|wd|phrase|code)|(?:api|access|secret|private)[ _-]?key|(?:verification|security|auth\w*) code"
    r"|(?<![a-z])(?:pwd|pass|pin|otp|totp|2fa|mfa|cvv|cvc|secret|token)(?![a-z])"
    r"|密\s*[码碼钥鑰]|口\s*令|秘钥|令牌|验证码|驗證碼|校验码|动态码|安全码"
    r"|passwort|kennwort|contraseña|mot de passe|senha|пароль|パスワード|暗証番号|비밀번호",
    re.IGNORECASE,
)
MAX_LABEL_LENGTH = 300
# A browser's own number for an element, such as `e7` or `1_5`, says nothing about the field.
NUMBER_KEYS = frozenset({"ref", "target", "uid"})
ELEMENT_NUMBER = re.compile(r"(?:f\d+)?e\d+|\d+_\d+")
MAX_EMBEDDED_JSON = 64 << 10
# A line of a browser's snapshot, such as `textbox "Password" [ref=e7]: hunter2`.
FILLED_FIELD = re.compile(r'(textbox "(?P<label>[^\n]*?)"(?: \[[^\]\n]*\])*: )[^\n]+')
FIELD_KEYS = LABEL_KEYS | NUMBER_KEYS
WORD = re.compile(r"[^\W_]+")


def mask_secret_arguments(arguments: Json, tool: Tool | None) -> tuple[Json, list[Any]]:
    """Return the arguments with a mask in place of each secret one, and the values that were taken out."""
    hidden: list[Any] = []
    if tool and tool.skill:
        arguments = _mask_skill_inputs(arguments, tool.skill, hidden)
    for path in tool.secret_arguments if tool else ():
        arguments = _mask_at_path(arguments, path, hidden)
    return _mask_by_name(arguments, hidden), hidden


def _mask_at_path(value: Any, path: Sequence[PathStep], hidden: list[Any]) -> Any:
    """Return a copy with the values at the path masked, and add those values to `hidden`."""
    if not path or isinstance(value, str):  # A host may send a list or an object as JSON text.
        hidden.append(value)
        return MASK
    step = path[0]
    rest = path[1:]
    if isinstance(value, list):
        return [_mask_at_path(item, rest if step is None else path, hidden) for item in value]
    if isinstance(value, dict):
        if step is None:
            return _mask_at_path(value, rest, hidden)
        wanted = step.casefold()
        return {
            key: _mask_at_path(item, rest, hidden) if key.casefold() == wanted else item for key, item in value.items()
        }
    return value


def _mask_by_name(value: Any, hidden: list[Any]) -> Any:
    """Mask texts under a name such as `password`, and what is typed into a field with such a label."""
    if isinstance(value, list):
        return [_mask_by_name(item, hidden) for item in value]
    if isinstance(value, str):
        return _mask_in_json_text(value, hidden) if value.startswith(("{", "[")) else value
    if not isinstance(value, dict):
        return value
    has_secret_label = not TYPED_KEYS.isdisjoint(value) and _may_be_secret_field(value)
    kept = {}
    for key, item in value.items():
        if (has_secret_label and key in TYPED_KEYS) or (
            item and isinstance(item, str) and is_credential_name(key[:80])
        ):
            hidden.append(item)
            kept[key] = MASK
        else:
            kept[key] = _mask_by_name(item, hidden)
    return kept


def _may_be_secret_field(arguments: Json) -> bool:
    """Return whether the field's label says so, or it is given only by its number and so could be any field."""
    if FIELD_KEYS.isdisjoint(arguments):
        return False
    texts = {key: text for key, text in arguments.items() if key in FIELD_KEYS and isinstance(text, str) and text}
    labels = [text for key, text in texts.items() if not (key in NUMBER_KEYS and ELEMENT_NUMBER.fullmatch(text))]
    if labels:
        return any(SECRET_LABEL.search(label[:MAX_LABEL_LENGTH]) for label in labels)
    return bool(texts)


def _mask_in_json_text(text: str, hidden: list[Any]) -> str:
    """Mask secret arguments inside JSON text, in which some hosts send a list or an object."""
    if len(text) <= MAX_EMBEDDED_JSON:
        with suppress(ValueError, RecursionError):
            count = len(hidden)
            kept = _mask_by_name(msgspec.json.decode(text), hidden)
            if len(hidden) > count:
                return msgspec.json.encode(kept).decode()
    return text


def mask_password_fields(text: str) -> str:
    """Return the start of a browser's snapshot without what its password fields hold."""
    return FILLED_FIELD.sub(lambda line: line[1] + MASK if SECRET_LABEL.search(line["label"]) else line[0], text)


def _mask_skill_inputs(inputs: Json, skill: Skill, hidden: list[Any]) -> Json:
    """Mask each input of a skill that one of its steps passes on as a secret argument."""
    context = {"inputs": skill.defaults | inputs, "steps": {}}
    passed_on = []
    for step in skill.steps:
        arguments = {}
        for name, written in step.arguments.items():
            with suppress(ValueError):  # It needs an earlier step's result.
                arguments[name] = resolve_expressions(written, context)
        passed_on += mask_secret_arguments(arguments, step.tool)[1]
    secret = {name for name, value in inputs.items() if reveals_hidden_value(_flatten_to_text(value), passed_on)}
    hidden += [inputs[name] for name in secret]
    return {name: MASK if name in secret else value for name, value in inputs.items()}


def _flatten_to_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return " ".join(map(_flatten_to_text, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def reveals_hidden_value(text: str, hidden: list[Any]) -> bool:
    """Return whether a text shows part of a hidden value. It goes by words, which escaping leaves whole."""
    text = text.casefold()
    for value in hidden:
        whole = _flatten_to_text(value).casefold()
        words = {word for word in WORD.findall(whole) if len(word) >= 3} or {whole}
        if value not in (None, "", MASK) and any(word[:16] in text for word in words):
            return True
    return False
