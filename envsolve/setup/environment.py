"""The environment of a written folder: where it is, and what it was made for."""

import hashlib
import os
import platform
import re
import sys
from pathlib import Path
from typing import NamedTuple

import msgspec

from envsolve.model import events, migrations
from envsolve.model.errors import EnvsolveError, InputError
from envsolve.model.files import decode, write_atomic
from envsolve.model.plan import Plan
from envsolve.model.report import Report
from envsolve.model.stored import PLAN_FILE
from envsolve.probe.files import user_cache

WINDOWS = sys.platform == "win32"
SITES = ("lib/python3*/site-packages", "Lib/site-packages")


def check_platform(plan: Plan, folder: Path) -> None:
    machine = "aarch64" if platform.machine() == "aarch64" else "64"
    if plan.platform != ("win-64" if WINDOWS else f"{platform.system().lower()}-{machine}"):
        raise InputError(
            f"the plan in {folder} is for {plan.platform}, which this machine is not",
            "Run `envsolve resolve --fresh` here, or with --env for a second plan.",
        )


def text_of(path: Path) -> str:
    return decode(path.read_bytes()).strip() if os.path.isfile(path) else ""


def is_link(path: Path) -> bool:
    """Whether it is a symbolic link, or one of Windows' junctions."""
    try:
        return bool(os.readlink(path))
    except (OSError, ValueError):
        return False


def is_ours(prefix: Path) -> bool:
    """Whether a folder holds one of setup's marks. No other is ever removed."""
    return any(os.path.isfile(prefix / "envsolve" / mark) for mark in ("home", "toolchain"))


class Environment(NamedTuple):
    prefix: Path  # as it was asked for
    real: Path  # where its files are, or will be
    named: bool = False  # by the user, for this command

    @property
    def state(self) -> Path:
        return self.real / "envsolve"

    @property
    def previous(self) -> "Environment":
        """Where a finished environment waits until its replacement is whole."""
        folder = Path(f"{self.real}.previous")
        return Environment(folder, folder)

    @property
    def snapshot(self) -> Path:
        """Where it is kept as it was, while `install` tries a change."""
        return Path(f"{self.real}.snapshot")

    @property
    def sites(self) -> list[Path]:
        """Its site-packages. conda also has a link to that, in lib/python3.1."""
        return sorted({site.resolve() for place in SITES for site in self.real.glob(place)})

    @property
    def ours(self) -> bool:
        return is_ours(self.real)

    @property
    def exists(self) -> bool:
        """`clean` leaves the mark alone where the user keeps files in the folder."""
        return self.state.is_dir() and os.listdir(self.state) != ["home"]

    @property
    def finished(self) -> bool:
        return os.path.isfile(self.state / "toolchain") and not (self.state / "unfinished").exists()

    def report(self) -> Report | None:
        """The result of the last check, if there was one."""
        file = self.state / "report.json"
        try:
            return msgspec.json.decode(text_of(file), type=Report) if file.is_file() else None
        except msgspec.DecodeError:
            events.warn(f"{file} is damaged, so it is ignored. `envsolve install` writes it anew.")
            return None

    def unfit(self, plan: Plan) -> str:
        """Why it would have to be made anew for the plan."""
        home = text_of(self.state / "home") or migrations.home(self.real)
        if home and os.path.realpath(home) != os.path.realpath(self.real):
            return f"was made at {home}, and does not work in another place"
        made, wanted = text_of(self.state / "toolchain"), plan.toolchain_line()
        fits = not made or _agree(made, wanted)
        return "" if fits else f"has {made}, and the plan has {wanted}"

    def mismatch(self, plan: Plan) -> str:
        """How it differs from the plan, if it does."""
        built = [text_of(script) for script in self.state.glob("plans/*")]
        if built and not any(plan.identity() in script for script in built):
            return self.unfit(plan) or "was built for other GPUs or packages than the plan's"
        return self.unfit(plan)

    def stale(self, folder: Path, repo: Path) -> list[str]:
        """Why the builds of the plan in `folder` are out of date, or are not this folder's."""
        from envsolve.probe import staleness
        from envsolve.setup import users

        if users.is_stranger(self.real, folder):
            return ["the environment was set up for another folder"]
        old = migrations.stale_builds(self.state, repo)
        return old or staleness.stale_builds(self.state, folder)


def _agree(first: str, second: str) -> bool:
    """Tell whether two toolchains differ at most in parts that only one has, which can be added."""
    parts = (re.split(r" (?=(?:torch|nvcc|gcc) )", line) for line in (first, second))
    one, other = ({part.split()[0]: part for part in line} for line in parts)
    alone = (one.get(name) or other[name] for name in one.keys() ^ other.keys())
    can_change = all(re.fullmatch(r"(nvcc|gcc) .*|torch .* (pypi|pytorch)", x) for x in alone)
    return can_change and all(one[name] == other[name] for name in one.keys() & other.keys())


class LastPrefix(NamedTuple):
    """OUT/.prefix: the environment that setup last used, and for which written folder."""

    prefix: str
    applies: bool  # to this folder, which is the same or has been moved
    copied: bool  # this folder is a copy of that one


def last_prefix(folder: Path) -> LastPrefix:
    note = folder / ".prefix"
    text = "" if note.is_symlink() else text_of(note)
    last, _, owner = text.replace("\r", "").partition("\n")
    owner = owner or str(Path(last).parent)
    if not last or os.path.realpath(owner) == os.path.realpath(folder):
        return LastPrefix(last, bool(last), False)
    copied = os.path.exists(Path(owner, PLAN_FILE))
    return LastPrefix(last, os.path.isdir(Path(last, "envsolve")) and not copied, copied)


def remember(folder: Path, prefix: Path) -> None:
    (folder / ".prefix").unlink(missing_ok=True)
    write_atomic(folder / ".prefix", os.fsencode(f"{prefix}\n{folder}\n"))


def environment_of(folder: Path, prefix: Path | None = None) -> Environment:
    """The one at `prefix`, else at ENVSOLVE_PREFIX, else the last one that this folder used."""
    named, last = prefix or os.environ.get("ENVSOLVE_PREFIX", "").strip('"'), last_prefix(folder)
    if named:
        asked = Path(os.path.abspath(os.path.expanduser(named)))
    else:
        asked = Path(last.prefix) if last.applies else Path(os.path.realpath(folder), "env")
    there = asked if WINDOWS else Path(os.path.realpath(asked))
    is_made = (there / "envsolve").is_dir() and not is_link(there)
    return Environment(asked, there if is_made else place_for(asked), bool(named))


def is_originals(folder: Path, prefix: Path) -> bool:
    """Whether `prefix` is a link that came with a copy of a repo."""
    return prefix.is_symlink() and prefix.parent == folder.resolve() and last_prefix(folder).copied


def place_for(prefix: Path) -> Path:
    """Where to make an environment: at `prefix`, unless compilers would break on that path.

    env.ps1 finds the place in the same way, since some drives cannot hold a link to it.
    """
    if WINDOWS:
        name = hashlib.sha256(str(prefix).lower().encode()).hexdigest()[:12]
        return prefix if _is_plain(prefix) else _windows_store(name) / name
    real = Path(os.path.realpath(prefix))
    return real if _is_plain(real) else _linux_store() / "envs" / name_for(real)


def name_for(real: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.normcase(real))).hexdigest()[:16]


def _is_plain(path: Path) -> bool:
    """nvcc and torch's build files break on spaces and on letters outside ASCII.

    cl.exe opens no path longer than 259 characters, of which headers and objects need nearly 200.
    """
    pattern = r"[A-Za-z0-9:\\/._+~-]{1,64}" if WINDOWS else r"[A-Za-z0-9/._+-]+"
    return bool(re.fullmatch(pattern, str(path)))


def _linux_store() -> Path:
    if _is_plain(user_cache()):
        return user_cache()
    store = Path(f"/var/tmp/envsolve-{os.getuid()}")
    store.mkdir(exist_ok=True)
    if store.lstat().st_uid != os.getuid():
        raise EnvsolveError(
            f"{store} belongs to another user", "Set ENVSOLVE_PREFIX to a path without spaces."
        )
    return store


def _windows_store(name: str) -> Path:
    if _is_plain(user_cache() / name):
        return user_cache()
    note = user_cache() / "store.txt"
    if not text_of(note):  # a random name keeps other users from making the folder first
        data = os.environ.get("PROGRAMDATA", r"C:\ProgramData")
        write_atomic(note, str(Path(data, f"envsolve-{os.urandom(4).hex()}")).encode())
    return Path(text_of(note))
