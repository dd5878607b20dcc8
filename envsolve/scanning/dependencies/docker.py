"""Dockerfiles: the versions in the base image's tag, and the commands that it runs."""

import re

from envsolve.scanning.dependencies import specs
from envsolve.scanning.dependencies.findings import MAX_LINE_CHARS, Findings, Form, Place
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.pip import logical_lines
from envsolve.scanning.dependencies.shell.interpreter import Shell

_VERSION = r"(\d{1,2}\.\d{1,2}(?:\.\d{1,2})?)\b"


def read_file(found: Findings, place: Place) -> None:
    shell = Shell(found, ".", folder_of(place.file))
    folders = shell.state.folders
    for number, line in logical_lines(found.tree.text(place.file)):
        instruction, rest = [*line[:MAX_LINE_CHARS].split(None, 1), "", ""][:2]
        here = place.at(number)
        match instruction.upper():
            case "FROM":
                _read_image(found, shell.state.text(rest[:300]).lower(), here)
            case "ARG" | "ENV" as keyword:
                assignment = rest if "=" in rest else rest.replace(" ", "=", 1)
                shell.run([(f"{'export' if keyword == 'ENV' else 'local'} {assignment}", here)])
            case "WORKDIR":
                folders.change(shell.state.text(rest))
            case "RUN":
                shell.run([("( " + re.sub(r"^(--\S+\s+)+", "", rest) + " )", here)])


def _read_image(found: Findings, image: str, place: Place) -> None:
    # NVIDIA's PyTorch images are tagged by month, as in 23.03, which says no version.
    if (torch := re.search(rf"torch[:-]?{_VERSION}", image)) and torch[1][1] == ".":
        found.state("torch", specs.series(torch[1]), place)
    if cuda := re.search(rf"cuda(?:gl)?[:-]?{_VERSION}", image):
        found.state("cuda", specs.series(cuda[1]), place)
    if python := re.search(r"\bpy(?:thon)?:?(3\.\d{1,2})\b", image):
        found.state("python", specs.series(python[1]), place, Form.IMPLIED)
