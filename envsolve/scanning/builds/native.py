"""C++ and CUDA text reduced to the code that the compiler sees, at unchanged offsets."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from envsolve.model import lazy
from envsolve.scanning.builds.conditionals import hide_unused
from envsolve.scanning.builds.sources import SourceFile

INCLUDE = lazy.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"] ?([^>"\n]+?) ?[>"])', re.MULTILINE)
_NOT_CODE = lazy.compile(
    r"""(?P<kept>\#[ \t]*include[ \t]*[<"][^>"\n]{1,300}[>"])
      | //(?:\\\r?\n|[^\n])* | /\*.*?(?:\*/|\Z) | \bR"(\w{0,16})\(.*?(?:\)\2"|\Z)
      | "(?:\\\r\n|\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])'""",
    re.DOTALL | re.VERBOSE,
)
_LITERAL = lazy.compile(
    r"""\#[^\n]* | (?P<prefix>[A-Za-z]{0,2})(?P<quote>\"\"\"|'''|"|')
        (?P<body>(?:\\.|[^\\])*?)(?P=quote)""",
    re.DOTALL | re.VERBOSE,
)
_LOOKS_NATIVE = lazy.compile(
    r"# *include *[<\\\"]|__global__|__device__|(torch|at)::Tensor|AT_DISP"
)
_MACRO = lazy.compile(r"#[ \t]*define[ \t]+(\w+)((?:\\\r?\n|[^\n])*)")
_STAND_IN = lazy.compile(
    r" (TH\w+|ScalarConvert)(?:(?: *<[^<>;]{0,60}>)?\s*\{|\([^(){};]{0,200}\)\s*\{)"
)
_ESCAPED_INCLUDE = lazy.compile(r'(include *)\\"([\w./-]+)\\"')
_ESCAPES = {"n": " \n", "t": "  ", "\n": "  ", "\r\n": "   ", '"': ' "', "'": " '", "\\": " \\"}


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text) if "\n" in text else " " * len(text)


@dataclass(eq=False)
class Unit:
    """A stretch of C++: a file, or a string in a Python file."""

    source: SourceFile
    offset: int
    text: str
    spell: Callable[[str], str]  # how new code is written at this place

    @cached_property
    def uncommented(self) -> str:
        return _NOT_CODE.sub(lambda match: match["kept"] or blank(match[0]), self.text)

    @cached_property
    def code(self) -> str:
        return hide_unused(self.uncommented, blank)

    @cached_property
    def includes(self) -> list[re.Match[str]]:
        return list(INCLUDE.finditer(self.code))

    @cached_property
    def defined(self) -> dict[str, str]:
        """The macros with their bodies, and the repo's own stand-ins for what TH had."""
        macros = {name: " ".join(body.split()) for name, body in _MACRO.findall(self.uncommented)}
        return dict.fromkeys(_STAND_IN.findall(self.uncommented), "") | macros

    def defines(self, function: str) -> bool:
        head = rf"\b{re.escape(function)}\s*\([^(){{}};]{{0,200}}\)\s*(?:const\s*)?\{{"
        return bool(re.search(head, self.code))


def units(source: SourceFile) -> list[Unit]:
    if source.path.endswith(".py"):
        return list(_strings(source))
    text = source.raw[source.start :]
    return [Unit(source, source.start, text, lambda code: code.replace("\n", source.newline))]


def _strings(source: SourceFile) -> Iterator[Unit]:
    for node in source.nodes:
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if not isinstance(node, ast.Constant | ast.JoinedStr) or not (
            is_text or hasattr(node, "values")
        ):
            continue
        start, end = source.span(node)
        if not _LOOKS_NATIVE.search(source.raw, start, end):
            continue
        if not isinstance(source.parents.get(node), ast.Expr | ast.JoinedStr):
            pieces = [m for m in _LITERAL.finditer(source.raw, start, end) if m["quote"]]
            if pieces:
                yield _string(source, pieces)


def _string(source: SourceFile, pieces: list[re.Match[str]]) -> Unit:
    start = pieces[0].start("body")
    text = ""
    for piece in pieces:
        body = piece["body"]
        if "r" not in piece["prefix"].lower():
            body = _ESCAPED_INCLUDE.sub(r'\1" \2 "', body)
            body = re.sub(r"\\(\r\n|.)", lambda m: _ESCAPES.get(m[1], m[0]), body, flags=re.DOTALL)
        text += " " * (piece.start("body") - start - len(text)) + body
    formatted = "f" in pieces[0]["prefix"].lower() or (
        ".format(" in source.raw and re.search(r"\) *\{\{", text)
    )
    quote = pieces[0]["quote"]

    def spell(code: str) -> str:
        code = code.replace("{", "{{").replace("}", "}}") if formatted else code
        if len(quote) == 1:
            code = code.replace(quote, f"\\{quote}")
        return code.replace("\n", source.newline if len(quote) == 3 else "\\n")

    return Unit(source, start, text, spell)
