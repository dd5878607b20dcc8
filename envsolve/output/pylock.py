"""pylock.toml, as PEP 751 has it: the pip packages, each with its files and their hashes."""

import contextlib
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomli

from envsolve.kb import Knowledge
from envsolve.model import private
from envsolve.model.files import text_of
from envsolve.model.pinned import pip_pins
from envsolve.model.plan import Plan
from envsolve.model.requirements import name_of, spec_of
from envsolve.model.target import MACHINES
from envsolve.output.packages import FOLDER, Own

FILE = "pylock.toml"
Entry = dict[str, Any]  # a table of `packages`
_PYPI_FILES = "https://files.pythonhosted.org/"


def _files(entry: Entry) -> list[dict[str, Any]]:
    return [*entry.get("wheels", ()), *(entry[k] for k in ("sdist", "archive") if k in entry)]


def first_file(entry: Entry) -> tuple[str, str]:
    """Return the URL and the hash of a wheel of it, or else of its sdist."""
    file = _files(entry)[0]
    return file.get("url") or Path(file["path"]).as_uri(), file.get("hashes", {}).get("sha256", "")


def names_mirror(listed: Sequence[Entry], plan: Plan, kb: Knowledge) -> bool:
    """Tell whether a file lies anywhere but at PyPI, at PyTorch, or where the plan says."""
    public = msgspec.json.encode(plan.recipe).decode() + _PYPI_FILES + kb.default("torch-index")
    urls = (private.without_login(first_file(entry)[0]) for entry in listed)
    return any(url[:5] == "file:" or "/".join(url.split("/")[:3]) not in public for url in urls)


def supplied_family(plan: Plan) -> list[str]:
    """Return pins of torch and its family, where conda or the system brings them."""
    if not plan.torch or plan.recipe.torch:
        return []
    of_conda = set(map(name_of, plan.recipe.conda))
    family = [line for line in plan.recipe.packages.family if name_of(line) in of_conda]
    return [f"torch=={plan.torch.version}", *family]


def stored(folder: Path) -> list[Entry]:
    """Return the entries of the file that is there. A damaged one has none."""
    with contextlib.suppress(tomli.TOMLDecodeError, KeyError, msgspec.ValidationError):
        return msgspec.convert(tomli.loads(text_of(folder / FILE))["packages"], list[Entry])
    return []


def render(
    plan: Plan, listed: Sequence[Entry], own: Sequence[Own], files: Mapping[str, bytes]
) -> bytes | None:
    """Return None unless `listed` has the files of every pin. `files` are those of `own`."""
    pins = pip_pins(plan)
    if pins is None:
        return None
    known = {entry.get("name"): entry for entry in listed if _files(entry)}
    entries = [_own(one, files) for one in own]
    for line in pins.pip:
        name, version = name_of(line), spec_of(line).lstrip("=")
        if name in pins.unfit:
            continue
        if line.partition(" @ ")[2].startswith("file:") and name not in known:
            return None
        if name not in known or version not in ("", known[name].get("version")):
            return None
        entries.append(known[name])
    system = "win32" if plan.platform == "win-64" else "linux"
    machine = MACHINES.get(plan.platform, "AMD64")
    document = {
        "lock-version": "1.0",
        "environments": [f"sys_platform == '{system}' and platform_machine == '{machine}'"],
        "requires-python": f"=={plan.python}.*",
        "created-by": "envsolve",
        "packages": sorted(entries, key=lambda entry: entry["name"]),
    }
    return private.redacted(msgspec.toml.encode(document).decode()).encode()


def _own(one: Own, files: Mapping[str, bytes]) -> Entry:
    path = f"{FOLDER}/{one.file}"
    if path not in files:
        return {"name": one.name, "directory": {"path": path}}
    file = {"path": path, "hashes": {"sha256": hashlib.sha256(files[path]).hexdigest()}}
    kind = {"wheels": [file]} if path.endswith(".whl") else {"sdist": file}
    return {"name": one.name, "version": one.version, **kind}
