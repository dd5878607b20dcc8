"""help.txt holds every page of --help. `UPDATE_SNAPSHOTS=1` writes it anew."""

import os
import shlex
from pathlib import Path

import pytest
import typer.main

from envsolve.cli.commands import application
from tests.support import commands

ROOT = typer.main.get_command(application())
COMMANDS = dict(commands(ROOT))


def pages(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    return {
        name: command.make_context(
            name, [], resilient_parsing=True, **ROOT.context_settings
        ).get_help()
        for name, command in COMMANDS.items()
    }


def test_help_is_what_is_on_record(monkeypatch):
    found = "\n\n\n".join(pages(monkeypatch, 80).values()) + "\n"
    record = Path(__file__).with_name("help.txt")
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        record.write_bytes(found.encode())
    assert found == record.read_text("utf-8")


@pytest.mark.parametrize("width", [40, 53, 67, 120])
def test_help_fits_the_terminal_and_keeps_its_words_whole(monkeypatch, width):
    usual = pages(monkeypatch, 80)
    for name, page in pages(monkeypatch, width).items():
        assert page.split() == usual[name].split()
        for line in page.splitlines():
            assert len(line) <= width or len(line.split()) == 1 or line in COMMANDS[name].help


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_that_it_accepts(name):
    for example in COMMANDS[name].help.split("Examples:\n")[1].strip().splitlines():
        words = shlex.split(example.rpartition("envsolve ")[2])
        command = ROOT
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        if words != ["--help"]:
            assert command.make_context("envsolve", words).args == []
