"""setup.ps1, env.ps1, their .bat entries and the Dockerfile."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from envsolve.kb import Knowledge
from envsolve.model.plan import Plan
from envsolve.output import ignores
from envsolve.output.render import MARK, ToolPath, environment, render


def quote(text: str) -> str:
    """A PowerShell string that expands nothing. PowerShell takes curly quotes for quotes too."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def _word(text: str) -> str:
    """As `quote`, but the path of a tool starts at a folder that the script knows."""
    if isinstance(text, ToolPath):
        start = "$HOME" if text.at_home else "$PSScriptRoot"
        return f"({start} + {quote(text.rest)})"
    return quote(text)


def files(
    plan: Plan, repo: Path, inside: PurePosixPath | None, shared: Mapping[str, object]
) -> dict[str, bytes]:
    """`inside` is where the files lie within the repo, if they do."""
    environment().filters["ps"] = _word
    msvc = plan.toolchain.msvc or "0"
    release = Knowledge().compiler("msvc", msvc)
    values = {
        **shared,
        "release": release,
        "spans": [{"first": first, "stop": stop} for first, stop in plan.recipe.msvc_spans],
        "python": "python.exe" if plan.recipe.manager == "conda" else "Scripts/python.exe",
        "mark": MARK,
    }
    found = {}
    # Without the byte order mark, Windows PowerShell reads a script in the system's code page.
    for name in ("setup.ps1", "env.ps1"):
        found[name] = codecs.BOM_UTF8 + render(name, plan, **values)
    for name in ("setup.bat", "env.bat"):
        found[name] = render(name, plan, **values).replace(b"\n", b"\r\n")
    folder = inside or PurePosixPath(".envsolve")
    found["Dockerfile"] = render(
        "windows/Dockerfile", plan, release=release, outside=inside is None, inside=str(folder)
    )
    return found | ignores.dockerignore(repo, inside)
