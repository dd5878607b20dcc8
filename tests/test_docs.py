"""The manual's links lead somewhere, and its reference names all that a user can type."""

import re
from pathlib import Path

import pytest
import typer.main

import envsolve
from envsolve.cli.commands import application
from envsolve.setup.command import _parser
from tests.support import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8")
WORDS = set(re.findall(r"[\w.-]+", REFERENCE))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_every_page():
    readme = prose(ROOT / "README.md")
    assert [p.name for p in PAGES[1:] if f"({p.relative_to(ROOT).as_posix()})" not in readme] == []


def test_the_pages_that_code_and_data_name_exist():
    for pattern in ("envsolve/**/*.py", "benchmarks/**/*.py", "knowledge/*/*.toml"):
        for file in ROOT.glob(pattern):
            for page in re.findall(r"(?<![\w/])docs/[a-z]+\.md", file.read_text("utf-8")):
                assert (ROOT / page).exists(), file


def test_the_reference_names_every_command_and_flag():
    flags = set(re.findall(r"--[\w-]+", _parser().format_help()))
    for name, command in commands(typer.main.get_command(application())):
        if not hasattr(command, "commands"):
            assert re.search(rf"\| `{name.removeprefix('envsolve ')}\b", REFERENCE), name
        for parameter in command.params:
            if parameter.param_type_name == "option":
                flags.update(parameter.opts, parameter.secondary_opts)
    assert flags - WORDS == set()


def test_the_reference_names_the_api_and_every_table():
    tables = {file.name for file in ROOT.glob("knowledge/*/*.*")}
    assert {*envsolve.__all__, *tables} - WORDS == set()
