"""Whether the installed packages suit each other and the plan."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from email.parser import HeaderParser
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from packaging.requirements import Requirement

from envsolve.model.failures import Failure
from envsolve.model.plan import Plan
from envsolve.model.requirements import FAMILY, name_of, spec_of
from envsolve.model.versions import rules_out
from envsolve.probe.files import write_atomic


class Distribution(NamedTuple):
    version: str
    requires: list[str]
    info: Path


_requirement = cache(Requirement)  # setup asks of the same lines at several steps


class Installed:
    """The distributions in `sites`. `state` is envsolve's folder in the environment."""

    def __init__(self, plan: Plan, sites: Iterable[Path], state: Path) -> None:
        self._plan, self._settled = plan, state / "settled.json"
        self._owners: dict[Path, str] = {}
        self.distributions: dict[str, Distribution] = {}
        for file in (file for site in sites for file in site.glob("*-*.*-info")):
            texts = (f for f in (file / "METADATA", file / "PKG-INFO") if f.is_file())
            head = b"".join(f.read_bytes() for f in texts).decode(errors="replace")
            fields = HeaderParser().parsestr(head.partition("\n\n")[0])
            name, version = file.stem.split("-")[:2]
            requires = fields.get_all("Requires-Dist", [])
            found = Distribution(fields["Version"] or version, requires, file)
            self.distributions.setdefault(name_of(name), found)

    def owner(self, file: str) -> str:
        """The distribution that installed a file."""
        return self._files().get(Path(file), "")

    def provider(self, module: str) -> str:
        """The distribution that holds a module, or the nearest package above it."""
        parts, files = module.split("."), self._files()
        sites = {found.info.parent for found in self.distributions.values()}
        for length in range(len(parts), 0, -1):
            for path in (site.joinpath(*parts[:length]) for site in sites):
                name = files.get(path / "__init__.py") or files.get(path.with_suffix(".py"))
                if name or path in files:
                    return name or files[path]
        return ""

    def _files(self) -> dict[Path, str]:
        for name, found in () if self._owners else self.distributions.items():
            record = found.info / "RECORD"
            lines = record.read_text("utf-8", "replace").splitlines() if record.is_file() else []
            for file in (row[0] for row in csv.reader(lines) if row):
                if file.endswith((".py", ".so", ".pyd")):
                    file = file if file.endswith(".py") else re.sub(r"\.[^/]*$", "", file)
                    self._owners[found.info.parent / file] = name
        return self._owners

    def needed_by(self, names: Iterable[str]) -> list[str]:
        """These packages, and all that they require in turn."""
        queue = list(names)
        for found in filter(None, map(self.distributions.get, queue)):
            queue += sorted(set(map(name_of, self.applying(found.requires))) - set(queue))
        return queue

    def failures(self) -> list[Failure]:
        """Each limit that is broken. One that setup itself had to relax does not count."""
        try:
            settled = list(json.loads(self._settled.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, TypeError):  # setup then resolves and settles them again
            settled = []
        return [found for found in self._broken() if found.detail not in settled]

    def settle(self) -> None:
        """Accept the packages as setup has just resolved them."""
        write_atomic(self._settled, json.dumps([p.detail for p in self._broken()]).encode())

    def _broken(self) -> Iterator[Failure]:
        recipe, packages = self._plan.recipe, self._plan.recipe.packages
        companions = {companion.name for companion in packages.companions}
        limits = (*recipe.torch, *packages.requirements, *packages.constraints)
        for unmet in self._unmet(() if recipe.offline else limits):
            detail = f"{unmet.owner} {unmet.version} is installed, but the plan has "
            yield replace(unmet, kind="drift", detail=detail + unmet.requirement)
        # A system's Python may hold packages that have nothing to do with this plan.
        for importer in self.needed_by(package.name for package in self._plan.packages):
            found = self.distributions.get(importer)
            # Setup holds torch, and installs what it builds, without regard to their limits.
            if not found or importer in companions or (found.info / "direct_url.json").exists():
                continue
            for unmet in self._unmet(found.requires):
                name, line = unmet.owner, unmet.requirement
                detail = f"{importer} requires {line}, but {name} {unmet.version} is installed"
                fatal = not (name in FAMILY or name in companions or recipe.offline)
                yield replace(unmet, detail=detail, importer=importer, fatal=fatal)

    def applying(self, lines: Iterable[str], extra: str = "") -> Iterator[str]:
        """Yield the name and spec of each line that holds on the plan's Python, with that extra."""
        python = self._plan.python
        here = {"extra": extra, "python_version": python, "python_full_version": f"{python}.99"}
        for line in lines:
            try:
                parsed = _requirement(line)
                if not parsed.marker or parsed.marker.evaluate(here):
                    yield f"{name_of(parsed.name)}{parsed.specifier}"
            except ValueError:  # old releases hold lines that today's rules refuse
                continue

    def _unmet(self, lines: Iterable[str]) -> Iterator[Failure]:
        for line in self.applying(lines):
            name = name_of(line)
            found = self.distributions.get(name)
            if found and rules_out(spec_of(line), found.version):
                yield Failure(
                    stage="packages",
                    kind="conflict",
                    detail="",
                    owner=name,
                    version=found.version,
                    requirement=line,
                )
