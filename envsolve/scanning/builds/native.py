"""C++ and CUDA text reduced to the code that the compiler sees, at unchanged offsets."""

import ast
import re
from collections.abc import Callable, Iterator
from functools import cached_property

from msgspec import Struct

from envsolve.model import lazy
from envsolve.scanning.builds.python.model import truth
from envsolve.scanning.builds.python.operations import operate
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
_DIRECTIVE = lazy.compile(
    r"^[ \t]*#[ \t]*(ifdef|ifndef|if|elif|else|endif)\b((?:\\\r?\n|[^\n])*)", re.MULTILINE
)
# Authors who test a version have written each branch for the versions that reach it.
_VERSION_TEST = lazy.compile(
    r"TORCH_\w*(VERSION|MAJOR|MINOR)|(CUDA|CUDART|CUB|THRUST|CCCL|CUDNN)_\w*VERSION"
    r"|(TORCH|AT)_CHECK|__CUDACC_VER|VERSION_[GL][ET]|__has_include|(OLD|NEW)_GENERATOR|PYTORCH_\d|TORCH_?\d"
)
_NEVER_DEFINED = lazy.compile(
    r"\w*(HIP|ROCM|MUSA)(CC)?(?![A-Z])\w*|__APPLE__|\w+_(MLU|NPU|DIOPI)|\w*PARROTS"
)
_DEVICE_ARCH = 750


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text) if "\n" in text else " " * len(text)


class Unit(Struct, eq=False, dict=True):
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
        return _hide_unused(self.uncommented)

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
        match node:
            case ast.Constant(value=str()) | ast.JoinedStr():
                start, end = source.span(node)
                if not _LOOKS_NATIVE.search(source.raw, start, end):
                    continue
                pieces = [m for m in _LITERAL.finditer(source.raw, start, end) if m["quote"]]
                if pieces and not isinstance(source.parents.get(node), ast.Expr | ast.JoinedStr):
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


class _Block(Struct):
    """For the host and the device pass: is this branch compiled, and can a later one be."""

    live: list[bool]
    open: list[bool]


def _hide_unused(code: str) -> str:
    """Blank the branches that neither of nvcc's passes compiles, and those chosen by version."""
    stack = [_Block([True, True], [False, False])]
    pieces, done = [], 0
    for match in _DIRECTIVE.finditer(code):
        stretch = code[done : match.start()]
        pieces += [stretch if any(stack[-1].live) else blank(stretch), blank(match[0])]
        done = match.end()
        word, test = match[1], match[2].replace("\\", " ").strip()
        if word.startswith("if"):
            stack.append(_Block([], list(stack[-1].live)))
        if len(stack) == 1:
            continue
        if word == "endif":
            stack.pop()
            continue
        implied = {"ifdef": f"defined {test}", "ifndef": f"!defined {test}", "else": "1"}
        test = implied.get(word, test)
        block = stack[-1]
        if _VERSION_TEST.search(test):
            block.open = [False, False]
        values = [_value(test, arch) for arch in (0, _DEVICE_ARCH)]
        block.live = [can and value != 0 for can, value in zip(block.open, values, strict=True)]
        block.open = [can and not value for can, value in zip(block.open, values, strict=True)]
    return "".join([*pieces, code[done:]])


def _value(test: str, arch: int) -> int | None:
    """Return the value of an `#if` test, as far as that can be told without a compiler."""
    if len(test) > 300:
        return None
    test = re.sub(r"defined\s*(?:\(\s*(\w+)\s*\)|(\w+))", r"\1\2", test)
    test = re.sub(r"!(?!=)", " not ", test).replace("&&", " and ").replace("||", " or ")
    try:
        return _evaluate(ast.parse(" ".join(test.split()), mode="eval").body, arch)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _evaluate(node: ast.expr, arch: int) -> int | None:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.Name(id="__CUDA_ARCH__"):
            return arch
        case ast.Name(id=name) if name == "false" or _NEVER_DEFINED.fullmatch(name):
            return 0
        case ast.UnaryOp(op=ast.Not()):
            value = _evaluate(node.operand, arch)
            return None if value is None else not value
        case ast.BoolOp():
            decisive = isinstance(node.op, ast.Or)
            values = [_evaluate(operand, arch) for operand in node.values]
            if any(value is not None and bool(value) == decisive for value in values):
                return decisive
            return None if None in values else not decisive
        case ast.Compare(ops=[op], comparators=[other]):
            left, right = _evaluate(node.left, arch), _evaluate(other, arch)
            return None if left is None or right is None else truth(operate(op, left, right))
    return None
