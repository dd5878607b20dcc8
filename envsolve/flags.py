"""From flags as people type them to the solver's options."""

import datetime
import re
from collections.abc import Iterable
from typing import cast

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envsolve.errors import InputError
from envsolve.target import ALL_SOURCES
from envsolve.values import Origin

_EXAMPLES = {"python": "3.10", "torch": "2.1", "cuda": "12.1", "compiler": "11"}
_ALIASES = {
    "pytorch": "torch",
    "nvcc": "cuda",
    "toolkit": "cuda",
    "gcc": "compiler",
    "msvc": "compiler",
}


def version_spec(name: str, text: str | None) -> str:
    """`2.1` means any 2.1.x. Python and CUDA are chosen by minor, so a third number is dropped."""
    typed = (text or "").strip().lower().removeprefix("v")
    typed = re.sub(r"^cu(\d\d)(\d)$", r"\1.\2", typed) if name == "cuda" else typed
    exact = re.fullmatch(
        r"=?=?\s*(\d{1,4}(?:\.\d{1,6}){0,2})(?:\.[*x])?(\+cu\d+)?", typed, re.ASCII
    )
    if exact and (name == "torch" or not exact[2]):
        parts = exact[1].split(".")[: 2 if name in ("python", "cuda") else 3]
        return f"=={'.'.join(parts)}{'' if len(parts) == 3 else '.*'}{exact[2] or ''}"
    try:
        if "+" not in typed and "===" not in typed:
            return str(SpecifierSet(typed))
    except InvalidSpecifier:
        pass
    example = _EXAMPLES[name]
    raise InputError(
        f"{text!r} is not a {name} version", f"Write it like {example}, or like '>={example}'."
    )


def question(text: str) -> tuple[str, str]:
    """The part and the spec of a `--why-not` such as `torch==2.1`."""
    parts = re.fullmatch(r"\s*([a-z]+)\s*(\S.*)", text.lower())
    name = _ALIASES.get(parts[1], parts[1]) if parts else ""
    if parts is None or name not in _EXAMPLES:
        raise InputError(
            f"--why-not cannot answer for {text!r}",
            "Ask about torch, python, cuda, gcc or msvc, as in --why-not torch==2.1.",
        )
    return name, version_spec(name, parts[2])


def source_set(names: str | Iterable[str] | None) -> frozenset[Origin]:
    if names is None:
        return ALL_SOURCES
    text = names if isinstance(names, str) else ",".join(names)
    chosen = frozenset(text.lower().replace(",", " ").split())
    if not chosen or chosen - ALL_SOURCES:
        raise InputError(
            f"--sources {text!r} is not a list of sources",
            f"Choose from: {', '.join(sorted(ALL_SOURCES))}.",
        )
    return cast(frozenset[Origin], chosen)


def day(value: str | datetime.date | None) -> datetime.date | None:
    try:
        return datetime.date.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError as error:
        raise InputError(f"{value!r} is not a date", "Write --as-of 2023-10-31.") from error
