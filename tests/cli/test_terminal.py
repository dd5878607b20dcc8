"""What a person at a terminal sees: whole words, and the step that is taking long."""

import contextlib
import io
import os
import subprocess
import sys
import time

import pytest

from envsolve.cli.commands import application
from envsolve.model import events
from envsolve.setup.progress import Progress
from envsolve.setup.terminal import wrapped
from tests.support import OLD_KERNEL, REPO, cli

LOG = (
    "op.cu:1:10: fatal error: THC/THC.h: No such file or directory, in /a-long/path-with/hyphens\n"
)


class Terminal(io.StringIO):
    encoding = "utf-8"

    def __init__(self, descriptor):
        super().__init__()
        self.fileno = lambda: descriptor


def seen(words, monkeypatch, width=None):
    """Return what a command prints on a terminal of that width, or else into a pipe."""
    ends = os.openpty() if width else os.pipe()
    screen = Terminal(ends[1])
    monkeypatch.setenv("COLUMNS", str(width or 20))
    with contextlib.redirect_stdout(screen), contextlib.redirect_stderr(screen):
        application()(words.split(), standalone_mode=False)
    for end in ends:
        os.close(end)
    return screen.getvalue()


@pytest.fixture
def repo(tmp_path, monkeypatch):
    pins = "torch==1.4.0\nscikit-learn==0.20.0\nopencv-python-headless\n"
    files = {"op.cu": OLD_KERNEL, "requirements.txt": pins, "build.log": LOG}
    for name, text in (REPO | files).items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    "words",
    [
        "resolve --gpu H100 --sources pypi,conda-forge --dry-run",
        "resolve --gpu H100 --torch 1.13.1",
        "scan",
        "diagnose build.log",
    ],
)
def test_lines_break_only_between_words(repo, monkeypatch, words):
    whole = seen(words, monkeypatch)
    for width in (45, 72):
        text = seen(words, monkeypatch, width)
        assert text != whole
        assert text.replace("#", "").split() == whole.replace("#", "").split()
        for line in text.splitlines():
            is_command = "Fix:" in whole and line in whole.partition("Fix:")[2].splitlines()
            assert len(line) <= width or len(line.split()) == 1 or is_command


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_matrix_that_is_too_wide_becomes_paragraphs(repo, monkeypatch):
    lines = seen("matrix --gpu H100", monkeypatch, 60).splitlines()
    assert lines[0] == "Hopper (NVIDIA H100 80GB HBM3): patched"
    assert max(map(len, lines)) <= 60
    assert "removed-torch-api" in lines[-1].split()


def test_the_last_cell_of_a_row_wraps_beneath_itself():
    row = "torch  2.8.0  from https://example.org/a-path-that-is-too-long/x by way of conda-forge"
    assert wrapped(row, 46).splitlines() == [
        "torch  2.8.0  from",
        "              https://example.org/a-path-that-is-too-long/x",
        "              by way of conda-forge",
    ]


def test_a_quiet_step_is_named_only_if_it_lasts(capsys):
    progress = Progress()
    with events.heard_by(progress):
        events.quiet_step("Quick")
        progress._name_step(time.monotonic())
        events.quiet_step("Slow")
        progress._name_step(time.monotonic() + 4)
        events.detail("downloading 3 of 9")
        progress._name_step(time.monotonic() + 600)
    named, reminder = capsys.readouterr().err.splitlines()
    assert named == "==> Slow"
    assert reminder.startswith("    Slow: 10 min ") and reminder.endswith(
        " so far (downloading 3 of 9)"
    )


def test_cloning_is_a_step(repo, tmp_path_factory, monkeypatch):
    who = ("-c", "user.name=A", "-c", "user.email=a@example.org")
    for words in (["init"], ["add", "."], ["commit", "-m", "First"]):
        subprocess.run(["git", *who, *words], check=True, capture_output=True)
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    result = cli("resolve", repo.as_uri(), "--gpu", "H100", "--dry-run")
    assert f"==> Cloning {repo.as_uri()}\n" in result.stderr
