"""Running uv in the environment, with the user's pip mirrors. Written by envsolve."""

import csv
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Dict, Iterator, Sequence

from .context import site_folders, succeeds
from .pins import name_of
from .pip_config import pip_settings
from .relax import Refusal, Request
from .resolver import UV_IGNORED, Resolver, cached_index
from .tools import Failure, say, write_atomic

PIP = [sys.executable, "-m", "pip", "install"]
_STRAY_DOT = rb"(?m)(?<=\d)\.(?=\)? ?; extra ==|\)\r?$)"
_pip_settings = lru_cache()(pip_settings)


def metadata_folders() -> Dict[str, Path]:
    found: Dict[str, Path] = {}
    for site in site_folders():
        for info in site.glob("*-*.*-info"):
            found.setdefault(name_of(info.stem.split("-")[0]), info)
    return found


def installed() -> Dict[str, str]:
    return {name: info.stem.split("-")[1] for name, info in metadata_folders().items()}


def forget_broken() -> None:
    """An interrupted install can leave a package that claims files it lacks. Have it redone."""
    for info in Path(sysconfig.get_paths()["purelib"]).glob("*.dist-info"):
        record = info / "RECORD"
        if record.exists():
            rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
            whole = all(os.path.lexists(info.parent / row[0]) for row in rows if row)
        else:
            whole = False
        installer = info / "INSTALLER"
        if not whole and (not installer.exists() or installer.read_text().strip() == "uv"):
            shutil.rmtree(info)


def _environment(main_index_only: bool) -> Dict[str, str]:
    """uv does not read pip's configuration, so the user's mirrors are handed to it."""
    pip = _pip_settings()
    extra = [url for url in pip.get("extra-index-url", "").split() if url.startswith("http")]
    links = [x for x in pip.get("find-links", "").split() if "://" in x or os.path.isdir(x)]
    settings = {
        "UV_INDEX_URL": pip.get("index-url", ""),
        "UV_EXTRA_INDEX_URL": "" if main_index_only else " ".join(extra),
        "UV_FIND_LINKS": "" if main_index_only else ",".join(links),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # as pip chooses
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_HTTP_TIMEOUT": "300",
        "SSL_CERT_FILE": pip.get("cert", ""),
    }
    given = {name: value for name, value in os.environ.items() if name not in UV_IGNORED}
    used = {name: value for name, value in settings.items() if value}
    return {**used, **given, "UV_NO_WRAP": "1", "NO_COLOR": "1"}


@lru_cache(maxsize=None)
def _program() -> str:
    own = shutil.which("uv", path=os.pathsep.join(p for p in os.get_exec_path() if sys.prefix in p))
    if own is None and not succeeds([*PIP, "-q", "uv"]):
        raise Failure("pip could not install uv. Check the network, then run setup again.")
    return own or "uv"


def _run(words: Sequence[str], folder: str, env: Dict[str, str]) -> str:
    """An install's progress is shown. An error is not, as relaxing may yet get round it."""
    command = [_program(), "pip", *words, "--python", sys.executable]
    shown, messages = words[0] == "install", []
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            command, cwd=folder, env=env, stdout=output, stderr=subprocess.PIPE
        ) as process:
            for line in process.stderr or ():
                messages.append(line.decode("utf-8", "replace").rstrip())
                shown = shown and not messages[-1].lstrip().startswith(("error", "\xd7"))
                if shown:
                    say(messages[-1])
        if process.returncode:
            raise Refusal("\n".join(messages) + "\n")
        output.seek(0)
        return output.read().decode("utf-8")


@contextmanager
def resolver(kept: str = "", main_index_only: bool = False) -> Iterator[Resolver]:
    """In an empty folder, so that uv takes no settings from the repo's own pyproject.toml."""
    env = _environment(main_index_only)
    index, emptied = cached_index(env)
    env.update(emptied)
    with tempfile.TemporaryDirectory() as folder:
        yield Resolver(lambda words: _run(words, folder, env), Path(folder), kept, index)


def install_as_of_old(uv: Resolver, line: str, build_tools: Sequence[Sequence[str]]) -> bool:
    """With the last pip that takes malformed metadata, such as gym 0.21's `opencv-python>=3.`."""
    old, tools = uv.folder / "old", uv.folder / "tools.txt"
    try:
        uv.run(Request(["pip<24.1"]), "install", "--quiet", f"--target={old}")
    except Refusal:
        return False
    command = [sys.executable, str(old / "pip"), "install", "--quiet", "--no-deps", "--use-pep517"]
    for constraints in build_tools:
        tools.write_text("\n".join([*constraints, "torch<0"]), encoding="utf-8")
        env = dict(os.environ, PIP_CONSTRAINT=tools.as_uri())  # this pip builds with them too
        done = subprocess.run([*command, line], env=env, stderr=subprocess.DEVNULL)
        info = metadata_folders().get(name_of(line))
        if info and not done.returncode:
            text = (info / "METADATA").read_bytes()
            write_atomic(info / "METADATA", re.sub(_STRAY_DOT, b"", text))
            return True
    return False
