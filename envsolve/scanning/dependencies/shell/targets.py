"""Which words of an install command are what it installs."""

import re
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.scanning.dependencies import placeholders
from envsolve.scanning.dependencies.findings import Findings
from envsolve.scanning.dependencies.names import normal

_NAME = lazy.compile(r"([A-Za-z\d][\w.-]*?)(\[[^]]*\])?([<>=!~ ].*|[.,]?)")
_EXTRAS = lazy.compile(r"\[ ?[\w.-]+( ?, ?[\w.-]+)*,? ?\]")


class Targets(NamedTuple):
    kept: list[str]
    unclear: bool  # a placeholder or prose was taken out


def sifted(found: Findings, words: list[str], *, in_sentence: bool) -> Targets:
    """Within a sentence, a bare name needs more than its place: it is known, or it is imported."""
    kept, unclear = [], in_sentence
    for word in words:
        target = _without_placeholder(found, word)
        unclear |= target != word
        bare = re.fullmatch(r"[\w-]+[.,:]?", target)
        if in_sentence and bare:
            target = target.rstrip(".,:") if _is_vouched_for(found, target.rstrip(".,:")) else ""
        if target:
            kept.append(target)
    return Targets(kept, unclear)


def _without_placeholder(found: Findings, word: str) -> str:
    """What is left to install: a name without its version or extras, or nothing."""
    extras = re.search(r"(?<=.)\[.*\]", word)
    if extras and (not _EXTRAS.fullmatch(extras[0]) or _is_placeholder(found, extras[0][1:-1])):
        word = word.replace(extras[0], "")
    if "://" in word:
        return "" if placeholders.is_placeholder(word) and "torch" not in word else word
    if re.search(r"^[.$]|[/\\]", word) and not re.match(r"\.\.\.$", word):
        return word  # a path is looked for in the repo, and never asked of an index
    named = _NAME.fullmatch(word.partition("+")[0])  # as in torch==1.9+${CUDA}
    if not named:
        return "" if placeholders.is_placeholder(word) else word
    if _is_placeholder(found, named[1]):
        return ""
    version = named[3].lstrip("<>=!~ ")
    is_version = re.match(r"[v\d*.,]|$", version) and not placeholders.is_placeholder(version)
    return word if is_version or version.startswith("@") else named[1] + (named[2] or "")


def _is_placeholder(found: Findings, name: str) -> bool:
    if normal(name) in ("wheel", "extra", "extras", "path") and name.islower():
        return False
    if placeholders.is_shouted(name):
        return not found.names.knows(normal(name))
    return placeholders.is_placeholder(name)


def _is_vouched_for(found: Findings, name: str) -> bool:
    names = found.names
    if names.knows(normal(name)) or normal(name) in (*names.from_conda, *found.own, "torch"):
        return True
    imports = re.compile(rf"(?im)^[ \t]*(import|from) {name.replace('-', '_')}\b")
    code = (path for path in found.tree.files if path.endswith(".py"))
    return any(imports.search(found.tree.text(path)) for path in code)
