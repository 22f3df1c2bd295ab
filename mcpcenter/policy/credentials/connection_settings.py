"""This module finds the values in a server's connection settings, each with its place and whether it is a secret."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

from mcpcenter.policy.credentials.parsing import FILLER, ArgumentNamer, TextPart, split_text
from mcpcenter.policy.credentials.references import MODIFIED_REFERENCE, PLACEHOLDER, SECRET_REFERENCE

CONNECTION_FIELDS = ("url", "proxy", "command", "headers", "env")
STAND_IN = re.compile(f"{SECRET_REFERENCE.pattern}|{MODIFIED_REFERENCE.pattern}|{PLACEHOLDER.pattern}")
PASSWORD_CHARACTER = re.compile(r"[^\W_]|[!#%^*+~]")

ConnectionSettings = Mapping[str, Any]
"""These are some or all of CONNECTION_FIELDS, as a server, an imported entry or a recorded change has them."""
Slot = tuple[str, str | int | None]
"""A slot names one text of the settings: its field, and its name or index there."""


class ValueVerdict(StrEnum):
    """A verdict says whether a value is to be stored as a secret."""

    SECRET = "secret"
    SETTING = "setting"
    REFERENCE = "reference"  # It refers to a secret, or a host fills it in. There is nothing to choose.


CHOOSABLE_VERDICTS = (ValueVerdict.SECRET, ValueVerdict.SETTING)


@dataclass(frozen=True, slots=True)
class SettingValue:
    """This is one value in the settings. `verdict` differs from `detected` where a person chose otherwise."""

    place: str  # As in env.DSN.Password. A person's choice is kept under this name.
    label: str  # The innermost name, after which its secret is named.
    text: str
    detected: ValueVerdict
    verdict: ValueVerdict
    slot: Slot
    part: TextPart

    @property
    def is_secret(self) -> bool:
        return self.verdict is ValueVerdict.SECRET

    @property
    def preview_text(self) -> str | None:
        """Return the text for a preview, or None if it is, or looks like, a credential."""
        return None if ValueVerdict.SECRET in (self.detected, self.verdict) else self.text

    def describe(self) -> dict[str, Any]:
        """Return the value as an import preview lists it."""
        return {"place": self.place, "verdict": self.verdict.value, "value": self.preview_text}


_prescanned: ContextVar[dict[tuple[str, str], list[tuple[TextPart, ValueVerdict]]] | None] = ContextVar(
    "prescanned", default=None
)


@contextmanager
def prescan_settings(all_settings: Iterable[ConnectionSettings]) -> Iterator[None]:
    """Split these settings now, so that `find_values` need not do it within the block, where a lock may be held."""
    texts: set[tuple[str, str]] = set()
    for settings in all_settings:
        texts.update((name, text) for _slot, name, text in _list_named_texts(settings))
    reset_token = _prescanned.set({(name, text): list(_classify_parts(name, text)) for name, text in texts})
    try:
        yield
    finally:
        _prescanned.reset(reset_token)


def extract_settings(source: object) -> dict[str, Any]:
    """Return those of CONNECTION_FIELDS that an object has as attributes."""
    return {field: getattr(source, field) for field in CONNECTION_FIELDS if hasattr(source, field)}


def flatten_settings(settings: ConnectionSettings) -> dict[Slot, str]:
    """Return every text in the settings by its slot: each argument, header and variable, and the URLs."""
    texts: dict[Slot, str] = {}
    for field in CONNECTION_FIELDS:
        content = settings.get(field)
        if isinstance(content, dict):
            texts |= {(field, name): content[name] for name in sorted(content)}
        elif isinstance(content, list):
            texts |= {(field, index): text for index, text in enumerate(content)}
        elif content:
            texts[field, None] = content
    return texts


def replace_texts(settings: ConnectionSettings, texts: Mapping[Slot, str]) -> dict[str, Any]:
    """Return a copy of the settings in which these texts are replaced."""
    copy: dict[str, Any] = {
        field: content.copy() if isinstance(content, dict | list) else content for field, content in settings.items()
    }
    for (field, key), text in texts.items():
        if key is None:
            copy[field] = text
        else:
            copy[field][key] = text
    return copy


def find_values(settings: ConnectionSettings, choices: Mapping[str, str] | None = None) -> list[SettingValue]:
    """Return every value in the settings. `choices` holds the verdicts that a person gave, by place."""
    values = []
    seen: Counter[str] = Counter()
    prescanned = _prescanned.get() or {}
    for slot, name, text in _list_named_texts(settings):
        for part, detected in prescanned.get((name, text)) or _classify_parts(name, text):
            place = _format_place(slot, name, part)
            seen[place] += 1
            if seen[place] > 1:
                place += f"#{seen[place]}"
            chosen = (choices or {}).get(place)
            is_chosen = chosen in CHOOSABLE_VERDICTS and detected is not ValueVerdict.REFERENCE
            verdict = ValueVerdict(chosen or "") if is_chosen else detected
            value_text = text[part.start : part.end] if detected is ValueVerdict.REFERENCE else part.text
            label = part.path[-1] if part.path else name
            values.append(SettingValue(place, label, value_text, detected, verdict, slot, part))
    return values


def _format_place(slot: Slot, name: str, part: TextPart) -> str:
    """Return the dotted name of a part, such as env.DSN.Password."""
    field, key = slot
    # An argument goes by a name where it has one, which still holds after another argument is inserted.
    if not name and not part.path and key is not None:
        name = str(key)
    return ".".join(filter(None, [field, name, *part.path]))


def replace_values(
    settings: ConnectionSettings, values: Iterable[SettingValue], stand_in: Callable[[SettingValue], str]
) -> dict[str, Any]:
    """Return a copy of the settings with these of its values, in the order of `find_values`, replaced."""
    texts = flatten_settings(settings)
    pieces: dict[Slot, list[str]] = {}
    positions: dict[Slot, int] = {}
    for value in values:
        before = texts[value.slot][positions.get(value.slot, 0) : value.part.start]
        pieces.setdefault(value.slot, []).extend([before, stand_in(value)])
        positions[value.slot] = value.part.end
    return replace_texts(settings, {slot: "".join(pieces[slot]) + texts[slot][positions[slot] :] for slot in pieces})


def filter_valid_choices(choices: Mapping[str, str], values: Iterable[SettingValue]) -> dict[str, str]:
    """Return the choices that take effect. A reference cannot become a setting, as that would reveal its secret."""
    detected = {value.place: value.detected for value in values}
    return {
        place: verdict
        for place, verdict in choices.items()
        if place in detected and verdict in CHOOSABLE_VERDICTS
        if (detected[place], verdict) != (ValueVerdict.REFERENCE, ValueVerdict.SETTING)
    }


def _list_named_texts(settings: ConnectionSettings) -> Iterator[tuple[Slot, str, str]]:
    """Yield each text with its slot and the name that it is the value of. Bare options are left out."""
    options = list(map(ArgumentNamer().find_option, settings.get("command") or ()))
    for (field, key), text in flatten_settings(settings).items():
        name = options[key] if isinstance(key, int) else key or ""
        if name is not None:
            yield (field, key), name, text


def _replace_with_filler(stand_in: re.Match[str], *, is_xml: bool) -> str:
    """Return filler of the same length, unless the match holds a value, is a tag, or is a piece of a password."""
    start, end = stand_in.span()
    neighbours = stand_in.string[max(start - 1, 0) : start] + stand_in.string[end : end + 1]
    if variable := stand_in["variable"]:
        # A variable in capitals is often joined to something on one side, as in -p${PASSWORD}.
        joined_sides = len(PASSWORD_CHARACTER.findall(neighbours))
        is_text = bool(stand_in["default"]) or joined_sides > (1 if variable.isupper() else 0)
    else:
        is_text = bool(stand_in["blank"] and (is_xml or re.search(r"\w", neighbours)))
    return stand_in[0] if is_text else FILLER * (end - start)


def _classify_parts(name: str, text: str) -> Iterator[tuple[TextPart, ValueVerdict]]:
    """Split a text, and yield each part with the verdict that detection gives it."""
    filled = STAND_IN.sub(partial(_replace_with_filler, is_xml="</" in text), text)
    parts = list(split_text(name, filled))
    if filled == text and any(part.is_credential and not part.is_exact for part in parts):
        # No filter can write its escapes again, so the text is only kept exactly if it is kept whole.
        parts = [TextPart(0, len(text), text, is_credential=True)]
    for part in parts:
        if filled[part.start : part.end] != text[part.start : part.end]:
            yield part, ValueVerdict.REFERENCE
        else:
            yield part, ValueVerdict.SECRET if part.is_credential else ValueVerdict.SETTING
