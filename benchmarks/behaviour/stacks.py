"""An environment for each release of a package, with the other packages of its day."""

import datetime
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from uv import find_uv_bin

from envsolve.kb import Knowledge
from envsolve.model.versions import parse

# The folder of cases: the package whose releases are run, the first of them, and what else is used.
SUBJECTS = {
    "torch": ("torch", "1.0", ("torchvision", "numpy", "pillow")),
    "torchvision": ("torch", "1.0", ("torchvision", "numpy", "pillow")),
    "numpy": ("numpy", "1.15", ()),
    "pillow": ("pillow", "5.3", ("numpy",)),
    "scipy": ("scipy", "1.1", ("numpy",)),
    "scikit-learn": ("scikit-learn", "0.20", ("numpy", "scipy")),
}
_PYTHONS = {2021: "3.7", 2023: "3.9", 2025: "3.11", 9999: "3.12"}  # up to the year of a release
_VERSIONS = """import json, sys
modules = {"pillow": "PIL", "scikit-learn": "sklearn"}
found = {name: __import__(modules.get(name, name)).__version__ for name in sys.argv[1:]}
print(json.dumps([name + "==" + version.split("+")[0] for name, version in found.items()]))"""


def stacks(subject: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each release and its Python, FOLDER/NAME-RELEASE/bin/python, made if it is missing."""
    package, first, others = SUBJECTS[subject]
    dates = Knowledge().release_dates[package].dates
    for release in sorted((r for r in dates if parse(r) >= parse(first)), key=parse):
        home = folder / f"{package}-{release}"
        if not home.exists():
            _make(home, [f"{package}=={release}.*", *others], dates[release])
        if (home / "ok").exists():
            yield release, home / "bin/python"
        else:
            print(f"{home.name} is left out: it has no file named ok")


def _make(home: Path, requirements: list[str], released: datetime.date) -> None:
    day = released + datetime.timedelta(days=60)
    python = next(version for year, version in _PYTHONS.items() if day.year <= year)
    uv = find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--no-python-downloads", "-p", python, home], check=True)
    options = ["-q", "-p", str(home), "--only-binary", ":all:", "--exclude-newer", str(day)]
    if subprocess.run([uv, "pip", "install", *options, *requirements]).returncode == 0:
        (home / "ok").touch()


def pins(subject: str, python: Path) -> list[str]:
    """The requirements of a repo whose authors had this environment."""
    package, _, others = SUBJECTS[subject]
    found: list[str] = json.loads(
        subprocess.check_output([python, "-c", _VERSIONS, package, *others])
    )
    return found
