"""Restores behaviour under TorchScript, which compiles the source and not the rewritten code.

Its graph has the operators with their types and lines. Each that an old line made is replaced
with its old form, which is TorchScript too, so the graph can still be saved.
"""

import inspect
import re
from functools import wraps
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

import torch

from . import eras

Argument = Tuple[str, str]  # an expression and its type
Call = Callable[[str, List[Argument]], str]  # the expression for an operator on arguments
_PLACE = re.compile(r'\s*File "(.+)", line (\d+)')
_OPERATORS = {"bitwise_not": "__invert__"}
# What they restore only ever raises, or changes a stride or a gradient at a tie.
_LEFT = re.compile(r"memory\.(?!view)|gradients\.|indexing\.|masks\.(counting|ambiguous)|\.any_")
_RAISING = {
    "first_pixel",
    "conv1d",
    "hundred_steps",
    "instance_norm",
    "group_norm",
    "numpy_floats",
    "crossed_bounds",
}


def restoring(new: Callable[..., Any]) -> Callable[..., Any]:
    """For what compiles a function or a module."""

    @wraps(new)
    def compile(*args: Any, **kwargs: Any) -> Any:
        made = new(*args, **kwargs)
        is_module = hasattr(made, "_c")
        for each in map(made._c._get_method, made._c._method_names()) if is_module else [made]:
            _restore(each.graph, each.graph)
        return made

    return compile


def _restore(graph: Any, block: Any) -> None:
    place = None
    for node in reversed(list(block.nodes())):
        for inner in node.blocks():
            _restore(graph, inner)
        found = _PLACE.match(node.sourceRange())
        # `1 - x` and the like are made of nodes without a line. Their result's user has it.
        place = found if found and found[1] != "<string>" else place
        if place and found:
            _restore_node(graph, node, place[1], int(place[2]))


def _restore_node(graph: Any, node: Any, file: str, line: int) -> None:
    inputs, name = list(node.inputs()), node.kind().partition("aten::")[2]
    if node.kind() == "prim::CallFunction" and ".torch.nn.functional." in str(inputs[0].type()):
        name = str(inputs[0].type()).rpartition(".")[2]
    rows = list(_rows(name, eras.ERAS[eras.AUTHORS.era(file, line)]))
    forms = [_FORMS[restorer] for restorer, _ in rows if restorer in _FORMS]
    for restorer, values in rows:
        if restorer == "by_size" and not _is_none(node, name, "scale_factor"):
            _set(graph, node, name, {"recompute_scale_factor": True})
        elif restorer == "given":
            _set(graph, node, name, values)
        elif restorer == "aligning_corners":
            mode = node.inputsAt(_position(node, name, "mode")).toIValue()
            _set(graph, node, name, {} if mode in ("nearest", "area") else {"align_corners": True})
        elif restorer == "full":
            _set(graph, node, name, {"dtype": 6})  # float32, as TorchScript numbers it
        elif restorer not in (*_FORMS, *_RAISING, "by_size"):
            raise RuntimeError(
                f"{file}:{line}: TorchScript cannot give {name} the behaviour of the torch that "
                f"this line was written for. Set PYTORCH_JIT=0, or use torch.jit.trace."
            )
    if forms and any(value.isCompleteTensor() or str(value.type()) == "Tensor" for value in inputs):
        _replace(graph, node, name, forms)


def _rows(name: str, era: eras.Era) -> Iterator[Tuple[str, Dict[str, Any]]]:
    """The restorers of a function or method, the oldest first."""
    spellings = (name, f"Tensor.{_OPERATORS.get(name, name)}")
    for row in reversed(era.rows()):
        target = next((row[3][each] for each in spellings if each in row[3]), "")
        is_installed = [int(n) for n in torch.__version__.split(".")[:2]] >= row[2][1]
        if target and row[0] in ("torch", "torch.nn.functional") and is_installed:
            yield from () if _LEFT.search(target) else [(target.rpartition(".")[2], row[4])]


def _position(node: Any, name: str, argument: str) -> int:
    if node.kind() == "prim::CallFunction":
        function = getattr(torch.nn.functional, name)
        return list(inspect.signature(function).parameters).index(argument) + 1
    return [each.name for each in torch._C.parse_schema(node.schema()).arguments].index(argument)


def _is_none(node: Any, name: str, argument: str) -> bool:
    return str(node.inputsAt(_position(node, name, argument)).type()).startswith("None")


def _set(graph: Any, node: Any, name: str, values: Dict[str, Any]) -> None:
    for argument, value in values.items():
        if _is_none(node, name, argument):
            with graph.insert_point_guard(node):
                node.replaceInput(_position(node, name, argument), graph.insertConstant(value))


def _replace(graph: Any, node: Any, name: str, forms: List[Any]) -> None:
    schema = torch._C.parse_schema(node.schema()).arguments
    inputs = list(node.inputs())
    if any(each.name in ("rounding_mode", "out") for each in schema) or node.outputsSize() != 1:
        return
    arguments = [(f"x{n}", value.type().annotation_str) for n, value in enumerate(inputs)]

    def today(operator: str, given: List[Argument]) -> str:
        keywords = [f"{each.name}=" if each.kwarg_only else "" for each in schema]
        return f"torch.{operator}({', '.join(k + text for k, (text, _) in zip(keywords, given))})"

    call: Call = today
    for form in reversed(forms):
        call = lambda operator, given, form=form, new=call: form(new, operator, given)  # type: ignore[misc]  # noqa: E731
    body = call(name, arguments)
    if body == today(name, arguments):
        return
    head = ", ".join(f"{text}: {kind}" for text, kind in arguments)
    old = torch.jit.CompilationUnit(f"def old({head}):\n  return {body}\n").old
    with graph.insert_point_guard(node):
        node.output().replaceAllUsesWith(*graph.insertGraph(old.graph, inputs))
    node.destroy()


def _is_whole(argument: Argument) -> Optional[str]:
    """The test for a whole number or a tensor of them; None where the type rules that out."""
    text, kind = argument
    tests = {"Tensor": f"not ({text}.is_floating_point() or {text}.is_complex())", "int": "True"}
    return tests.get(kind)


def _division(new: Call, operator: str, given: List[Argument]) -> str:
    tests = list(map(_is_whole, given))
    if None in tests:
        return new(operator, given)
    are_whole = " and ".join(map(str, tests))
    return f"({_truncated(new, operator, given)} if {are_whole} else {new(operator, given)})"


def _truncated(new: Call, operator: str, given: List[Argument]) -> str:
    division = "div_" if operator.endswith("_") else "div"
    return f"torch.{division}({given[0][0]}, {given[1][0]}, rounding_mode='trunc')"


def _casting(new: Call, operator: str, given: List[Argument]) -> str:
    cast = [(f"int({text})", "int") if kind == "float" else (text, kind) for text, kind in given]
    if cast == given or given[0][1] != "Tensor":
        return new(operator, given)
    return f"({new(operator, cast)} if {_is_whole(given[0])} else {new(operator, given)})"


def _on_bytes(new: Call, operator: str, given: List[Argument]) -> str:
    byte = "({0}.to(torch.uint8) if {0}.dtype == torch.bool else {0})"
    return new(operator, [(byte.format(x) if kind == "Tensor" else x, kind) for x, kind in given])


def _logical_not(new: Call, operator: str, given: List[Argument]) -> str:
    return f"(1 - {given[0][0]} if {given[0][0]}.dtype == torch.uint8 else {new(operator, given)})"


def _selecting(new: Call, operator: str, given: List[Argument]) -> str:
    return new(operator, [given[0], (f"{given[1][0]}.to(torch.bool)", "Tensor"), *given[2:]])


def _view(new: Call, operator: str, given: List[Argument]) -> str:
    return new("reshape" if operator == "view" and given[1][1] != "int" else operator, given)


_FORMS: Dict[str, Callable[[Call, str, List[Argument]], str]] = {
    **dict.fromkeys(("casting", "clamping", "remainder", "whole_power"), _casting),
    **dict.fromkeys(("on_bytes", "difference", "product"), _on_bytes),
    "division": _division,
    "floor_division": _truncated,
    "logical_not": _logical_not,
    "selecting": _selecting,
    "view": _view,
}
