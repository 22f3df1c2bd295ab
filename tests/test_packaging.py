"""The package installs and runs, and its requirements and migrations are current."""

import re
import subprocess
import sys
import sysconfig
import tomllib

import pytest
from django.core.management import call_command
from packaging.requirements import Requirement

from tests.support.programs import ROOT, require_program


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.long
def test_it_installs_outside_the_checkout_and_runs(installed, tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env" / "bin" / "python"
    # The dependencies are borrowed from this environment; the test below checks that they are declared.
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True)
        [target] = tmp_path.glob("*.whl")
    else:
        require_program("git")
        target = f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else pytest.skip("this is not a git checkout")
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", target], check=True)

    installed.program = [str(python.with_name("mcpcenter"))]
    serving = installed.serve("--demo")
    link = next(line for line in iter(serving.line, "") if line.startswith("dev")).split()[-1]
    http = installed.http()
    http.get(link)
    home = http.post(link, data={"csrfmiddlewaretoken": http.cookies["csrftoken"]}, follow_redirects=True)
    assert "Latest calls" in home.text
    assert {http.get(file).status_code for file in re.findall(r'"(/static/[^"]+)"', home.text)} == {200}
    assert "orders_run_sql" in http.get("/try/").text


def test_the_requirements_are_pinned_and_match_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for file, wanted in (
        ("requirements.txt", project["dependencies"]),
        ("requirements-dev.txt", project["optional-dependencies"]["dev"]),
    ):
        lines = [line for line in (ROOT / file).read_text().splitlines() if line[:1].isalpha()]
        pinned = dict(re.match(r"([\w-]+)==(\S+)", line).groups() for line in lines)
        for requirement in map(Requirement, wanted):
            assert pinned[requirement.name.replace(".", "-")] in requirement.specifier


def test_the_migrations_match_the_tables(database):
    call_command("makemigrations", "--check", "--dry-run")
