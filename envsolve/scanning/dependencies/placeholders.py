"""Telling the names in an install command from its placeholders, and from the sentence it is in."""

import re
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.scanning.dependencies.findings import Findings
from envsolve.scanning.dependencies.names import normal
from envsolve.scanning.imports import top_of

_NAME = lazy.compile(r"([A-Za-z\d][\w.-]*?)(\[[^]]*\])?([<>=!~ ].*|[.,]?)")
_EXTRAS = lazy.compile(r"\[ ?[\w.-]+( ?, ?[\w.-]+)*,? ?\]")
_CLOSERS = {"<": ">", "{": "}", "[": "]"}
_MARKED = lazy.compile(r"[${}…]|\.\.\.|<[A-Za-z_]|^\[|%\w+%")
_SPELT_OUT = lazy.compile(
    r"(?i:xxx|(?<![a-z])your|path[/_-]?to(?![a-z])|(?<![a-z])x\.[xy](?![a-z]))|XX(?![a-zH])"
)
_SHOUTED = lazy.compile(r"[A-Z\d]+([_-][A-Z\d]+)+")
_NOUNS = frozenset(
    """package packages pkg pkgs module modules library libraries dependency dependencies deps
    name names version versions extra extras wheel wheels repo something anything whatever url
    path file folder""".split()  # noqa: SIM905
)
_QUALIFIERS = frozenset("my some the a b c x other missing example required desired".split())  # noqa: SIM905
# No list of packages holds these, so the words before them are prose too.
_ENGLISH = frozenset(
    """the all an of on at by it its them these those this that any each every your you we our
    are was be been can cannot could should would may might must does not also again here there
    which when while after before until unless but so into without using such etc first manually
    needed necessary required missing yourself fails failed works instead only
    and or to then if with for in is from will as via""".split()  # noqa: SIM905
)


def joined(words: list[str]) -> list[str]:
    """Join what a pair of brackets holds into one word, as in `.[NAMES OF EXTRAS]`."""
    result: list[str] = []
    closer = ""
    for at, word in enumerate(words):
        if closer:
            result[-1] += f" {word}"
            closer = "" if closer in word else closer
            continue
        result.append(word)
        opened = re.search(r"<(?=[A-Za-z_])[^>]*$|\{[^}]*$|\[[^]]*$", word)
        if opened and any(_CLOSERS[opened[0][0]] in later for later in words[at + 1 :]):
            closer = _CLOSERS[opened[0][0]]
    return result


def is_placeholder(text: str) -> bool:
    """Whether a name, a version or a URL stands for something that the reader is to fill in."""
    if _MARKED.search(text) or _SPELT_OUT.search(text):
        return True
    parts = re.findall("[a-z]+", text.lower())
    generic = all(part in _NOUNS or part in _QUALIFIERS for part in parts)
    return generic and not _NOUNS.isdisjoint(parts)


def is_english(word: str) -> bool:
    return word.lower().rstrip(".,:") in _ENGLISH


class InstallTargets(NamedTuple):
    kept: list[str]
    unclear: bool  # a placeholder or prose was taken out


def sifted(found: Findings, words: list[str], *, in_sentence: bool) -> InstallTargets:
    """Drop placeholders, and within a sentence the names that are neither known nor imported."""
    kept, unclear = [], in_sentence
    for word in words:
        target = _without_placeholder(found, word)
        unclear |= target != word
        bare = re.fullmatch(r"[\w-]+[.,:]?", target)
        if in_sentence and bare:
            target = target.rstrip(".,:") if is_vouched_for(found, target.rstrip(".,:")) else ""
        if target:
            kept.append(target)
    return InstallTargets(kept, unclear)


def _without_placeholder(found: Findings, word: str) -> str:
    """What is left to install: a name without its version or extras, or nothing."""
    extras = re.search(r"(?<=.)\[.*\]", word)
    if extras and (not _EXTRAS.fullmatch(extras[0]) or _is_no_name(found, extras[0][1:-1])):
        word = word.replace(extras[0], "")
    if "://" in word:
        return "" if is_placeholder(word) and "torch" not in word else word
    if re.search(r"^[.$]|[/\\]", word) and not re.match(r"\.\.\.$", word):
        return word  # a path is looked for in the repo, and never asked of an index
    named = _NAME.fullmatch(word.partition("+")[0])  # as in torch==1.9+${CUDA}
    if not named:
        return "" if is_placeholder(word) else word
    if _is_no_name(found, named[1]):
        return ""
    version = named[3].lstrip("<>=!~ ")
    is_version = re.match(r"[v\d*.,]|$", version) and not is_placeholder(version)
    return word if is_version or version.startswith("@") else named[1] + (named[2] or "")


def _is_no_name(found: Findings, name: str) -> bool:
    if normal(name) in ("wheel", "extra", "extras", "path") and name.islower():
        return False
    if _SHOUTED.fullmatch(name):  # `CUDA_PACKAGE`, but not `POT` or `PIL`
        return not found.names.knows(normal(name))
    return is_placeholder(name)


def is_vouched_for(found: Findings, name: str) -> bool:
    names = found.names
    if names.knows(normal(name)) or normal(name) in (*names.from_conda, *found.own, "torch"):
        return True
    imports = (item for path in found.tree.python_files for item in found.tree.imports(path))
    return any(not item.level and normal(top_of(item.module)) == normal(name) for item in imports)
