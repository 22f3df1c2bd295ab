"""The values in a server's connection settings, each with its place and its verdict."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

from mcpcenter.policy.credentials.parts import FILLER, ArgumentNamer, Part, parts_of
from mcpcenter.policy.credentials.references import MODIFIED_REFERENCE, PLACEHOLDER, REFERENCE

FIELDS = ("url", "proxy", "command", "headers", "env")
STAND_IN = re.compile(f"{REFERENCE.pattern}|{MODIFIED_REFERENCE.pattern}|{PLACEHOLDER.pattern}")
PASSWORD_CHARACTER = re.compile(r"[^\W_]|[!#%^*+~]")

Settings = Mapping[str, Any]
"""Some or all of FIELDS, as a server, an imported entry or a recorded change has them."""
Slot = tuple[str, str | int | None]
"""One text of the settings: its field, and its name or index there."""


class Verdict(StrEnum):
    SECRET = "secret"
    SETTING = "setting"
    REFERENCE = "reference"  # It refers to a secret, or a host fills it in. There is nothing to choose.


CHOICES = (Verdict.SECRET, Verdict.SETTING)


@dataclass(frozen=True, slots=True)
class Value:
    place: str  # As in env.DSN.Password. A person's choice is kept under this name.
    label: str  # The innermost name, after which its secret is named.
    text: str
    detected: Verdict
    verdict: Verdict
    slot: Slot
    part: Part

    @property
    def is_secret(self) -> bool:
        return self.verdict is Verdict.SECRET

    @property
    def shown(self) -> str | None:
        """The text for a preview, which never repeats what is, or looks like, a credential."""
        return None if Verdict.SECRET in (self.detected, self.verdict) else self.text

    def described(self) -> dict[str, Any]:
        return {"place": self.place, "verdict": self.verdict.value, "value": self.shown}


_scanned: ContextVar[dict[tuple[str, str], list[tuple[Part, Verdict]]] | None] = ContextVar("scanned", default=None)


@contextmanager
def scanned_ahead(all_settings: Iterable[Settings]) -> Iterator[None]:
    """Split these settings now, so that `values_in` need not do it within the block, where a lock may be held."""
    texts = {(name, text) for settings in all_settings for _slot, name, text in _named_texts(settings)}
    reset = _scanned.set({named: list(_judged(*named)) for named in texts})
    try:
        yield
    finally:
        _scanned.reset(reset)


def settings_of(source: object) -> dict[str, Any]:
    return {field: getattr(source, field) for field in FIELDS if hasattr(source, field)}


def texts_of(settings: Settings) -> dict[Slot, str]:
    texts: dict[Slot, str] = {}
    for field in FIELDS:
        given = settings.get(field)
        if isinstance(given, dict):
            texts |= {(field, name): given[name] for name in sorted(given)}
        elif isinstance(given, list):
            texts |= {(field, index): text for index, text in enumerate(given)}
        elif given:
            texts[field, None] = given
    return texts


def with_texts(settings: Settings, texts: Mapping[Slot, str]) -> dict[str, Any]:
    """Return a copy of the settings in which these texts are replaced."""
    copy: dict[str, Any] = {
        field: given.copy() if isinstance(given, dict | list) else given for field, given in settings.items()
    }
    for (field, key), text in texts.items():
        if key is None:
            copy[field] = text
        else:
            copy[field][key] = text
    return copy


def values_in(settings: Settings, choices: Mapping[str, str] | None = None) -> list[Value]:
    """Return every value in the settings. `choices` holds the verdicts that a person gave, by place."""
    values = []
    seen: Counter[str] = Counter()
    scanned = _scanned.get() or {}
    for slot, name, text in _named_texts(settings):
        field, key = slot
        for part, detected in scanned.get((name, text)) or _judged(name, text):
            # An argument goes by a name where it has one, which still holds after another argument is inserted.
            path = [name or ("" if part.path or key is None else str(key)), *part.path]
            place = ".".join(filter(None, [field, *path]))
            seen[place] += 1
            place += f"#{seen[place]}" if seen[place] > 1 else ""
            chosen = (choices or {}).get(place)
            is_chosen = chosen in CHOICES and detected is not Verdict.REFERENCE
            verdict = Verdict(chosen or "") if is_chosen else detected
            shown = text[part.start : part.end] if detected is Verdict.REFERENCE else part.text
            label = part.path[-1] if part.path else name
            values.append(Value(place, label, shown, detected, verdict, slot, part))
    return values


def replaced(settings: Settings, values: Iterable[Value], stand_in: Callable[[Value], str]) -> dict[str, Any]:
    """Return a copy of the settings with these of its values, in the order of `values_in`, replaced."""
    texts = texts_of(settings)
    pieces: dict[Slot, list[str]] = {}
    done: dict[Slot, int] = {}
    for value in values:
        before = texts[value.slot][done.get(value.slot, 0) : value.part.start]
        pieces.setdefault(value.slot, []).extend([before, stand_in(value)])
        done[value.slot] = value.part.end
    return with_texts(settings, {slot: "".join(pieces[slot]) + texts[slot][done[slot] :] for slot in pieces})


def possible_choices(choices: Mapping[str, str], values: Iterable[Value]) -> dict[str, str]:
    """Return the choices that take effect. A reference cannot become a setting, as that would reveal its secret."""
    detected = {value.place: value.detected for value in values}
    return {
        place: verdict
        for place, verdict in choices.items()
        if place in detected and verdict in CHOICES
        if (detected[place], verdict) != (Verdict.REFERENCE, Verdict.SETTING)
    }


def _named_texts(settings: Settings) -> Iterator[tuple[Slot, str, str]]:
    options = list(map(ArgumentNamer().name_of, settings.get("command") or ()))
    for (field, key), text in texts_of(settings).items():
        name = options[key] if isinstance(key, int) else key or ""
        if name is not None:
            yield (field, key), name, text


def _filled(stand_in: re.Match[str], *, is_xml: bool) -> str:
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


def _judged(name: str, text: str) -> Iterator[tuple[Part, Verdict]]:
    plain = STAND_IN.sub(partial(_filled, is_xml="</" in text), text)
    parts = list(parts_of(name, plain))
    if plain == text and any(part.is_credential and not part.is_exact for part in parts):
        # No filter can write its escapes again, so the text is only kept exactly if it is kept whole.
        parts = [Part(0, len(text), text, is_credential=True)]
    for part in parts:
        if plain[part.start : part.end] != text[part.start : part.end]:
            yield part, Verdict.REFERENCE
        else:
            yield part, Verdict.SECRET if part.is_credential else Verdict.SETTING
