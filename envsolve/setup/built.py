"""Where a build works, and the libraries that it gave."""

import csv
import functools
import json
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from envsolve.model import migrations
from envsolve.model.plan.builds import Install, Pip, SetupScript
from envsolve.model.values import digest
from envsolve.probe import journal
from envsolve.probe.files import fingerprint, read_state, write_atomic
from envsolve.setup.artefacts import Artefacts, plan_name
from envsolve.setup.context import Setup
from envsolve.setup.guard import Builder

_LIBRARY = (".so", ".pyd", ".dll")


def work_folder(setup: Setup, install: Install, root: Path) -> Path:
    """Return where objects are kept. A build/ in the repo may hold those of another torch."""
    what = (str(root / install.path), install.kind, setup.plan.toolchain, setup.plan.env)
    return setup.state / "build" / digest(*what)


def folder_of(install: Install, root: Path) -> Path:
    return (root / install.home).resolve()


def toolchain_of(setup: Setup, root: Path) -> str:
    """Return a digest of what makes products. Those of a copy of the repo may name its paths."""
    return digest(setup.plan.toolchain, setup.plan.env, str(root), str(setup.state))


def builder(setup: Setup, installs: Sequence[Install], root: Path) -> Builder:
    waited_for = {path for install in installs for path in install.after}
    return Builder(
        plan_name(setup.folder, root),
        toolchain_of(setup, root),
        tuple(install.name for install in installs if install.path in waited_for),
        functools.partial(_redirect, setup),
    )


def is_inside(folder: Path, root: Path) -> bool:
    """Tell whether neither `..` nor a link leads out of the sources."""
    return root.resolve() in (folder / "file").resolve().parents


def libraries(setup: Setup, install: Install, root: Path) -> dict[str, Path]:
    """Return the compiled libraries that a build gave, by module name."""
    found = _installed_libraries(setup, install, root)
    if not install.is_copied:
        found.update(_libraries_in_place(setup, install, root))
    return {".".join((*p.parent.parts, p.name.split(".")[0])): file for p, file in found.items()}


def origins(setup: Setup, install: Install, root: Path) -> list[Path]:
    """Return the direct_url.json of each distribution that pip installed from this build."""
    if not install.is_package:
        return []
    found, wheels = [], work_folder(setup, install, root) / "wheels"
    for origin in setup.in_sites("*.dist-info/direct_url.json"):
        url = read_state(origin, url="")["url"]
        path = Path(url2pathname(urlparse(url).path)).resolve()
        if path.parent == wheels or (isinstance(install, Pip) and path == folder_of(install, root)):
            found.append(origin)
    return found


def link_of(setup: Setup, install: Install) -> Path:
    """Return the .pth file that puts the folder of an editable script on the path."""
    return setup.site / f"envsolve-{fingerprint(install.path)}.pth"


def rebuilt(setup: Setup) -> dict[str, tuple[int, str]]:
    """Return the user's modules that a build replaced, each with its CRC and its successor."""
    record = read_state(setup.state / "leftovers.json", rebuilt={})["rebuilt"]
    return {module: (crc, new) for module, (crc, new) in record.items()}


def _redirect(setup: Setup, module: Path, users: Path) -> None:
    """Keep a new module in the environment, and load it wherever the user's would be."""
    new = setup.state / "rebuilt" / fingerprint(str(module)) / module.name
    modules = rebuilt(setup)
    if str(module) in modules:
        Path(modules[str(module)][1]).unlink(missing_ok=True)
    journal.copy(module, new)
    modules[str(module)] = (zlib.crc32(users.read_bytes()), str(new))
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
    """Tell whether it is a library for this Python. A wheel may hold the authors' own too."""
    foreign = ".cpython-" in file.name and not file.name.endswith(setup.interpreter.ext_suffix)
    return file.suffix in _LIBRARY and file.exists() and not foreign


def _libraries_in_place(setup: Setup, install: Install, root: Path) -> dict[Path, Path]:
    made = Artefacts(root).made
    files = {
        Path(name): Path(new) for name, (_, new) in rebuilt(setup).items() if Path(name).exists()
    }
    files.update((p, p) for p in made if made[p]["build"] in ("", install.name))
    files.update((p, p) for p in migrations.artefacts(setup.state, root).made)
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
            ours = at_home or not install.is_package
        else:  # scripts that share a folder are told apart by what they name
            ours = at_home and not nested and not (stems and isinstance(install, SetupScript))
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
    for module in install.modules:
        path = Path(module.replace(".", "/") + setup.interpreter.ext_suffix)
        if (install.inplace or install.editable) and (folder / path).exists():
            found[path] = folder / path
    for path, library in found.items():
        stem = path.name.split(".")[0]
        targets = {root / f / path.name for name, f in install.placements if name == stem}
        if (folder / path.parts[0] / "__init__.py").exists() or (folder / path).exists():
            targets.add(folder / path)
        for target in targets - {library}:
            if is_inside(target.parent, root):
                log = journal.Journal(root, install.name)
                log.before_write(target.parent.resolve() / target.name)
                write_atomic(target, library.read_bytes())
