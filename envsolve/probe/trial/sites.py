"""Which of the statements that led to a stop could be left out."""

import ast
import os
import re
import sys
import traceback
import types
from typing import List, Optional, Sequence, Tuple

from ..uses import dotted
from . import run

Position = Tuple[types.FrameType, int]
_LOADS_WEIGHTS = re.compile(
    r"(?!.*(resume|data))(.*\.)?_?(load|init\w*_from|interpolate_pos)"
    r"(\w*(weight|pretrain|checkpoint|ckpt|state|param|embed)\w*|_from)"
)
_ASIDE = re.compile(
    r"(?i)(?!.*(train|random)).*((^|[._])(e?val|test|log|fid|vis|git|copy|save|print|show|draw)"
    r"|sampl(e|ing)(?!r)|plot|summary|flops|profil|writer|wandb|neptune|comet|mlflow|backup|metric|accuracy)"
)
_RUNS_ALL = re.compile(
    r"(?i)(.*\.)?_?(main|run|fit|launch|spawn|cli|fire|(do_)?train(ing)?)(_\w+)?"
)
_MAKES_DATA = re.compile(r"(?i)data|loader")


def statement(file: str, line: int) -> Optional[ast.stmt]:
    steps = run.OWN.steps_to(file, line)
    return steps[-1][0] if steps else None


def name(file: str, line: int) -> str:
    return f"{os.path.relpath(file, run.OWN.repo)}:{line}"


def own_frames(error: BaseException) -> List[Position]:
    return [(f, n or 0) for f, n in traceback.walk_tb(error.__traceback__) if run.is_own(f)]


def to_leave(positions: Sequence[Position]) -> List[Tuple[str, str]]:
    """Each statement with its kind, the best first. `positions` has the outermost frame first.

    The kinds are `weights`, a `check` of the authors', work `aside` from training, and `other`.
    """
    found: List[Tuple[Tuple[int, int], str, str]] = []
    for depth, (frame, line) in enumerate(positions):
        node = statement(frame.f_code.co_filename, line)
        if node is None or isinstance(node, (ast.Import, ast.ImportFrom)):
            continue
        kind = _kind(node, is_innermost=frame is positions[-1][0])
        is_training = any(_trains(inner) for inner, _ in positions[depth:])
        is_inside = any(_trains(outer) for outer, _ in positions[: depth + 1])
        if kind and (kind == "check" or not is_inside) and not (is_training and kind == "other"):
            rank = ("weights", "aside", "check", "other").index(kind)
            site = name(frame.f_code.co_filename, node.lineno)
            found.append(((rank, -depth if kind == "other" else depth), site, kind))
    return [(site, kind) for _, site, kind in sorted(found)]


def _kind(node: ast.stmt, *, is_innermost: bool) -> str:
    heads = [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.stmt)]
    calls = [dotted(c.func) for head in heads for c in ast.walk(head) if isinstance(c, ast.Call)]
    first = "".join(calls[:1])
    if re.search(r"attr='(backward|step)'", ast.dump(node)) or first.startswith("sys.path."):
        return ""
    if isinstance(node, (ast.Assert, ast.Raise)) or re.fullmatch(r"(sys\.)?(exit|quit)", first):
        return "check" if is_innermost else ""
    if run.is_marked("invented weights") and _LOADS_WEIGHTS.fullmatch(first):
        return "weights"
    if _ASIDE.match(first):  # in a script that does not train, it may be the main work
        return "aside" if run.is_marked("optimizer") or run.SETTINGS["role"] == "train" else ""
    return "" if _RUNS_ALL.fullmatch(first) and not _MAKES_DATA.search(first) else "other"


def _trains(frame: types.FrameType) -> bool:
    layer, torch = frame.f_locals.get("self"), sys.modules.get("torch")
    return bool(torch and frame.f_code.co_name == "forward" and isinstance(layer, torch.nn.Module))
