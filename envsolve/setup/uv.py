"""Running uv in the environment, with the user's pip mirrors."""

import csv
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from envsolve.index.pip_config import uv_variables
from envsolve.locking.pip_request import PipRequest
from envsolve.locking.resolver import UV_IGNORED, Resolver, cached_index
from envsolve.locking.uv_errors import UvError
from envsolve.model import events, programs
from envsolve.model.errors import EnvsolveError
from envsolve.model.requirements import name_of
from envsolve.probe.files import write_atomic
from envsolve.setup.context import Setup

_STRAY_DOT = rb"(?m)(?<=\d)\.(?=\)? ?; extra ==|\)\r?$)"


def forget_broken(site: Path) -> None:
    """An interrupted install can leave a package that claims files it lacks. Have it redone."""
    for info in site.glob("*.dist-info"):
        record, installer = info / "RECORD", info / "INSTALLER"
        whole = False
        if record.exists():
            rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
            whole = all(os.path.lexists(site / row[0]) for row in rows if row)
        if not whole and (not installer.exists() or installer.read_text().strip() == "uv"):
            shutil.rmtree(info)


def _variables(setup: Setup, main_index_only: bool, *, patient: bool = True) -> dict[str, str]:
    """uv does not read pip's configuration, so the user's mirrors are handed to it."""
    settings = uv_variables(setup.pip_settings, main_index_only=main_index_only) | {
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # as pip chooses
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_HTTP_TIMEOUT": "300" if patient else "30",  # a mirror may fetch all of a file first
    }
    given = {name: value for name, value in setup.variables.items() if name not in UV_IGNORED}
    return {**settings, **given, "UV_NO_WRAP": "1", "NO_COLOR": "1"}


def _program(setup: Setup) -> str:
    """The environment's own uv, which pip installs if there is none."""
    folders = [f for f in os.get_exec_path(setup.variables) if str(setup.prefix) in f]
    own = shutil.which("uv", path=os.pathsep.join(folders))
    if own is None and not setup.run(setup.python, "-m", "pip", "install", "-q", "uv"):
        raise EnvsolveError("pip could not install uv. Check the network, then run setup again.")
    return own or setup.which("uv") or "uv"


def _run(command: Sequence[object], folder: str, env: dict[str, str], shown: bool) -> str:
    """Progress goes to the log if `shown`. An error does not, as relaxing may yet get round it."""
    messages = []
    with tempfile.TemporaryFile() as output:
        pipes = {"stdout": output, "stderr": subprocess.PIPE}
        with programs.started(command, cwd=folder, env=env, **pipes) as process:
            for line in process.stderr or ():
                messages.append(line.decode(errors="replace").rstrip())
                shown = shown and not messages[-1].lstrip().startswith(("error", "\xd7"))
                if shown:
                    events.detail(messages[-1])
        if process.returncode:
            raise UvError("\n".join(messages) + "\n")
        output.seek(0)
        return output.read().decode()


@contextmanager
def resolver(
    setup: Setup, kept: str = "", *, main_index_only: bool = False, patient: bool = True
) -> Iterator[Resolver]:
    """In an empty folder, so that uv takes no settings from the repo's own pyproject.toml."""
    program, env = _program(setup), _variables(setup, main_index_only, patient=patient)
    index, emptied = cached_index(env)
    with tempfile.TemporaryDirectory() as folder:

        def uv(words: Sequence[str]) -> str:
            command = [program, "pip", *words, "--python", setup.python]
            return _run(command, folder, env | emptied, shown=words[0] == "install")

        yield Resolver(uv, Path(folder), kept, index)


def install_in(setup: Setup, python: Path, words: Sequence[str]) -> bool:
    """Install for another Python, free of the plan's limits."""
    env = {k: v for k, v in _variables(setup, False).items() if not k.endswith("_CONSTRAINT")}
    command = [_program(setup), "pip", "install", "--python", python, *words]
    with tempfile.TemporaryDirectory() as folder:
        return not programs.run(command, cwd=Path(folder), env=env)


def uninstall(setup: Setup, names: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [_program(setup), "pip", "uninstall", "--python", setup.python, *names]
        try:
            _run(command, folder, _variables(setup, False), shown=True)
        except UvError as refusal:
            raise EnvsolveError(f"{', '.join(names)} cannot be removed:\n{refusal}") from None


def install_with_old_pip(
    setup: Setup, uv: Resolver, line: str, build_tools: Sequence[Sequence[str]]
) -> bool:
    """Install with the last pip that takes bad metadata, such as gym 0.21's `opencv-python>=3.`."""
    old, tools = uv.folder / "old", uv.folder / "tools.txt"
    try:
        uv.run(PipRequest(["pip<24.1"]), "install", "--quiet", f"--target={old}")
    except UvError:
        return False
    command = [setup.python, old / "pip", "install", "--quiet", "--no-deps", "--use-pep517", line]
    for constraints in build_tools:
        tools.write_text("\n".join([*constraints, "torch<0"]), encoding="utf-8")
        # This pip builds with its constraints too.
        done = setup.capture(*command, env={"PIP_CONSTRAINT": tools.as_uri()})
        info = setup.metadata_folders().get(name_of(line))
        if info and not done.code:
            text = (info / "METADATA").read_bytes()
            write_atomic(info / "METADATA", re.sub(_STRAY_DOT, b"", text))
            return True
    return False
