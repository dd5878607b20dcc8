"""The signatures of failures. The head of signatures.toml explains each field."""

import re
from typing import Literal

from envsolve.kb.schema.toolchain import When
from envsolve.kb.tables import Entry

Part = Literal["python", "torch", "torch_cuda", "cuda", "compiler"]
Lookup = Literal[
    "", "build-tools", "conda", "conflict", "distribution", "header", "library", "wheel"
]


class Signature(Entry, frozen=True, kw_only=True):
    id: str
    cause: str = ""
    weight: Literal["error", "symptom", "outcome", "notice"] = "error"
    patterns: tuple[str, ...] = ()
    text: str = ""
    like: str = ""
    symbol: str = ""
    needs: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    when: When = When()
    summary: str = ""
    advice: str = ""
    constraints: tuple[dict[Part, str], ...] = ()
    requires: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    lookup: Lookup = ""
    fallback: str = ""
    broken: Part | None = None
    compiles: bool = True
    patched: bool = False
    sets_archs: bool = False
    explains: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            re.compile(self.text)
        except re.error as error:
            raise ValueError(f"signature {self.id} has a bad `text`: {error}") from error


class Soname(Entry, frozen=True, kw_only=True):
    pattern: str
    conda: str
    apt: str


class LocalModules(Entry, frozen=True, kw_only=True):
    names: tuple[str, ...]
