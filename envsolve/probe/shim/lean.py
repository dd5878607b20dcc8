"""Cutting what a source does not use out of torch's headers, once gcc has preprocessed them.

gcc runs its own programs through `main`, by its option -wrapper. The preprocessor reads the full
headers, so each macro has its true value, and the list of the files read is the usual one.
"""

import gc
import os
import re
import subprocess
import sys
from typing import Iterator, List, NamedTuple, Sequence, Set

from .declarations import Code
from .reach import Reach, Stretch
from .settings import HEADERS

_MARKER = re.compile(r'\n# \d+ "(.*)"')
_OF_TORCH = ("ATen/", "c10/", "caffe2/", "pybind11/", "torch/", "TH/", "THC/")
_OPERATOR = re.compile(r"ATen/ops/(\w+?)(?:_(ops|native|meta))?\.h")
_DECLARED = re.compile(r" (\w+)(?:\(| \{)")
_FOR_ITSELF = re.compile(r"(?m)^(?:[^#\n]|#pragma (?:omp|(?:GCC )?(?:unroll|ivdep))\b).*")
_TOO_LITTLE = 1_000_000  # characters of torch's, of which cutting would cost more than it saves

# Every source sees TorchScript, nn and autograd's graph, but few name them.
_APART = re.compile(
    r"torch/csrc/(jit/(?!runtime/jit_exception)|dynamo|profiler|autograd/(custom_)?function\.h)"
    r"|torch/csrc/api/include/torch/(nn|optim|data|serialize)|torch/(library|custom_class)\.h"
    r"|ATen/core/(dispatch|boxing|op_reg|function|builtin|class_type|enum_type|alias)"
)
# Nor do they run the interpreter's code. Its functions keep their declarations, and get a body
# that does not assemble: if one is needed after all, the compile fails.
_INTERPRETER = re.compile(
    r"ATen/core/(ivalue|\w*_type|type_|List|Dict|stack|blob|qualified)|ATen/record_function|"
    + _APART.pattern
)
_RUNS_INTERPRETER = re.compile(
    r"\b(?:Library|IValue|RegisterOperators|AutogradContext|Dispatcher|RecordFunction)\b"
    r"|\b(?:torch|c10|at)::(?:jit|nn|optim|List|Dict|save|load)\b"
)
_HOLLOW = '__asm__("envsolve_left_this_body_out"); __builtin_trap();'


class _Part(NamedTuple):
    file: str
    start: int
    end: int


def _groups(source: str, code: Code) -> Iterator[List[_Part]]:
    """Yield the parts of the files, in groups that hold whole declarations."""
    marks = [(found[1], found.start()) for found in _MARKER.finditer(source)]
    marks = [mark for before, mark in zip([("", 0), *marks], marks) if before[0] != mark[0]]
    depth, group = 0, []
    for (file, start), (_, end) in zip(marks, [*marks[1:], ("", len(source))]):
        text = code.text[start:end].rstrip()
        if text:
            group.append(_Part(file, start, end))
            depth += text.count("{") - text.count("}")
            if not depth and text.endswith((";", "}")):
                yield group
                group = []
    if group:
        yield group


def _declared(header: str, text: str, headers: Set[str]) -> Sequence[str]:
    """Return what leads into a generated operator's header. There are thousands of those."""
    found = _OPERATOR.fullmatch(header)
    if not found or f"ATen/ops/{found[1]}_ops.h" not in headers:
        return ()
    if found[2] in ("native", "meta"):
        return [found[2]]  # the namespace
    return [word for word in set(_DECLARED.findall(text)) if found[1] in word]


def _blank(text: str) -> str:
    """Return the line ends, and the directives that bear on what follows."""
    if "\n#" not in text:
        return "\n" * text.count("\n")
    return "\n" + _FOR_ITSELF.sub("", text.partition("\n")[2])


def lean(source: str, *, hollow: bool) -> str:
    """Return a preprocessed source without the declarations of torch's that it cannot reach."""
    root = re.search(r'\n# 1 "(.*/)c10/\w+/\w+\.h"', source)
    if not root:
        return source
    code, folders = Code(source), tuple(root[1] + folder for folder in _OF_TORCH)
    ours: List[_Part] = []
    own: List[str] = []
    library: List[str] = []
    for group in _groups(source, code):
        if all(part.file.startswith(folders) for part in group):
            ours.append(_Part(group[0].file[len(root[1]) :], group[0].start, group[-1].end))
        else:
            for file, start, end in group:
                (library if "/include/c++/" in file else own).append(code.text[start:end])
    headers = {part.file for part in ours}
    if sum(end - start for _, start, end in ours) < _TOO_LITTLE:
        return source
    if (
        "ATen/core/TensorMethods.h" in headers
    ):  # up to torch 1.5, each operator calls the dispatcher
        hollow = False
    hollow = hollow and not any(map(_RUNS_INTERPRETER.search, own))
    stretches = [
        Stretch(
            start,
            end,
            hollow and bool(_INTERPRETER.match(header)),
            hollow and bool(_APART.match(header)),
            _declared(header, code.text[start:end], headers),
        )
        for header, start, end in ours
    ]
    reach = Reach(code, stretches, " ".join(own), " ".join(library))
    cuts = [(start, end, "") for start, end in reach.unused.items()]
    cuts += ((start, end, _HOLLOW) for start, end in reach.hollow)
    parts: List[str] = []
    place = 0
    for start, end, new in sorted(cuts):
        parts += (source[place:start], new, _blank(source[start:end]))
        place = end
    return "".join((*parts, source[place:]))


def main(*command: str) -> None:
    gc.disable()  # it would take a third of the time, and find nothing
    code = subprocess.call(command)
    if not code and "-o" in command:
        with open(command[command.index("-o") + 1], "r+", encoding="latin-1", newline="") as file:
            text = lean(file.read(), hollow=os.environ.get(HEADERS) == "hollow")
            file.seek(0)
            file.write(text)
            file.truncate()
    sys.exit(code)
