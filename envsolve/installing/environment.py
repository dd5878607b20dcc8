"""The environment of a written folder, found as setup finds it."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from envsolve.files import decode
from envsolve.output import scripts
from envsolve.output.record import PLAN_FILE
from envsolve.plan import Plan
from envsolve.steps.tools import read_state


def _text(path: Path) -> str:
    return decode(path.read_bytes()).strip() if os.path.isfile(path) else ""


def _last(folder: Path) -> tuple[str, bool]:
    """The prefix that setup last used, and whether that was for a folder that this is a copy of."""
    note = folder / ".prefix"
    last, _, owner = ("" if note.is_symlink() else _text(note)).replace("\r", "").partition("\n")
    owner = owner or str(Path(last).parent)
    if not last or os.path.realpath(owner) == os.path.realpath(folder):
        return last, False
    copied = os.path.exists(Path(owner, PLAN_FILE))
    return last if os.path.isdir(Path(last, "envsolve")) and not copied else "", copied


def environment_of(folder: Path, prefix: Path | None = None) -> Path:
    """`prefix`, else the one in ENVSOLVE_PREFIX, else the last one that this folder used."""
    if named := prefix or os.environ.get("ENVSOLVE_PREFIX"):
        return Path(os.path.abspath(os.path.expanduser(named)))
    return Path(_last(folder)[0] or folder.absolute() / "env")


def is_originals(folder: Path, prefix: Path) -> bool:
    """Whether `prefix` is a link that came with a copy of a repo."""
    return prefix.is_symlink() and prefix.parent == folder.absolute() and _last(folder)[1]


class Environment(NamedTuple):
    prefix: Path

    @property
    def real(self) -> Path:
        return Path(os.path.realpath(self.prefix))

    @property
    def state(self) -> Path:
        return self.real / "envsolve"

    @property
    def previous(self) -> "Environment":
        return Environment(Path(f"{self.real}.previous"))

    @property
    def ours(self) -> bool:
        return any(os.path.isfile(self.state / mark) for mark in ("home", "toolchain"))

    @property
    def exists(self) -> bool:
        """`clean` leaves the mark alone where the user keeps files in the folder."""
        return self.state.is_dir() and os.listdir(self.state) != ["home"]

    @property
    def finished(self) -> bool:
        return os.path.isfile(self.state / "toolchain") and not (self.state / "unfinished").exists()

    def report(self) -> dict[str, Any]:
        """Of the last check; empty if there was none."""
        return read_state(self.state / "report.json")

    def checked_at(self) -> int:
        return next((file.stat().st_mtime_ns for file in self.state.glob("report.json")), 0)

    def unfit(self, plan: Plan) -> str:
        """Why it would have to be made anew for the plan."""
        home, made = _text(self.state / "home"), _text(self.state / "toolchain")
        if home and os.path.realpath(home) != str(self.real):
            return f"was made at {home}, and does not work in another place"
        wanted = scripts.toolchain_line(plan)
        return f"has {made}, and the plan has {wanted}" if made and made != wanted else ""

    def mismatch(self, plan: Plan) -> str:
        """How it differs from the plan, if it does."""
        built = [_text(script) for script in self.state.glob("plans/*")]
        if built and not any(scripts.identity(plan) in script for script in built):
            return self.unfit(plan) or "was built for other GPUs or packages than the plan's"
        return self.unfit(plan)

    def stale(self, folder: Path) -> list[str]:
        """Why the builds of the plan in `folder` are out of date, or are not this folder's."""
        from envsolve.steps import staleness, users

        if users.is_stranger(self.real, folder):
            return ["the environment was set up for another folder"]
        return staleness.stale_builds(self.state, folder)
