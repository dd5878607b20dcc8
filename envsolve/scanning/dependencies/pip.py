"""Requirements files, `pip freeze`, `pip list` and `conda list` dumps, and pip's arguments."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project.needs import IndexOption
from envsolve.scanning.dependencies import conda, requirement
from envsolve.scanning.dependencies.findings import MAX_LINE_CHARS, Findings, Kind, Place
from envsolve.scanning.dependencies.layout import folder_of

MAX_INCLUDE_DEPTH = 16

INDEX_OPTIONS: dict[str, IndexOption] = {
    "-i": "--index-url",
    "--index-url": "--index-url",
    "--extra-index-url": "--extra-index-url",
    "-f": "--find-links",
    "--find-links": "--find-links",
    # pip takes any start of an option's name. These are the ones that people write, and uv's.
    "--index": "--index-url",
    "--default-index": "--index-url",
    "--extra-index": "--extra-index-url",
    "--find-link": "--find-links",
}
_OPTION = lazy.compile(r"(--[\w-]+|-\w)[=\s]*(.*)")
_END = lazy.compile(
    r"(?:^| )#|(?<=[\w*])#(?!egg=|subdirectory=|sha256|md5)"
    r"| -C| --(?:hash|global-option|install-option|config-s)"
)
_CONDA_LINE = lazy.compile(r"[\w.-]+=[\w.*+!]+=[\w.*]+|https?://\S+\.(conda|tar\.bz2)(#[\w:]+)?")
_TABLE_ROW = lazy.compile(r"(\w[\w.-]*)\s+(\d[\w.+!]*)(?:\s+([\w.]+)(?:\s+\S+)?|\s+\S*[/\\]\S*)?")
_NOT_FOR_USERS = lazy.compile(r"(?<![a-z])(dev|tests?|docs?|lint|optional)(?![a-z])")
_HEADER = lazy.compile(r"@EXPLICIT|package\s+version.*|[-\s]+", re.I)


def logical_lines(text: str, joiners: str = "\\") -> Iterator[tuple[int, str]]:
    """Each line with its number, joined to the next where it ends with one of `joiners`."""
    pending: list[str] = []
    start = 1
    for number, line in enumerate([*text.split("\n"), ""], 1):
        # Docs put a comment after the backslash, though a shell would end the command there.
        line = re.sub(r"(?<=\s\\)\s+#.*", "", line).strip()
        if pending and line.startswith(("```", "~~~")):  # a block may end in a backslash
            yield start, " ".join(pending).strip()
            pending = []
        if not pending:
            start = number
        if line.startswith("#") and pending:
            continue
        if line and line[-1] in joiners and not line.startswith("#"):
            pending.append(line[:-1])
        else:
            yield start, " ".join([*pending, line])
            pending = []


def _continued(text: str) -> Iterator[tuple[int, str]]:
    """Like `logical_lines`, by pip's rules: a comment ends a line, and joining adds no space."""
    pending: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        comment = line.lstrip().startswith("#")
        if line.rstrip().endswith("\\") and not comment:
            pending.append(line.rstrip()[:-1])
        else:
            yield number - len(pending), "".join(pending) + ("" if comment else line)
            pending = []


def read_file(found: Findings, place: Place, kind: Kind = "install", depth: int = 0) -> None:
    if found.first_visit(place):
        read_lines(found, _continued(found.pasted(place.file)), place, kind, depth)


def read_constraints(found: Findings, place: Place) -> None:
    """Read a file that a command gives to -c. It may be read again as a list of requirements."""
    if not place.optional and found.first_visit(replace(place, file=f"-c {place.file}")):
        read_lines(found, _continued(found.pasted(place.file)), place, "constraint")


def read_lines(
    found: Findings,
    lines: Iterable[tuple[int, str]],
    place: Place,
    kind: Kind = "install",
    depth: int = 0,
) -> None:
    for number, written in lines:
        here = place.at(number)
        line = " ".join(written[:MAX_LINE_CHARS].split())
        line = _END.split(line)[0]
        # What is left of a list copied from a README, or from a setup.py.
        line = re.sub(r"^(?:[-*+•]|\d{1,3}[.)]) (?=\S)", "", line)
        line = re.sub(r"""^(["'`])(.*)\1,?$|,$""", lambda quoted: quoted[2] or "", line)
        line = re.sub(r"^pip3? install ", "", line)
        if not line or _HEADER.fullmatch(line):
            continue
        if _CONDA_LINE.fullmatch(line):
            conda.add(found, line, here, exported=True)
        elif row := _TABLE_ROW.fullmatch(line):
            if row[3]:
                conda.add(found, "=".join(row.groups()), here, exported=True)
            else:
                requirement.add(found, f"{row[1]}=={row[2]}", here, kind=kind)
        else:
            for part in re.split(r" (?=--?[a-z])", line):
                _read_part(found, part, here, kind, depth)


def _read_part(found: Findings, part: str, place: Place, kind: Kind, depth: int) -> None:
    base = folder_of(place.file)
    if not (option := _OPTION.fullmatch(part)):
        requirement.add(found, part, place, base, kind=kind)
        return
    flag, value = option[1], option[2].strip("\"'")
    if flag in INDEX_OPTIONS:
        requirement.add_index(found, INDEX_OPTIONS[flag], value, place)
    elif flag in ("-e", "--editable"):
        requirement.add(found, value, place, base, editable=True)
    elif flag in ("-r", "--requirement", "-c", "--constraint"):
        path = found.layout.find(base, value.removeprefix("file:"))
        if path and found.layout.is_absent(path) and not place.optional:
            found.awaited.append(path)
            found.skip(place, part, "`install` reads it once it has fetched that submodule")
        elif path is None or path not in found.tree:
            found.skip(place, part, "the repo has no such file")
        elif depth >= MAX_INCLUDE_DEPTH:
            found.skip(place, part, f"files include each other more than {MAX_INCLUDE_DEPTH} deep")
        else:
            if flag in ("-c", "--constraint"):
                kind = "constraint"
            elif kind == "constraint":
                kind = "install"  # pip installs what a constraints file includes with -r
            optional = place.optional or bool(_NOT_FOR_USERS.search(path.rpartition("/")[2]))
            read_file(found, replace(place, file=path, optional=optional), kind, depth + 1)
    elif flag in ("--no-binary", "--only-binary", "--pre", "--no-deps") and not place.optional:
        found.skip(place, part, "setup does not pass that option on")
