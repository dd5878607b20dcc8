"""Telling the names in an install command from its placeholders, and from the sentence it is in."""

import re

from envsolve.model import lazy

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
# After these, a sentence goes on about something else.
CONJUNCTIONS = frozenset("and or to then if with for in is from will as via".split())  # noqa: SIM905
# No list of packages holds these, so the words before them are prose too.
_ENGLISH = frozenset(
    """the all an of on at by it its them these those this that any each every your you we our
    are was be been can cannot could should would may might must does not also again here there
    which when while after before until unless but so into without using such etc first manually
    needed necessary required missing yourself fails failed works instead only""".split()  # noqa: SIM905
)


def joined(words: list[str]) -> list[str]:
    """With what a pair of brackets holds as one word, as in `.[NAMES OF EXTRAS]`."""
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


def is_shouted(name: str) -> bool:
    """As `CUDA_PACKAGE` is. `POT` and `PIL` are one word."""
    return bool(_SHOUTED.fullmatch(name))


def is_english(word: str) -> bool:
    plain = word.lower().rstrip(".,:")
    return plain in _ENGLISH or plain in CONJUNCTIONS
