"""Building the repo's folders, and finding what that gave. Written by envsolve."""

import csv
import json
import os
from pathlib import Path
from typing import Any, Dict
from urllib.parse import urlparse
from urllib.request import url2pathname

from .commands import pip_build
from .context import ISOLATED_PYTHON, PLAN, RECIPE, REPO, STATE, site_folders, succeeds
from .packages import installed
from .tools import Failure, fingerprint, say, write_atomic

_LIBRARY = (".so", ".pyd")


def build_all() -> None:
    # After a failure the others are still built: they may be of use without it.
    unbuilt = [install["path"] for install in RECIPE["installs"] if not build(install)]
    if unbuilt:
        raise Failure(f"did not build: {' '.join(unbuilt)}; see above.")


def build(install: Dict[str, Any]) -> bool:
    say(f"==> Building {install['path']}")
    folder = REPO / install["path"]
    env = {"DIST_EXTRA_CONFIG": _config(install), **_pretend_version(folder.resolve())}
    if install["includes"] and os.name != "nt":  # old setuptools cannot miss CPATH
        includes = [str(REPO / path) for path in install["includes"]]
        env["CPATH"] = os.pathsep.join(filter(None, (*includes, os.environ.get("CPATH"))))
    built = succeeds(
        [*ISOLATED_PYTHON, "-m", *pip_build(install, _has_pep_660()), str(folder)], env
    )
    if built:
        place(install)
    return built


def _has_pep_660() -> bool:
    """Before 64, setuptools is editable only as `setup.py develop` is, and takes no setting."""
    return int(installed().get("setuptools", "64").split(".")[0]) >= 64


def _config(install: Dict[str, Any]) -> str:
    """A setuptools configuration that builds inside the environment.

    A build/ folder in the repo may hold objects from another torch, which setuptools would reuse.
    """
    base = (
        STATE / "build" / fingerprint(str(REPO / install["path"]), PLAN["toolchain"], PLAN["env"])
    )
    text = f"[build]\nbuild_base = {base}\n"
    if install["includes"] and os.name == "nt":
        includes = ";".join(str(REPO / path) for path in install["includes"])
        text += f"[build_ext]\ninclude_dirs = {includes}\n"
    write_atomic(base / "setup.cfg", text.replace("%", "%%").encode())
    return str(base / "setup.cfg")


def _pretend_version(folder: Path) -> Dict[str, str]:
    """setuptools-scm fails where neither git nor an sdist can tell it a version."""
    marks = (above / name for above in (folder, *folder.parents) for name in (".git", "PKG-INFO"))
    name = "SETUPTOOLS_SCM_PRETEND_VERSION"
    known = os.environ.get(name) or any(mark.exists() for mark in marks if REPO in mark.parents)
    return {} if known else {name: "0.0.0"}


def libraries(install: Dict[str, Any]) -> Dict[str, Path]:
    """The compiled libraries that installing a folder gave, by module name."""
    folder = (REPO / install["path"]).resolve()
    found: Dict[Path, Path] = {}
    if install["editable"]:
        for place, folders, names in os.walk(folder):
            folders[:] = [f for f in folders if _is_source_folder(Path(place, f))]
            inner = [p for p in (Path(place), *Path(place).parents) if folder in p.parents]
            packages = [p for p in inner if (p / "__init__.py").exists()]
            root = packages[-1].parent if packages else folder
            for name in (name for name in names if name.endswith(_LIBRARY)):
                found[Path(place, name).relative_to(root)] = Path(place, name)
    for site in site_folders():
        for origin in site.glob("*.dist-info/direct_url.json"):
            url = json.loads(origin.read_text(encoding="utf-8"))["url"]
            if Path(url2pathname(urlparse(url).path)).resolve() == folder:
                rows = origin.with_name("RECORD").read_text(encoding="utf-8").splitlines()
                names = [row[0] for row in csv.reader(rows) if row[0].endswith(_LIBRARY)]
                found.update((Path(name), site / name) for name in names)
    return {".".join((*p.parent.parts, p.name.split(".")[0])): file for p, file in found.items()}


def _is_source_folder(path: Path) -> bool:
    foreign = ("envsolve.json", "conda-meta", "pyvenv.cfg", "setup.py")
    return (
        path.name != "build"
        and not path.name.startswith(".")
        and not any((path / name).exists() for name in foreign)
    )


def place(install: Dict[str, Any]) -> None:
    """Copy libraries beside their package's sources, which hide the installed package from any
    program that is run in that folder."""
    folder = install["path"]
    for module, library in ({} if install["editable"] else libraries(install)).items():
        package = module.split(".")[:-1]
        if package and (REPO / folder / package[0] / "__init__.py").exists():
            write_atomic(REPO.joinpath(folder, *package, library.name), library.read_bytes())
