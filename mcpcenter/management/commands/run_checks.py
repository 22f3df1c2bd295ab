"""The `run_checks` command runs checks, and can report them as JUnit XML."""

import re
from argparse import ArgumentParser
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from django.core.management.base import CommandError
from django.db.models import Q

from mcpcenter.calls.run_check import run_check
from mcpcenter.management.base import CenterCommand
from mcpcenter.models import Check, Server
from mcpcenter.models.name_errors import suggest_name
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.queries.checks import format_check_result, select_checkable_servers
from mcpcenter.queries.skills import list_skill_ids_on_servers

INVALID_XML_CHARACTERS = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Command(CenterCommand):
    """Django runs this class as `mcpcenter run_checks`."""

    help = "Run checks, and each server's basic one. Exits with 0 only if all pass."
    shows_elapsed_time = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("names", nargs="*", metavar="NAME", help="only these checks, or those of these servers")
        parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the results as JUnit XML")

    def handle(self, *args: Any, names: list[str], junit: Path | None, **options: Any) -> None:
        suite = ElementTree.Element("testsuite", name="MCP Center")
        failed = []
        for subject in _select_subjects(names):
            kind = subject.audit_name
            case = ElementTree.SubElement(suite, "testcase", classname=kind, name=str(subject))
            if isinstance(subject, Check) and subject.account is None and subject.name not in names:
                text = "It has no service account."
                ElementTree.SubElement(case, "skipped", message=text)
            else:
                result = run_check(subject, by=COMMAND_ACTOR)
                case.set("time", f"{result.seconds:.3f}")
                text = INVALID_XML_CHARACTERS.sub("\ufffd", format_check_result(result, COMMAND_ACTOR))
                if result.fault:
                    ElementTree.SubElement(case, "failure", type=result.fault, message=text)
                    failed.append(str(subject))
            self.stdout.write(f"{kind} {subject}: {text}")
            self.stdout.flush()
        suite.attrib |= {"tests": str(len(suite)), "failures": str(len(failed))}
        if junit:
            ElementTree.ElementTree(suite).write(junit, "utf-8", xml_declaration=True)
        if failed:
            raise CommandError(f"Failed: {', '.join(failed)}")


def _select_subjects(names: list[str]) -> list[Check | Server]:
    """Return the named checks and servers, with the checks that use those servers. With no names, return all."""
    servers = select_checkable_servers()
    checks = Check.objects.select_related("skill", "account")
    known = [*map(str, servers), *map(str, checks)]
    if unknown := sorted(set(names).difference(known)):
        raise CommandError(f'There is no check or server "{unknown[0]}". {suggest_name(unknown[0], known)}')
    if names:
        return [
            *servers.filter(slug__in=names),
            *checks.filter(Q(name__in=names) | Q(skill__in=list_skill_ids_on_servers(names))),
        ]
    return [*servers, *checks]
