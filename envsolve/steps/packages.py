"""Installing packages: torch first, then the rest as of the repo's date. Written by envsolve."""

import csv
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Dict, List, Sequence

from .context import PLAN, RECIPE, STATE, locked, site_folders, stamp, succeeds
from .pip_config import pip_settings
from .relax import FAMILY, Request, name_of, request_for, solve
from .tools import Failure, say

PACKAGES = RECIPE["packages"]
MISSING = STATE / "missing.txt"
PIP = [sys.executable, "-m", "pip", "install"]
_pip_settings = lru_cache()(pip_settings)


def installed() -> Dict[str, str]:
    found: Dict[str, str] = {}
    for site in site_folders():
        for info in site.glob("*-*.*-info"):
            name, version = info.stem.split("-")[:2]
            found.setdefault(name_of(name), version)
    return found


def _uv_settings(*, main_index_only: bool) -> Dict[str, str]:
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
    return {name: value for name, value in settings.items() if value and name not in os.environ}


def uv(*arguments: str, constraints: Sequence[str] = (), main_index_only: bool = False) -> bool:
    refusal = _uv(arguments, constraints, main_index_only)
    say(refusal)
    return not refusal


def _uv(arguments: Sequence[str], constraints: Sequence[str], main_index_only: bool = False) -> str:
    """uv links each file from its cache, so a second environment costs seconds and little disk."""
    own = shutil.which("uv", path=os.pathsep.join(p for p in os.get_exec_path() if sys.prefix in p))
    if own is None and not succeeds([*PIP, "-q", "uv"]):
        raise Failure("pip could not install uv. Check the network, then run setup again.")
    os.environ.pop("UV_TORCH_BACKEND", None)  # it would swap the planned torch for another build
    # An empty folder, so that uv takes no settings from the repo's own pyproject.toml.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "constraints.txt").write_text("\n".join(constraints), encoding="utf-8")
        Path(folder, "build.txt").write_text("\n".join(PACKAGES["build_constraints"]))
        limits = ["-c", "constraints.txt"] * bool(constraints) + ["-b", "build.txt"]
        command = [own or "uv", "pip", "install", "--python", sys.executable, *limits, *arguments]
        env = {**os.environ, **_uv_settings(main_index_only=main_index_only), "UV_NO_WRAP": "1"}
        done = subprocess.run(command, env=env, cwd=folder, stderr=subprocess.PIPE)
        return done.stderr.decode(errors="replace") if done.returncode else ""


def _forget_broken() -> None:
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


def _held() -> List[str]:
    """Constraints that keep the torch that is there, whatever another package asks for."""
    have = installed()
    return [*request_for(PLAN).constraints, *(f"{n}=={have[n]}" for n in FAMILY if n in have)]


def install_torch() -> None:
    """torch with what building needs; or, where there is a lock, everything in it."""
    family, lock = RECIPE["torch"], locked("requirements.lock")
    done = stamp(family, RECIPE["toolkit"], RECIPE["tools"], lock and lock.read_text("utf-8"))
    if done.exists():
        return
    _forget_broken()
    index = ["--index-url", RECIPE["torch_index"]] if RECIPE["torch_index"] else []
    if RECIPE["offline"]:
        worked = not family or succeeds([*PIP, *index, *family])
    elif lock:
        worked = uv("--no-deps", "-r", str(lock), main_index_only=True)
    else:
        # Another index or a wheel folder may hold a CPU build with the same version.
        worked = not family or uv("--no-deps", *index, *family, main_index_only=True)
        rest = [*family[:1], *RECIPE["toolkit"], *RECIPE["tools"]]
        worked = worked and uv(*rest, constraints=_held())
    if not worked:
        raise Failure("torch could not be installed; see above. Run setup again to go on.")
    done.touch()


def install_requirements() -> None:
    wanted = [*RECIPE["torch"], *PACKAGES["requirements"]]
    done = stamp(wanted, PACKAGES)
    if done.exists() or locked("requirements.lock"):
        return
    _forget_broken()
    have = installed()
    missing = [line for line in wanted if RECIPE["offline"] and name_of(line) not in have]
    if wanted and not RECIPE["offline"]:
        install_dated(wanted)
    MISSING.write_text("\n".join(missing), encoding="utf-8")
    if not missing:
        done.touch()


def install_dated(lines: List[str]) -> None:
    def attempt(request: Request) -> str:
        options = [word for link in request.links for word in link.split(" ", 1)]
        options += [*request.date_options(), *(f"--only-binary={n}" for n in request.binary)]
        return _uv([*options, *request.requirements], [*_held(), *request.soft])

    request, refusal = solve(request_for(PLAN)._replace(requirements=lines), attempt)
    if refusal or (request.deferred and not uv("--no-build-isolation", *request.deferred)):
        raise Failure(f"the requirements cannot be installed as stated.\n{refusal}")
    for line in set(request.requirements) - set(lines):
        say(f"warning: relaxed a pin to {line}, and took {installed().get(name_of(line))}")
