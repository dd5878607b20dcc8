"""Where a build works, and the libraries that it gave."""

import csv
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from envsolve.model.plan.builds import Install
from envsolve.model.values import digest
from envsolve.probe import journal
from envsolve.probe.files import fingerprint, read_state, write_atomic
from envsolve.setup.artefacts import Artefacts
from envsolve.setup.context import Setup

_LIBRARY = (".so", ".pyd", ".dll")


def work_folder(setup: Setup, install: Install, root: Path) -> Path:
    """Where objects are kept. A build/ folder in the repo may hold those of another torch."""
    what = (str(root / install.path), install.kind, setup.plan.toolchain, setup.plan.env)
    return setup.state / "build" / digest(*what)


def name_of(install: Install) -> str:
    """One folder may have a Makefile and a setup.py."""
    return f"{install.path} ({install.kind})"


def folder_of(install: Install, root: Path) -> Path:
    return Path(root, install.folder or install.path).resolve()


def is_inside(folder: Path, root: Path) -> bool:
    """Neither `..` nor a link leads out of the sources."""
    return root.resolve() in (folder / "file").resolve().parents


def libraries(setup: Setup, install: Install, root: Path) -> dict[str, Path]:
    """The compiled libraries that a build gave, by module name."""
    found = _installed_libraries(setup, install, root)
    if install.editable or install.inplace or install.kind not in ("pip", "setup"):
        found.update(_libraries_in_place(setup, install, root))
    return {".".join((*p.parent.parts, p.name.split(".")[0])): file for p, file in found.items()}


def origins(setup: Setup, install: Install, root: Path) -> list[Path]:
    """The direct_url.json of each distribution that pip installed from this build."""
    found, wheels = [], work_folder(setup, install, root) / "wheels"
    for site in setup.sites if install.kind in ("pip", "setup") else ():
        for origin in site.glob("*.dist-info/direct_url.json"):
            url = read_state(origin, url="")["url"]
            path = Path(url2pathname(urlparse(url).path)).resolve()
            if path == folder_of(install, root) if install.kind == "pip" else path.parent == wheels:
                found.append(origin)
    return found


def link_of(setup: Setup, install: Install) -> Path:
    """The .pth file that puts the folder of an editable script on the path."""
    return setup.site / f"envsolve-{fingerprint(install.path)}.pth"


def rebuilt(setup: Setup) -> dict[str, list[Any]]:
    """The user's modules that a build replaced, each with its CRC and the place of the new one."""
    return dict(read_state(setup.state / "leftovers.json", rebuilt={})["rebuilt"])


def redirect(setup: Setup, module: Path, users: Path) -> None:
    """Keep a new module in the environment, and load it wherever the user's would be."""
    new = setup.state / "rebuilt" / fingerprint(str(module)) / module.name
    for old in map(Path, rebuilt(setup).get(str(module), [])[1:]):
        if old.exists():
            old.unlink()
    journal.copy(module, new)
    set_rebuilt(setup, {**rebuilt(setup), str(module): [zlib.crc32(users.read_bytes()), str(new)]})


def set_rebuilt(setup: Setup, modules: dict[str, list[Any]]) -> None:
    file = setup.state / "leftovers.json"
    write_atomic(file, json.dumps(read_state(file) | {"rebuilt": modules}).encode())
    line = f"import _envsolve_rebuilt; _envsolve_rebuilt.redirect({modules!a})"
    setup.add_to_site("rebuilt", "envsolve-rebuilt.pth", line)


def _installed_libraries(setup: Setup, install: Install, root: Path) -> dict[Path, Path]:
    names = []
    for wheel in work_folder(setup, install, root).glob("wheels/*.whl"):
        with zipfile.ZipFile(str(wheel)) as archive:
            names += archive.namelist()
    found: dict[Path, Path] = {}
    for origin in origins(setup, install, root):
        rows = origin.with_name("RECORD").read_text(encoding="utf-8").splitlines()
        names += [row[0] for row in csv.reader(rows)]
    for site in setup.sites:
        found.update((Path(n), site / n) for n in names if _is_loadable(setup, site / n))
    return found


def _is_loadable(setup: Setup, file: Path) -> bool:
    """A wheel may also hold what the authors built for their own Python."""
    foreign = ".cpython-" in file.name and not file.name.endswith(setup.interpreter.ext_suffix)
    return file.suffix in _LIBRARY and file.exists() and not foreign


def _libraries_in_place(setup: Setup, install: Install, root: Path) -> dict[Path, Path]:
    made = Artefacts(root).made
    files = {
        Path(name): Path(new) for name, (_, new) in rebuilt(setup).items() if Path(name).exists()
    }
    files.update((p, p) for p in made if made[p]["build"] in ("", name_of(install)))
    folder = folder_of(install, root)
    homes = {folder, root / install.path}
    stems = {module.rpartition(".")[2] for module in install.modules}
    found = {}
    for path, file in files.items():
        between = [f for f in path.parents if homes.intersection(f.parents)]
        nested = any((f / "setup.py").exists() for f in between)
        named = path.name.split(".")[0] in stems
        at_home = bool(homes.intersection(path.parents))
        if named:  # a recipe may move what it has built
            ours = at_home or install.kind not in ("pip", "setup")
        else:  # scripts that share a folder are told apart by what they name
            ours = at_home and not nested and not (stems and install.kind == "setup")
        scratch = any(
            f.name == "CMakeFiles" or f.name.startswith(("lib.", "temp.")) for f in between
        )
        if ours and not scratch and root in path.parents and _is_loadable(setup, file):
            packages = [f for f in between if (f / "__init__.py").exists()]
            found[path.relative_to(packages[-1].parent if packages else path.parent)] = file
    return found


def place(setup: Setup, install: Install, root: Path) -> None:
    """Copy libraries to where the repo's code imports them from.

    A package's sources hide the installed package from any program that is run in their folder.
    """
    folder = folder_of(install, root)
    found = _installed_libraries(setup, install, root)
    for module in install.modules if install.inplace or install.editable else ():
        path = Path(module.replace(".", "/") + setup.interpreter.ext_suffix)
        found.update({path: folder / path} if (folder / path).exists() else {})
    for path, library in found.items():
        stem = path.name.split(".")[0]
        targets = {root / f / path.name for name, f in install.placements if name == stem}
        if (folder / path.parts[0] / "__init__.py").exists() or (folder / path).exists():
            targets.add(folder / path)
        for target in targets - {library}:
            if is_inside(target.parent, root):
                log = journal.Journal(root, name_of(install))
                log.before_write(target.parent.resolve() / target.name)
                write_atomic(target, library.read_bytes())
