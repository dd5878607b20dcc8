"""Where a build works, and the libraries that it gave. Written by envsolve."""

import csv
import json
import sysconfig
import zipfile
import zlib
from pathlib import Path
from typing import Any, Dict, List
from urllib.parse import urlparse
from urllib.request import url2pathname

from . import journal
from .context import OUT, PLAN, REPO, STATE, site_folders
from .leftovers import Leftovers
from .tools import fingerprint, read_state, write_atomic

Install = Dict[str, Any]

_LIBRARY = (".so", ".pyd", ".dll")


def work_folder(install: Install, root: Path = REPO) -> Path:
    """Where objects are kept. A build/ folder in the repo may hold those of another torch."""
    what = (str(root / install["path"]), install["kind"], PLAN["toolchain"], PLAN["env"])
    return STATE / "build" / fingerprint(*what)


def name_of(install: Install) -> str:
    """One folder may have a Makefile and a setup.py."""
    return f"{install['path']} ({install['kind']})"


def folder_of(install: Install, root: Path) -> Path:
    return Path(root, install["folder"] or install["path"]).resolve()


def is_inside(folder: Path, root: Path) -> bool:
    """Neither `..` nor a link leads out of the sources."""
    return root.resolve() in (folder / "file").resolve().parents


def libraries(install: Install, root: Path = REPO) -> Dict[str, Path]:
    """The compiled libraries that a build gave, by module name."""
    found = _installed_libraries(install, root)
    if install["editable"] or install["inplace"] or install["kind"] not in ("pip", "setup"):
        found.update(_libraries_in_place(install, root))
    return {".".join((*p.parent.parts, p.name.split(".")[0])): file for p, file in found.items()}


def origins(install: Install, root: Path = REPO) -> List[Path]:
    """The direct_url.json of each distribution that pip installed from this build."""
    found, wheels = [], work_folder(install, root) / "wheels"
    for site in site_folders() if install["kind"] in ("pip", "setup") else ():
        for origin in site.glob("*.dist-info/direct_url.json"):
            url = read_state(origin, url="")["url"]
            path = Path(url2pathname(urlparse(url).path)).resolve()
            if (
                path == folder_of(install, root)
                if install["kind"] == "pip"
                else path.parent == wheels
            ):
                found.append(origin)
    return found


def link_of(install: Install) -> Path:
    """The .pth file that puts the folder of an editable script on the path."""
    return Path(sysconfig.get_path("purelib"), f"envsolve-{fingerprint(install['path'])}.pth")


def rebuilt() -> Dict[str, List[Any]]:
    """The user's modules that a build replaced, each with its CRC and the place of the new one."""
    return dict(read_state(STATE / "leftovers.json", rebuilt={})["rebuilt"])


def redirect(module: Path, users: Path) -> None:
    """Keep a new module in the environment, and load it wherever the user's would be."""
    new = STATE / "rebuilt" / fingerprint(str(module)) / module.name
    for old in map(Path, rebuilt().get(str(module), [])[1:]):
        if old.exists():
            old.unlink()
    journal.copy(module, new)
    set_rebuilt({**rebuilt(), str(module): [zlib.crc32(users.read_bytes()), str(new)]})


def set_rebuilt(modules: Dict[str, List[Any]]) -> None:
    site, file = Path(sysconfig.get_path("purelib")), STATE / "leftovers.json"
    made = read_state(file, made={})["made"]  # an earlier release's, for another repo
    write_atomic(file, json.dumps({"made": made, "rebuilt": modules}).encode())
    if modules or (site / "envsolve-rebuilt.pth").exists():
        write_atomic(site / "_envsolve_rebuilt.py", (OUT / "steps" / "rebuilt.py").read_bytes())
        line = f"import _envsolve_rebuilt; _envsolve_rebuilt.redirect({modules!a})\n"
        write_atomic(site / "envsolve-rebuilt.pth", line.encode())


def _installed_libraries(install: Install, root: Path) -> Dict[Path, Path]:
    names = []
    for wheel in work_folder(install, root).glob("wheels/*.whl"):
        with zipfile.ZipFile(str(wheel)) as archive:
            names += archive.namelist()
    found: Dict[Path, Path] = {}
    for origin in origins(install, root):
        rows = origin.with_name("RECORD").read_text(encoding="utf-8").splitlines()
        names += [row[0] for row in csv.reader(rows)]
    for site in site_folders():
        found.update((Path(n), site / n) for n in names if _is_loadable(site / n))
    return found


def _is_loadable(file: Path) -> bool:
    """A wheel may also hold what the authors built for their own Python."""
    foreign = ".cpython-" in file.name and not file.name.endswith(
        sysconfig.get_config_var("EXT_SUFFIX")
    )
    return file.suffix in _LIBRARY and file.exists() and not foreign


def _libraries_in_place(install: Install, root: Path) -> Dict[Path, Path]:
    made = Leftovers(root).made
    files = {Path(name): Path(new) for name, (_, new) in rebuilt().items() if Path(name).exists()}
    files.update((p, p) for p in made if made[p]["build"] in ("", name_of(install)))
    folder = folder_of(install, root)
    homes = {folder, root / install["path"]}
    stems = {module.rpartition(".")[2] for module in install["modules"]}
    found = {}
    for path, file in files.items():
        between = [f for f in path.parents if homes.intersection(f.parents)]
        nested = any((f / "setup.py").exists() for f in between)
        named = path.name.split(".")[0] in stems
        at_home = bool(homes.intersection(path.parents))
        if named:  # a recipe may move what it has built
            ours = at_home or install["kind"] not in ("pip", "setup")
        else:  # scripts that share a folder are told apart by what they name
            ours = at_home and not nested and not (stems and install["kind"] == "setup")
        scratch = any(
            f.name == "CMakeFiles" or f.name.startswith(("lib.", "temp.")) for f in between
        )
        if ours and not scratch and root in path.parents and _is_loadable(file):
            packages = [f for f in between if (f / "__init__.py").exists()]
            found[path.relative_to(packages[-1].parent if packages else path.parent)] = file
    return found


def place(install: Install, root: Path = REPO) -> None:
    """Copy libraries to where the repo's code imports them from.

    A package's sources hide the installed package from any program that is run in their folder.
    """
    folder = folder_of(install, root)
    found = _installed_libraries(install, root)
    for module in install["modules"] if install["inplace"] or install["editable"] else ():
        path = Path(module.replace(".", "/") + sysconfig.get_config_var("EXT_SUFFIX"))
        found.update({path: folder / path} if (folder / path).exists() else {})
    for path, library in found.items():
        stem = path.name.split(".")[0]
        targets = {root / f / path.name for name, f in install["placements"] if name == stem}
        if (folder / path.parts[0] / "__init__.py").exists() or (folder / path).exists():
            targets.add(folder / path)
        for target in targets - {library}:
            if is_inside(target.parent, root):
                log = journal.Journal(root, name_of(install))
                log.before_write(target.parent.resolve() / target.name)
                write_atomic(target, library.read_bytes())
