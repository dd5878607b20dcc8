"""A Jupyter notebook as a Python script."""

import json
import re
from typing import Iterator, List, Tuple

SUFFIX = ".ipynb"
_MARK = "  # shell$ "  # before a command that the notebook gives to a shell
_SHELL = "pass" + _MARK
_MAGIC = re.compile(r"(\s*)(?:([\w, ]+?) *= *)?(?:!(?!=)|%(?=[a-z]))(.*)")
_HELP = re.compile(r"(\s*)(?:\?+[\w.]+|[\w.]+\?+)\s*$")
_BARE = re.compile(r"(\s*)()((?:pip3?|conda) install .*|(?:cd|ls|mkdir) +[\w/.~-]+ *)$")
_RUN_AS_PYTHON = ("time", "timeit", "capture", "prun")
_RUN_AS_SHELL = ("bash", "sh", "shell", "script")
_TOKEN = re.compile(r"""\\.|#.*|\"\"\"|'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][(){}]""")


def as_script(text: str) -> str:
    """Return the code, each cell at its line in the file. Raises ValueError for no notebook."""
    lines: List[str] = []
    position = 0
    for cell in _cells(text):
        found = text.find(json.dumps(cell[0], ensure_ascii=False)[:-1], position)
        position = max(found, position)
        lines += ("" for _ in range(len(lines), text.count("\n", 0, position)))
        lines += _as_python(cell)
    return "\n".join(lines) + "\n"


def commands(script: str) -> Iterator[Tuple[int, str]]:
    """The line and the text of each shell command in what `as_script` gave."""
    for number, line in enumerate(script.split("\n"), 1):
        if _MARK in line:
            yield number, line.partition(_MARK)[2]


def _cells(text: str) -> List[List[str]]:
    try:
        book = json.loads(text)
        language = book.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = book["cells"] if "cells" in book else book["worksheets"][0]["cells"]
        code = [c.get("source", c.get("input", "")) for c in cells if c["cell_type"] == "code"]
        sources = ["".join(source).strip("\r\n") for source in code]
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise ValueError("it is not a Jupyter notebook") from None
    if not str(language).lower().startswith("python"):
        raise ValueError(f"it is a notebook in {language}")
    return [re.split(r"\r?\n", source) for source in sources if source.strip()]


def _as_python(cell: List[str]) -> List[str]:
    if cell[0].startswith("%%"):
        name = "".join(cell[0][2:].split()[:1])
        if name in _RUN_AS_PYTHON:
            return ["", *_as_python(cell[1:] or [""])]
        return ["", *(_SHELL + line if name in _RUN_AS_SHELL else "" for line in cell[1:])]
    indent = cell[0][: len(cell[0]) - len(cell[0].lstrip())]  # IPython drops it from every line
    lines: List[str] = []
    depth, quote, shell = 0, "", False
    for line in cell:
        line = line[len(indent) :] if line.startswith(indent) else line
        starts = not (depth or quote or (lines and lines[-1].endswith("\\")))
        magic = starts and (_MAGIC.match(line) or _BARE.match(line))
        if shell:
            lines.append(_MARK + line)
        elif magic:
            lines.append(magic[1] + _of_magic(magic[2], magic[3]))
        elif starts and (_HELP.match(line) or line.startswith("from __future__ ")):
            lines.append(line[: len(line) - len(line.lstrip())] + "pass")
        else:
            lines.append(line)
            depth, quote = _still_open(line, depth, quote)
        shell = bool(shell or magic) and line.endswith("\\")
    return lines


def _of_magic(target: str, text: str) -> str:
    name, _, rest = text.strip().partition(" ")
    rest = rest.strip()
    if name == "time":
        return f"{target} = {rest}" if target else rest or "pass"
    if target:
        return f"{target} = []"
    if name == "cd":
        change = f"__import__('os').path.isdir({rest!r}) and __import__('os').chdir({rest!r})"
        return change + _MARK + text
    if name in ("env", "set_env") and re.match(r"\w+[= ]", rest):
        variable, value = re.split("[= ]", rest, maxsplit=1)
        return f"__import__('os').environ[{variable!r}] = {value.strip()!r}"
    if name == "run" and rest.endswith(".py"):
        return f"globals().update(__import__('runpy').run_path({rest.split()[-1]!r}))"
    return _SHELL + text


def _still_open(line: str, depth: int, quote: str) -> Tuple[int, str]:
    """How many brackets, and which long string, go on after this line."""
    position = 0
    while True:
        if quote:
            end = line.find(quote, position)
            if end < 0:
                return depth, quote
            position, quote = end + 3, ""
        token = _TOKEN.search(line, position)
        if not token:
            return max(depth, 0), ""
        position = token.end()
        quote = token[0] if token[0] in ('"""', "'''") else ""
        depth += (token[0] in "([{") - (token[0] in ")]}")
