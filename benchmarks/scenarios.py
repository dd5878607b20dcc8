"""The small repos of tests/snapshots, and the record of what `resolve` makes of each."""

import json
import math
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import msgspec
from typer.testing import CliRunner

import envsolve
from benchmarks.plans import CHECKOUT, UNCOMPARED, facts_of
from envsolve.cli.commands import application
from envsolve.scanning import trials
from envsolve.scanning.tree import Tree

FILES = sorted((CHECKOUT / "tests" / "snapshots" / "scenarios").glob("*.toml"))
UNRECORDED = {
    *UNCOMPARED,
    # Opaque, or the same in every plan.
    *("digest", "format", "gpus", "sources", "toolchain"),
    # The message or the recipe says the same.
    *("compiler", "deviations", "entries", "evidence", "min_driver", "packages", "patches"),
    *("python", "toolkit", "torch", "frameworks", "warnings", "why"),
}
# Whole tables of the knowledge, whatever the repo holds.
COPIED_TABLES = ("binary", "build_helpers", "build_retries", "dates", "limits")


class Commit(msgspec.Struct, forbid_unknown_fields=True):
    date: str
    files: list[str]  # each is committed with the text that it has in the end
    author: str = "author"


class Scenario(msgspec.Struct, forbid_unknown_fields=True):
    about: str
    files: dict[str, str]
    date: str = ""  # without one, the repo's own date counts
    commits: list[Commit] = []  # without any, the repo is a download and there is no git
    source: str = "repo"
    gpu: str = "RTX 3090"
    platform: str = "linux-64"
    flags: str = ""
    tries: bool = False  # the record lists the commands that a trial would run
    exit_code: int = 0  # stated here, so that no update turns a plan into a refusal unseen

    def command(self) -> list[str]:
        words = [
            "resolve",
            self.source,
            "--offline",
            "--gpu",
            self.gpu,
            "--platform",
            self.platform,
        ]
        if self.platform != "win-64":
            words += ["--glibc", "2.35"]
        if self.date:
            words += ["--as-of", self.date]
        return [*words, *shlex.split(self.flags)]

    def write(self, folder: Path) -> None:
        """Make the repo in `folder`."""
        repo = folder / "repo"
        repo.mkdir(parents=True)
        for path, text in self.files.items():
            (repo / path).parent.mkdir(parents=True, exist_ok=True)
            (repo / path).write_bytes(text.encode())
        for commit in self.commits:
            _commit(repo, commit)

    def record(self, folder: Path) -> str:
        """Run `resolve` on the repo in `folder`, and return all that it says and plans."""
        git = shutil.which("git") if self.commits else None
        previous, out = Path.cwd(), folder / "repo" / ".envsolve"
        os.chdir(folder)
        try:
            with (
                mock.patch.dict(os.environ, PATH=os.path.dirname(git or "")),
                mock.patch("envsolve.host.native_platform", lambda: None),  # no tool is looked for
                mock.patch("envsolve.setup.progress._NOTICED_SECONDS", math.inf),  # however slow
            ):
                result = CliRunner().invoke(application(), self.command(), catch_exceptions=False)
            sections = {"stderr": result.stderr, "stdout": result.stdout} | _written(out)
            if self.tries:
                sections["trial"] = _tried(out)
        finally:
            os.chdir(previous)
            shutil.rmtree(out, ignore_errors=True)
        text = f"$ envsolve {shlex.join(self.command())}\nexit code {result.exit_code}\n"
        for title, body in sections.items():
            if body:
                text += f"\n==== {title}\n{body.rstrip()}\n"
        return text.replace(str(folder), "<cwd>")


def load(file: Path) -> Scenario:
    return msgspec.toml.decode(file.read_bytes(), type=Scenario)


def _commit(repo: Path, commit: Commit) -> None:
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        env[f"GIT_{role}_NAME"] = commit.author
        env[f"GIT_{role}_EMAIL"] = f"{commit.author}@example.org"
        env[f"GIT_{role}_DATE"] = f"{commit.date}T12:00:00Z"
    for words in (["init", "-q"], ["add", "--", *commit.files], ["commit", "-qm", "Work"]):
        subprocess.run(["git", *words], cwd=repo, env=env, check=True)


def _written(out: Path) -> dict[str, str]:
    """The plan in that folder, and the changed lines of each patch."""
    sections = {}
    if (out / "envsolve.json").exists():
        sections["plan"] = _plan_text(out / "envsolve.json")
    for patch in sorted(out.rglob("*.patch")):
        edits = [line for line in patch.read_text("utf-8").splitlines() if line[:1] in ("+", "-")]
        sections[patch.relative_to(out).as_posix()] = "\n".join(edits)
    return sections


def _tried(out: Path) -> str:
    documented = envsolve.scan(out.parent).needs.commands
    found = trials.commands(envsolve.read_plan(out), Tree(out.parent), documented)
    return "\n".join(f"{command.role}: {shlex.join(command.words)}" for command in found)


def _plan_text(file: Path) -> str:
    plan = json.loads(file.read_bytes())
    for key in UNRECORDED:
        del plan[key]
    for key in COPIED_TABLES:
        del plan["recipe"]["packages"][key]
    for hazard in plan["recipe"]["patched"]:
        del hazard["checksum"], hazard["edits"], hazard["spans"]
    lines = []
    for key, values in facts_of(plan).items():
        if len(", ".join(values)) <= 70:
            lines.append(f"{key}: {', '.join(values)}")
        else:
            lines += [f"{key}:", *(f"  {value}" for value in values)]
    return "\n".join(lines)
