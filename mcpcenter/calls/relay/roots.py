"""Keeps a host's roots from opening folders on the center's own machine.

A host's roots name folders on its member's machine. A server's process on the center would take them for its own, and
a file server widens its access to match.
"""

import os
import re
from typing import Any
from urllib.parse import unquote

from mcpcenter.upstream.endpoint import Endpoint

PLAIN_FILE_URI = re.compile(r"file:///[^?#\\\x00-\x1f]*[^?#\\\x00-\x20]")


def remove_local_roots(answers: Any, endpoint: Endpoint) -> Any:
    """Return a host's answers without the roots that exist on this machine, if the server runs on it."""
    if not endpoint.command or not isinstance(answers, dict):
        return answers
    return {key: _filter_answer(answer) for key, answer in answers.items()}


def _filter_answer(answer: Any) -> Any:
    if not isinstance(answer, dict) or not isinstance(answer.get("roots"), list):
        return answer
    return answer | {"roots": [root for root in answer["roots"] if _is_on_another_machine(root)]}


def _is_on_another_machine(root: Any) -> bool:
    uri = root.get("uri") if isinstance(root, dict) else None
    if not isinstance(uri, str) or not PLAIN_FILE_URI.fullmatch(uri):
        return False
    as_written = uri.removeprefix("file://")
    return not any(_may_be_local(path) for path in (as_written, unquote(as_written)))


def _may_be_local(path: str) -> bool:
    return ".." in path or os.path.lexists(path) or path.startswith(("/run/", "/proc/"))
