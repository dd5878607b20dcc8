"""Each scenarios/NAME.toml is a small repo with flags. NAME.txt is what `resolve` makes of it.

After a change that you meant, write the records anew and review them with `git diff`:

    UPDATE_SNAPSHOTS=1 pytest tests/snapshots
"""

import json
import os
import shlex
from pathlib import Path

import msgspec
import pytest

from benchmarks.plans import UNCOMPARED, facts_of
from tests.support import cli

SCENARIOS = sorted(Path(__file__).with_name("scenarios").glob("*.toml"))
UNRECORDED = {
    *UNCOMPARED,
    # Opaque, or the same in every plan.
    *("digest", "format", "gpus", "sources", "toolchain"),
    # The message or the recipe says the same.
    *("compiler", "deviations", "entries", "evidence", "min_driver", "packages", "patches"),
    *("python", "toolkit", "torch", "warnings", "why"),
}
# Whole tables of the knowledge, whatever the repo holds.
COPIED_TABLES = ("binary", "build_helpers", "build_retries", "dates", "limits")


class Scenario(msgspec.Struct, forbid_unknown_fields=True):
    about: str
    files: dict[str, str]
    date: str
    gpu: str = "RTX 3090"
    platform: str = "linux-64"
    flags: str = ""
    exit_code: int = 0  # stated here, so that no update turns a plan into a refusal unseen

    def command(self):
        words = ["resolve", "repo", "--gpu", self.gpu, "--platform", self.platform]
        if self.platform != "win-64":
            words += ["--glibc", "2.35"]
        return [*words, "--as-of", self.date, *shlex.split(self.flags)]


def plan_text(file):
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


def record_of(scenario, result, repo):
    sections = {"stderr": result.stderr, "stdout": result.stdout}
    out = repo / ".envsolve"
    if (out / "envsolve.json").exists():
        sections["plan"] = plan_text(out / "envsolve.json")
    for patch in sorted(out.rglob("*.patch")):
        edits = [line for line in patch.read_text("utf-8").splitlines() if line[:1] in ("+", "-")]
        sections[patch.relative_to(out).as_posix()] = "\n".join(edits)
    text = f"$ envsolve {shlex.join(scenario.command())}\nexit code {result.exit_code}\n"
    for title, body in sections.items():
        if body:
            text += f"\n==== {title}\n{body.rstrip()}\n"
    return text.replace(str(repo.parent), "<cwd>")


@pytest.mark.parametrize("file", SCENARIOS, ids=lambda file: file.stem)
def test_resolve_does_what_is_on_record(file, make_repo, monkeypatch):
    scenario = msgspec.toml.decode(file.read_bytes(), type=Scenario)
    repo = make_repo(scenario.files).resolve()
    monkeypatch.chdir(repo.parent)
    monkeypatch.setenv("PATH", "")  # no git
    monkeypatch.setattr("envsolve.host.native_platform", lambda: None)  # no tool is looked for

    result = cli(*scenario.command())

    assert result.exit_code == scenario.exit_code, result.stderr
    found, record = record_of(scenario, result, repo), file.with_suffix(".txt")
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        record.write_bytes(found.encode())
    hint = "If this is meant, run: UPDATE_SNAPSHOTS=1 pytest tests/snapshots"
    assert record.exists(), hint
    assert found == record.read_text("utf-8"), hint


def test_every_record_has_its_scenario():
    records = SCENARIOS[0].parent.glob("*.txt")
    assert {record.with_suffix(".toml") for record in records} <= set(SCENARIOS)
