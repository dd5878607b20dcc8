"""Which package a log is about: the one that failed to build, and those in a traceback."""

import re
from typing import Literal

from packaging.utils import canonicalize_name

from envsolve.repair.diagnosis.stream import Hit, lines_with

NAME = r"[A-Za-z0-9][\w.-]{0,80}"
SPEC = r"(?:[<>=!~]=?[\w.*+]{1,40},?){0,8}"
_MOST_PACKAGES = 2000
_WORDS = (
    *("Collecting ", "Processing ", "Obtaining ", ".tar.gz", "was included", "Failed "),
    *("Building wheel", "install for ", "setup command", "did not run"),
)
_COLLECTED = re.compile(
    rf"(?:Collecting |Failed to (?:download and )?build `)({NAME})"
    rf"(?:\[[\w,-]*\])?({SPEC})(?: ?@ ([a-z+]+):)?(?: \(from ({NAME})({SPEC}))?"
)
_ARCHIVE = re.compile(rf"({NAME})-(\d[\w.]{{0,30}})\.(?:tar\.gz|zip)\b")
_INCLUDED = re.compile(rf"`({NAME})` \(v\S+\) was included because `({NAME})` \(v([\w.]+)\)")
_FAILED = re.compile(
    rf"(?:Failed building (?:wheel|editable) for |Failed to (?:download and )?build `)({NAME})"
    rf"|(?:Building wheel|setup\.py install) for ({NAME}) .*(?:error|did not run)"
    rf"|error in ({NAME}) setup command|did not run successfully"
)
_SOURCE = re.compile(
    r"(Processing (?![^\n]*\.(?:whl|gz|zip))|Obtaining file:)|Collecting (?:git\+|https?:)"
)
_FRAME = re.compile(
    r'^[^\w\n]{0,40}?(?:File "?|(?=[/~]|[A-Z]:\\))([^"\n]*?\.py\b|<pip-setuptools-caller>)',
    re.MULTILINE,
)
_IN_SITE = re.compile(r"(?:site|dist)-packages[/\\]+(?:[^/\\]+\.egg[/\\]+)?(\w+)")

Origin = Literal["index", "git", "folder"]


class Installs:
    """What pip or uv says of its packages, gathered block by block."""

    def __init__(self) -> None:
        self.failed = ""  # the first that did not build
        self.origin: Origin | None = None  # of that one, where the log tells
        self.specs: dict[str, str] = {}
        self.parents: dict[str, tuple[str, str]] = {}  # the name and spec of what requires each
        self._latest = ""
        self._origins: dict[str, Origin] = {}
        self._unnamed: Origin | None = None

    def feed(self, text: str) -> None:
        for _, line in lines_with(_WORDS, text):
            if len(self.specs) < _MOST_PACKAGES:
                self._read(line)

    def _read(self, line: str) -> None:
        if found := _SOURCE.search(line):
            self._latest, self._unnamed = "", "folder" if found[1] else "git"
        elif found := _COLLECTED.search(line):
            self._latest = name = canonicalize_name(found[1])
            self.specs.setdefault(name, found[2])
            self._origins[name] = "folder" if found[3] == "file" else "git" if found[3] else "index"
            if found[4]:
                self.parents[name] = canonicalize_name(found[4]), found[5]
        elif ".tar.gz" in line and (found := _ARCHIVE.search(line)):
            self.specs[canonicalize_name(found[1])] = f"=={found[2]}"
        if "included" in line and (found := _INCLUDED.search(line)):
            self.parents[canonicalize_name(found[1])] = canonicalize_name(found[2]), f"=={found[3]}"
        if not (self.failed or self.origin) and (found := _FAILED.search(line)):
            self.failed = canonicalize_name(found[1] or found[2] or found[3] or self._latest)
            self.origin = self._origins.get(self.failed, self._unnamed)

    @property
    def requirement(self) -> str:
        """The package that failed, as it was required of an index."""
        is_named = self.failed and self.origin not in ("git", "folder")
        return self.failed + self.specs.get(self.failed, "").rstrip(",") if is_named else ""


def frames(hit: Hit) -> list[str]:
    """Return the files of the traceback that ends at the hit, the innermost first."""
    return _FRAME.findall(hit.before.rpartition("Traceback")[2])[::-1]


def module_at(path: str) -> str:
    """Return the installed top-level module that a path, or a line with one, lies in."""
    found = _IN_SITE.search(path)
    return found[1] if found else ""
