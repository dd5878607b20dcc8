"""Whether the installed packages suit each other and the plan. Written by envsolve."""

import csv
import json
import re
from email.parser import HeaderParser
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Tuple

from .faults import problem
from .pins import FAMILY, name_of
from .tools import write_atomic


class Distribution(NamedTuple):
    version: str
    requires: List[str]
    info: Path


class Installed:
    """The distributions in `sites`. `state` is envsolve's folder in the environment."""

    def __init__(self, plan: Dict[str, Any], sites: Iterable[Path], state: Path) -> None:
        self._plan, self._settled = plan, state / "settled.json"
        self._owners: Dict[Path, str] = {}
        self.distributions: Dict[str, Distribution] = {}
        for file in (file for site in sites for file in site.glob("*-*.*-info")):
            texts = (f for f in (file / "METADATA", file / "PKG-INFO") if f.is_file())
            head = b"".join(f.read_bytes() for f in texts).decode(errors="replace")
            fields = HeaderParser().parsestr(head.partition("\n\n")[0])
            name, version = file.stem.split("-")[:2]
            found = Distribution(
                fields["Version"] or version, fields.get_all("Requires-Dist", []), file
            )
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

    def _files(self) -> Dict[Path, str]:
        for name, found in () if self._owners else self.distributions.items():
            record = found.info / "RECORD"
            lines = record.read_text("utf-8", "replace").splitlines() if record.is_file() else []
            for file in (row[0] for row in csv.reader(lines) if row):
                if file.endswith((".py", ".so", ".pyd")):
                    file = file if file.endswith(".py") else re.sub(r"\.[^/]*$", "", file)
                    self._owners[found.info.parent / file] = name
        return self._owners

    def needed_by(self, names: Iterable[str]) -> List[str]:
        """These packages, and all that they require in turn."""
        queue = list(names)
        for found in filter(None, map(self.distributions.get, queue)):
            queue += sorted({name for name, _ in self._applying(found.requires)} - set(queue))
        return queue

    def problems(self) -> List[Dict[str, Any]]:
        """Each limit that is broken. One that setup itself had to relax does not count."""
        try:
            settled = list(json.loads(self._settled.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, TypeError):  # setup then resolves and settles them again
            settled = []
        return [found for found in self._broken() if found["detail"] not in settled]

    def settle(self) -> None:
        """Accept the packages as setup has just resolved them."""
        write_atomic(self._settled, json.dumps([p["detail"] for p in self._broken()]).encode())

    def _broken(self) -> Iterator[Dict[str, Any]]:
        recipe = self._plan["recipe"]
        packages = recipe["packages"]
        tied = {companion["name"] for companion in packages["companions"]}
        limits = (*recipe["torch"], *packages["requirements"], *packages["constraints"])
        for name, line, version in () if recipe["offline"] else self._unmet(limits):
            detail = f"{name} {version} is installed, but the plan has {line}"
            yield problem("drift", detail, owner=name, version=version, requirement=line)
        # A system's Python may hold packages that have nothing to do with this plan.
        for importer in self.needed_by(p["name"] for p in self._plan.get("packages", ())):
            found = self.distributions.get(importer)
            requires = found.requires if found else []
            # Setup holds torch, and installs what it builds, without regard to their limits.
            built = importer in tied or (found and (found.info / "direct_url.json").exists())
            for name, line, version in () if built else self._unmet(requires):
                detail = f"{importer} requires {line}, but {name} {version} is installed"
                fatal = not (name in FAMILY or name in tied or recipe["offline"])
                known = {"importer": importer, "owner": name, "version": version, "fatal": fatal}
                yield problem("conflict", detail, requirement=line, **known)

    def _applying(self, lines: Iterable[str]) -> Iterator[Tuple[str, Any]]:
        try:  # setup installs it; without an index, it may be absent
            from packaging.requirements import Requirement
        except ImportError:
            return
        python = self._plan["python"]
        here = {"extra": "", "python_version": python, "python_full_version": python + ".99"}
        for line in lines:
            try:
                parsed = Requirement(line)
                if not parsed.marker or parsed.marker.evaluate(here):
                    yield name_of(parsed.name), parsed.specifier
            except ValueError:  # old releases hold lines that today's rules refuse
                continue

    def _unmet(self, lines: Iterable[str]) -> Iterator[Tuple[str, str, str]]:
        for name, specifier in self._applying(lines):
            found = self.distributions.get(name)
            try:
                if found and not specifier.contains(found.version, prereleases=True):
                    yield name, f"{name}{specifier}", found.version
            except ValueError:
                continue
