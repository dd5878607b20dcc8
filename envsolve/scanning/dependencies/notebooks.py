"""What a notebook installs, with `%pip install` and the like."""

import re

from envsolve.probe import notebook
from envsolve.scanning.dependencies.findings import Findings, Place, Trust
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.shell import Shell

_PREPARES = re.compile(r"\b(pip3?|conda|mamba|mim) .*install|git clone|setup\.py|^cd ")
_THIS_PYTHON = re.compile(r"""["']?\{sys\.executable\}["']?""")


def read(found: Findings, path: str) -> None:
    place = Place(path, Trust.DOCS, found="docs", installing=True)
    lines, begun = [], ""
    for number, text in notebook.commands(found.tree.text(path)):
        text, begun = begun + text, ""
        if text.endswith("\\"):
            begun = text[:-1] + " "
        elif _PREPARES.search(text):
            lines.append((_THIS_PYTHON.sub("python", text).strip(), place.at(number)))
    if lines:
        Shell(found, folder_of(path), folder_of(path)).run(lines)
