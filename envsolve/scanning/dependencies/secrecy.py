"""How much of a command may go into a plan, which is meant for a commit.

What git holds is as public as the plan. Any other script may be the user's own, so of its values
only those are kept that cannot be a secret.
"""

import re
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from envsolve.model import lazy
from envsolve.model.private import without_login

HIDDEN = "..."
_SECRET_NAME = lazy.compile(
    r"\w*(TOKEN(?!IZER)|SECRET|PASSW|_KEY|_PASS\b|_PAT\b)\w*|\w+_proxy", re.I
)
_SWITCH = lazy.compile(
    r"\d{1,2}([.:]\d{1,2}){0,2}a?(\+PTX)?|-[DOWfgm][\w+=.-]*|-j\d*|-std=[\w+]+|(sm|compute)_\d+"
    r"|\S*\{repo\}[\w./-]*|\$\{?\w+\}?|(?i:on|off|true|false|yes|no|all|none|auto|cuda|cpu|gpu)|"
)
_ASSIGNMENT = lazy.compile(r"""(?<![\w$-])([A-Za-z_]\w*)=(?!=)((?:"[^"]*"|'[^']*'|\S)*)""")
_URL = lazy.compile(r"""\w+://[^\s"']+""")
_AFTER_A_LOGIN = lazy.compile(
    r"""(?i)((?:\blogin|\bbearer|--[\w-]*(?:token|key|password|secret))[ =])(?!-)[^\s"']+"""
)
_IN_A_HOME = lazy.compile(r"""(?<![\w.}])(/home|/Users|/root|[A-Z]:\\Users)[/\\][^\s"':]*""")
_PLAIN_PIECE = lazy.compile(r"([a-z]{1,14}|([A-Z][a-z]{2,12}){1,4})?\d{0,5}|\w{1,4}")


def is_switch(value: str) -> bool:
    """Whether it only holds small numbers, compiler flags, paths in the repo, `on` and such."""
    return all(map(_SWITCH.fullmatch, re.split(r"[\s;,]+", value.strip("\"'"))))


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(name))


def may_store(name: str, value: str, *, public: bool) -> bool:
    return not is_secret_name(name) and (public or is_switch(value))


def without_logins(text: str) -> str:
    return _URL.sub(lambda url: without_login(url[0]), text)


def shown(text: str, *, public: bool) -> str:
    """A command without the values that may not be stored."""

    def assignment(match: re.Match[str]) -> str:
        return match[0] if may_store(match[1], match[2], public=public) else f"{match[1]}={HIDDEN}"

    text = _ASSIGNMENT.sub(assignment, without_logins(text))
    if public:
        return text
    return _IN_A_HOME.sub(HIDDEN, _AFTER_A_LOGIN.sub(rf"\1{HIDDEN}", text))


def outline(text: str, is_in_repo: Callable[[str], bool]) -> str:
    """Return only a command's program, options and variables, and the repo's paths in it."""
    words = shown(text, public=False).split()
    kept = [words[0].rpartition("/")[2]] if words else []
    for word in words[1:]:
        assigned = _ASSIGNMENT.fullmatch(word)
        plain = re.fullmatch(r"-\w|--[a-z-]+|[<>|&]+", word) or (assigned and "..." in word)
        is_kept = plain or (assigned and is_switch(assigned[2])) or is_in_repo(word)
        if is_kept or kept[-1] != HIDDEN:
            kept.append(word if is_kept else HIDDEN)
    return " ".join(kept)


def has_plain_path(url: str) -> bool:
    """Whether its path is made of words and versions alone, and so holds no token."""
    pieces = re.split(r"[\W_]", unquote(urlsplit(url).path))
    return all(map(_PLAIN_PIECE.fullmatch, pieces))
