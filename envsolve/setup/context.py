"""What every step of setup is given: a plan, its folders, and the environment as it is entered."""

import functools
import shutil
from collections.abc import Mapping
from pathlib import Path

import msgspec

from envsolve.index import pip_config
from envsolve.model import private, programs
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import decode
from envsolve.model.plan import Plan
from envsolve.model.programs import Command, Output
from envsolve.model.requirements import name_of
from envsolve.model.specs import holds_a_repo
from envsolve.model.values import Value
from envsolve.probe.files import write_atomic

_DESCRIBE = """import json, sys, sysconfig
print()
print(json.dumps({
    "purelib": sysconfig.get_path("purelib"),
    "sites": [folder for folder in sys.path if folder.endswith("-packages")],
    "include": sysconfig.get_path("include"),
    "ext_suffix": sysconfig.get_config_var("EXT_SUFFIX"),
    "base_prefix": sys.base_prefix,
}))"""


class Interpreter(Value, frozen=True):
    """What the environment's Python says of itself."""

    purelib: str
    sites: tuple[str, ...]  # with the system's, where torch comes from there
    include: str
    ext_suffix: str
    base_prefix: str


def python_in(prefix: Path, plan: Plan) -> Path:
    if plan.platform != "win-64":
        return prefix / "bin/python"
    is_venv = plan.recipe.manager == "venv" or (prefix / "pyvenv.cfg").is_file()
    return prefix / ("Scripts/python.exe" if is_venv else "python.exe")


def lock_file(plan: Plan, folder: Path, name: str) -> Path | None:
    """The lock of that name, if there is one. Raises if it was made for another plan."""
    path = folder / name
    if not path.exists():
        return None
    if f"envsolve-input: {plan.digest}" not in decode(path.read_bytes()):
        raise EnvsolveError(f"{path} was made for another plan. Run `envsolve lock`, or delete it.")
    return path


class Setup:
    """`variables` are those of the entered environment, and every program gets them."""

    def __init__(self, plan: Plan, folder: Path, prefix: Path, variables: dict[str, str]) -> None:
        self.plan, self.recipe, self.repo = plan, plan.recipe, Path(plan.repo)
        self.folder, self.prefix, self.state = folder, prefix, prefix / "envsolve"
        self.variables = variables | {"ENVSOLVE_RUNNER": "1"}  # for probe/inside.py
        self.windows = plan.platform == "win-64"
        self.python = python_in(prefix, plan)
        # -I ignores PYTHONUTF8, without which Windows writes pipes in its code page.
        self.isolated_python = (self.python, "-I", "-X", "utf8")
        self.probe = self.state / "probe"

    def run(
        self,
        *command: object,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        output: Output = None,
    ) -> bool:
        """Run a program with `env` added, and return whether it succeeded."""
        variables = {**self.variables, **(env or {})}
        words = self._found(command, variables)
        return not programs.run(words, cwd=cwd or self.state, env=variables, output=output)

    def capture(
        self, *command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> programs.Finished:
        variables = {**self.variables, **(env or {})}
        words = self._found(command, variables)
        return programs.capture(words, cwd=cwd or self.state, env=variables)

    def _found(self, command: Command, variables: Mapping[str, str]) -> Command:
        """Windows would look for the program on this process's PATH, and not on the given one."""
        program, *words = map(str, command)
        found = shutil.which(program, path=variables.get("PATH")) if self.windows else None
        return [found or program, *words]

    @property
    def has_repo(self) -> bool:
        """False where `--with` alone says what to install, in a folder with no code at its top."""
        return bool(not self.plan.request.with_ or self.recipe.starts or holds_a_repo(self.repo))

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.variables.get("PATH"))

    @functools.cached_property
    def interpreter(self) -> Interpreter:
        answer = self.capture(self.python, "-I", "-c", _DESCRIBE)
        if answer.code:
            said = answer.stderr.strip().removeprefix("error: ")
            raise EnvsolveError(f"{self.python} does not start: {said}")
        return msgspec.json.decode(answer.stdout.splitlines()[-1], type=Interpreter)

    @property
    def site(self) -> Path:
        """The environment's own site-packages."""
        return Path(self.interpreter.purelib)

    @property
    def sites(self) -> list[Path]:
        return [Path(folder) for folder in self.interpreter.sites]

    def in_sites(self, *patterns: str) -> list[Path]:
        found = []
        for site in self.sites:
            for pattern in patterns:
                found += sorted(site.glob(pattern))
        return found

    def metadata_folders(self) -> dict[str, Path]:
        """The .dist-info or .egg-info of each installed distribution."""
        found: dict[str, Path] = {}
        for info in self.in_sites("*-*.*-info"):
            found.setdefault(name_of(info.stem.split("-")[0]), info)
        return found

    def installed(self) -> dict[str, str]:
        """The version of each installed distribution."""
        return {name: info.stem.split("-")[1] for name, info in self.metadata_folders().items()}

    @functools.cached_property
    def pip_settings(self) -> dict[str, str]:
        return pip_config.pip_settings(self.python, self.variables)

    def lock(self, name: str) -> str:
        """The text of a lock, with this machine's logins and paths. Empty if there is none."""
        path = lock_file(self.plan, self.folder, name)
        return private.read_lock(path, self.repo) if path else ""

    def add_to_site(self, module: str, pth: str, line: str) -> None:
        """Copy a module of the probe to site-packages as _envsolve_MODULE, with a .pth file."""
        source = (self.probe / f"{module}.py").read_bytes()
        for name, data in ((f"_envsolve_{module}.py", source), (pth, f"{line}\n".encode())):
            file = self.site / name
            if not file.is_file() or file.read_bytes() != data:
                write_atomic(file, data)
