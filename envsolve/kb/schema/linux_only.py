"""What code that was written on Linux lacks on Windows."""

from typing import Literal

from envsolve.kb.tables import Entry


class LinuxOnly(Entry, frozen=True, kw_only=True):
    """The head of linux_only.toml explains each field."""

    id: str
    uses: tuple[str, ...] = ()
    warning: str = ""
    kind: Literal["absent", "call", "after"] = "call"
    modules: dict[str, dict[str, str]] = {}  # noqa: RUF012 (msgspec copies it)
    keywords: dict[str, str] = {}  # noqa: RUF012
