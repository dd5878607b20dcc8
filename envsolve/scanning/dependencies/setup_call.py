"""The arguments of `setup()`, as the interpreter of build scripts finds them."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.scanning.builds.python.model import Assumptions, Text, Trace, leaves
from envsolve.scanning.builds.python.runs import follow, to_its_end
from envsolve.scanning.builds.sources import folder_of, repo_of
from envsolve.scanning.dependencies import declarations
from envsolve.scanning.dependencies.declarations import strings, table_at
from envsolve.scanning.dependencies.findings import ELSEWHERE, WINDOWS, Findings, Place

_LIST = lazy.compile(r"(?![\w./-]*(?i:version|readme|licen|cmake))[\w./-]{1,100}\.(?:txt|in)")


def names(found: Findings, path: str) -> list[str]:
    return strings(_arguments(_followed(found, path)).get("name"))


def read_file(found: Findings, place: Place) -> None:
    trace = _followed(found, place.file)
    if not (arguments := _arguments(trace)):
        if "setup(" in found.tree.text(place.file) and not place.optional:
            found.warn(place, "not read: it could not be followed as far as a call of setup()")
            if "install_requires" in found.tree.text(place.file):
                found.computed.append(folder_of(place.file))
        return

    def lines(key: str, value: object, where: Place) -> Iterator[tuple[str, Place]]:
        return _lines(found, trace, key, value, where.at(arguments["line"]))

    for text, here in _for_each_platform(found, trace, place):
        declarations.add(found, text, here)
    for text, here in lines("python_requires", arguments.get("python_requires"), place):
        declarations.requires_python(found, text, here)
    for text, here in lines("setup_requires", arguments.get("setup_requires"), place):
        declarations.add_for_build(found, text, here)
    for key, value in table_at(arguments, "extras_require").items():
        # setuptools' `name:marker`. With no name, it is a requirement wherever the marker holds.
        name, _, marker = str(key).partition(":")
        for text, here in lines(str(key), value, found.in_extra(place, name) if name else place):
            declarations.add(found, f"{text} ; {marker}" if marker else text, here)


def _followed(found: Findings, path: str) -> Trace:
    repo = repo_of(found.tree)
    return to_its_end(follow(repo, repo[path], Assumptions(cwd=folder_of(path))))


def _arguments(trace: Trace) -> dict[str, Any]:
    """Return the arguments of `setup()`, with the line of that call."""
    calls = trace.setups
    return calls[-1].arguments | {"line": calls[-1].place.node.lineno} if calls else {}


def _for_each_platform(found: Findings, trace: Trace, place: Place) -> Iterator[tuple[str, Place]]:
    """Yield `install_requires`, with a marker on what is listed for one platform alone."""
    traces = [trace]
    if "windows" in trace.asked:
        traces.append(trace.under(windows=True))
    key = "install_requires"
    lists = [
        dict(_lines(found, one, key, arguments.get(key), place.at(arguments["line"])))
        for one in traces
        if (arguments := _arguments(one))
    ]
    for text, here in (lists[0] | lists[-1]).items():
        if ";" in text or _LIST.fullmatch(text) or all(text in listed for listed in lists):
            yield text, here
        else:
            yield f"{text} ; {ELSEWHERE if text in lists[0] else WINDOWS}", here


def _lines(
    found: Findings, trace: Trace, key: str, value: object, place: Place
) -> Iterator[tuple[str, Place]]:
    """The strings in one argument of `setup()`, each at the place where it was written."""
    source = trace.repo[place.file]
    listed = {
        line.strip(): replace(place, file=file, line=number)
        for file in sorted(filter(_LIST.fullmatch, trace.read))
        for number, line in enumerate(found.tree.text(file).split("\n"), 1)
    }
    for item in leaves(value):
        if isinstance(item, str):
            node = item.place.node if isinstance(item, Text) else None
            text, here = str(item), place.at(node.lineno) if node else place
            if not isinstance(node, ast.Constant):
                here = listed.get(text.strip(), here)
                if "torch" in trace.asked and here.file == place.file:  # the model's own version
                    text = re.sub(rf"[<>=~]=? ?{trace.assumed.torch}\b.*", "", text)
            yield text, here.as_optional() if getattr(item, "doubts", ()) else here
        elif item is not None:
            # The script parses a list in a way of its own: take the list that it names.
            named = re.findall(rf"\b{re.escape(key)}\W.*?['\"]({_LIST.pattern})['\"]", source.text)
            if key == "install_requires":
                named = named or re.findall(rf"['\"]({_LIST.pattern})['\"]", source.text)
            if named:
                yield named[0], place
            elif not place.optional:
                asked = key == "install_requires"
                later = ": `install` asks its build backend" if asked else ""
                found.warn(place, f"part of {key} is computed, and could not be read{later}")
                if asked:
                    found.computed.append(folder_of(place.file))
