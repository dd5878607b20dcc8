"""Which branches of `#if` a CUDA build compiles, as far as that can be told without a compiler."""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from envsolve.model import lazy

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
_COMPARISONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


@dataclass
class _Block:
    """For the host and the device pass: is this branch compiled, and can a later one be."""

    live: list[bool]
    open: list[bool]


def hide_unused(code: str, blank: Callable[[str], str]) -> str:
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
        test = {"ifdef": f"defined {test}", "ifndef": f"!defined {test}", "else": "1"}.get(
            word, test
        )
        block = stack[-1]
        if _VERSION_TEST.search(test):
            block.open = [False, False]
        values = [_value(test, arch) for arch in (0, _DEVICE_ARCH)]
        block.live = [can and value != 0 for can, value in zip(block.open, values, strict=True)]
        block.open = [can and not value for can, value in zip(block.open, values, strict=True)]
    return "".join([*pieces, code[done:]])


def _value(test: str, arch: int) -> int | None:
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
        case ast.Compare(ops=[op], comparators=[other]) if type(op) in _COMPARISONS:
            left, right = _evaluate(node.left, arch), _evaluate(other, arch)
            return None if left is None or right is None else _COMPARISONS[type(op)](left, right)
    return None
