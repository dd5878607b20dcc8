"""From what `pip install` takes to named requirements, and whether a plan meets them."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import parse_qs, unquote, urldefrag

from envsolve.index import git
from envsolve.index.downloads import download, local_path
from envsolve.index.pip_config import pip_settings
from envsolve.model import events, git_urls, specs
from envsolve.model.errors import InputError, NoSolution
from envsolve.model.files import text_of
from envsolve.model.plan import Plan
from envsolve.model.private import redacted
from envsolve.model.requirements import name_of, spec_for, spec_of
from envsolve.model.versions import overlap
from envsolve.output.added import EDITABLE
from envsolve.scanning.dependencies import read_package
from envsolve.scanning.source import locate
from envsolve.scanning.tree import Tree
from envsolve.solver.packages.requirements import applies, is_wheel

_EXTRAS = re.compile(r"(?s)(.*?)(\[[\w.,\s-]*\])?")
_DEEPEST = 8  # requirements files that name one another


def lines_for(typed: Sequence[str], editable: Sequence[str], files: Sequence[Path]) -> list[str]:
    """Return a line of added.txt for each. A source is read for its name, and not run."""
    lines = [*typed, *(EDITABLE + spec for spec in editable)]
    lines += (line for file in files for line in _listed(file, 0))
    if not lines:
        raise InputError("no package is named", "Name one, as in `envsolve add einops`.")
    return list(map(_named, lines))


def _listed(file: Path, depth: int) -> Iterator[str]:
    if not file.is_file() or depth > _DEEPEST:
        why = "names itself" if file.is_file() else "is not a file"
        raise InputError(f"{file} {why}", "Name a requirements file.")
    for line in re.sub(r"\\\r?\n", " ", text_of(file)).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip()
        if inner := re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)", line):
            yield from _listed(file.parent / inner[1], depth + 1)
        elif line:
            yield line


def _named(typed: str) -> str:
    text = re.sub(r"^(-e|--editable)[ =]*", "", typed.strip())
    mark = "" if text == typed.strip() else EDITABLE
    place, extras = _EXTRAS.fullmatch(text).groups("")  # type: ignore[union-attr]
    if specs.is_place(place) or _is_package(Path(place)) or (mark and os.path.isdir(place)):
        url = _url_of(place)
        egg = parse_qs(urldefrag(url).fragment).get("egg", [""])[0]
        text = f"{egg or _name_at(url)}{extras} @ {url}"
    found = specs.requirement(specs.with_file_url(text, Path.cwd()))
    path = local_path(urldefrag(found.url).url) if found.url else None
    if path and found.url and found.url.startswith("file:") and not os.path.exists(path):
        raise InputError(f"{path} does not exist", "Name a folder, a wheel or an sdist.")
    if mark and not (found.url and (found.url.startswith("git+") or (path and path.is_dir()))):
        raise InputError(f"-e {redacted(text)} is no folder and no git URL", "Leave out -e.")
    return mark + str(found)


def _is_package(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in specs.BUILD_FILES)


def _url_of(place: str) -> str:
    if not specs.is_url(place):
        return Path(os.path.realpath(os.path.expanduser(place))).as_uri()
    if "://" not in place:  # git@host:path
        return "git+ssh://" + place.replace(":", "/", 1)
    is_file = re.search(r"(?i)^file:|\.(whl|zip|tgz|tar\.\w+)([?#]|$)", place)
    return place if is_file or place.startswith("git+") else f"git+{place}"


def _name_at(url: str) -> str:
    """Return the name that a package gives itself, or else that of its folder or file."""
    address, folder = urldefrag(url).url, git_urls.split(url).folder
    last = unquote(git_urls.split(url).remote if url.startswith("git+") else address)
    last = last.rstrip("/").rpartition("/")[2].removesuffix(".git")
    path = local_path(address) if address.startswith("file:") else None
    if path and not os.path.exists(path):
        raise InputError(f"{path} does not exist", "Name a folder, a wheel or an sdist.")
    if is_wheel(url):
        return last.partition("-")[0]
    events.quiet_step(f"Reading {redacted(url)}")
    if url.startswith("git+"):
        remote, ref, _ = git_urls.split(url)
        with git.Remote(remote) as clone:
            root = clone.checkout(clone.commit(ref))
    elif path and path.is_dir():
        root = path
    else:
        archive = download(address, "", pip_settings())
        root = locate(archive, archive.parent)[0]
    if not _is_package(root / folder):
        raise InputError(
            f"{redacted(url)} has no setup.py and no pyproject.toml, so pip cannot install it",
            f"For a paper's repo, run `envsolve install --with {shlex.quote(redacted(url))}`.",
        )
    stated = HeaderParser().parsestr(text_of(root / folder / "PKG-INFO"))["Name"]
    own = folder.rpartition("/")[2] if folder != "." else last
    return (
        stated or read_package(Tree(root), folder)[0] or re.sub(r"[^\w.-]+", "-", own).strip("-.")
    )


def check_met(plan: Plan, lines: Iterable[str]) -> None:
    """Raise NoSolution unless the plan has what the user has just asked for."""
    packages = plan.recipe.packages
    planned = [*plan.recipe.torch, *packages.requirements, *packages.constraints]
    planned = [line for line in planned if line not in packages.soft]
    planned += (companion.requirement for companion in packages.companions)
    for line in lines:
        name, spec = name_of(line), spec_of(line)
        if not applies(line.partition(";")[2], plan.platform, plan.python):
            continue
        whys = [i.why for i in plan.left_out if i.name == name and i.cause != "optional"]
        held = spec_for(name, planned)
        if not overlap(spec, re.sub(r"\+[\w.]+", "", held)):
            moved = [d.why for d in plan.deviations if d.name == name and d.chosen != spec]
            whys += moved or [f"the plan holds {name} to {held}"]
        if whys:
            raise NoSolution(
                (f"you ask for {redacted(line)}", *whys),
                (f"ask for {name} with no version" if spec else f"do without {name}",),
            )
