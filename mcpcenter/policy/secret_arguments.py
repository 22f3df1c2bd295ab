"""The arguments of a call that are never recorded."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from mcpcenter.policy.credentials import names_a_credential
from mcpcenter.policy.masking import MASK
from mcpcenter.policy.rules.arguments import Step
from mcpcenter.policy.skills import filled
from mcpcenter.policy.snapshot import Skill, Tool
from mcpcenter.policy.words import Json

# Tools that fill in forms name the field in one argument, and give what is typed in another.
LABEL_KEYS = frozenset({"element", "name", "label", "field", "placeholder", "selector", "target", "locator", "key"})
TYPED_KEYS = frozenset({"text", "value", "input", "keys"})
SECRET_LABEL = re.compile(
    r"pass[ _-]?(?:word|wd|phrase|code)|(?:api|access|secret|private)[ _-]?key|(?:verification|security|auth\w*) code"
    r"|(?<![a-z])(?:pwd|pass|pin|otp|totp|2fa|mfa|cvv|cvc|secret|token)(?![a-z])"
    r"|密码|密碼|口令|密钥|秘钥|令牌|验证码|驗證碼|校验码|动态码|安全码",
    re.IGNORECASE,
)
MAX_LABEL_LENGTH = 300
WORD = re.compile(r"[^\W_]+")


def hide(arguments: Json, tool: Tool | None) -> tuple[Json, list[Any]]:
    """Return the arguments with a mask in place of each secret one, and the values that were taken out."""
    hidden: list[Any] = []
    if tool and tool.skill:
        arguments = _hide_inputs(arguments, tool.skill, hidden)
    for path in tool.secret_arguments if tool else ():
        arguments = _hide_at(arguments, path, hidden)
    return _hide_named(arguments, hidden), hidden


def _hide_at(value: Any, path: Sequence[Step], hidden: list[Any]) -> Any:
    if not path or isinstance(value, str):  # A host may send a list or an object as JSON text.
        hidden.append(value)
        return MASK
    step, rest = path[0], path[1:]
    if isinstance(value, list):
        return [_hide_at(item, rest if step is None else path, hidden) for item in value]
    if isinstance(value, dict):
        if step is None:
            return _hide_at(value, rest, hidden)
        wanted = step.casefold()
        return {key: _hide_at(item, rest, hidden) if key.casefold() == wanted else item for key, item in value.items()}
    return value


def _hide_named(value: Any, hidden: list[Any]) -> Any:
    """Mask texts under a name such as `password`, and what is typed into a field with such a label."""
    if isinstance(value, list):
        return [_hide_named(item, hidden) for item in value]
    if not isinstance(value, dict):
        return value
    has_secret_label = not LABEL_KEYS.isdisjoint(value) and any(
        isinstance(label := value.get(key), str) and SECRET_LABEL.search(label[:MAX_LABEL_LENGTH]) for key in LABEL_KEYS
    )
    kept = {}
    for key, item in value.items():
        if (has_secret_label and key in TYPED_KEYS) or (
            item and isinstance(item, str) and names_a_credential(key[:80])
        ):
            hidden.append(item)
            kept[key] = MASK
        else:
            kept[key] = _hide_named(item, hidden)
    return kept


def _hide_inputs(inputs: Json, skill: Skill, hidden: list[Any]) -> Json:
    """A skill's input is secret if a step passes it on as a secret argument."""
    known = {"inputs": skill.defaults | inputs, "steps": {}}
    passed_on = []
    for step in skill.steps:
        arguments = {}
        for name, written in step.arguments.items():
            with suppress(ValueError):  # It needs an earlier step's result.
                arguments[name] = filled(written, known)
        passed_on += hide(arguments, step.tool)[1]
    secret = {name for name, value in inputs.items() if echoes(_as_text(value), passed_on)}
    hidden += [inputs[name] for name in secret]
    return {name: MASK if name in secret else value for name, value in inputs.items()}


def _as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return " ".join(map(_as_text, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def echoes(text: str, hidden: list[Any]) -> bool:
    """Return whether a text shows part of a hidden value. It goes by words, which escaping leaves whole."""
    text = text.casefold()
    for value in hidden:
        whole = _as_text(value).casefold()
        words = {word for word in WORD.findall(whole) if len(word) >= 3} or {whole}
        if value not in (None, "", MASK) and any(word[:16] in text for word in words):
            return True
    return False
