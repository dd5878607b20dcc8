"""Getting a script past its command line."""

import argparse
import functools
import re
import sys
from pathlib import Path
from typing import Any, Callable, List, Sequence, Set

from .confinement.patching import replace

STAND_IN = "envsolve_stand_in"
_PLACEHOLDER = re.compile(r"[<>{}\[\]$]|\.\.\.|^[A-Z][A-Z_]{3,}$|(?i:path[/_-]to|your|xxx)")


class Arguments:
    """The README's words are tried first. What argparse still demands gets a stand-in."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = [word for word in words if word not in ("-h", "--help")]
        values = (word.rpartition("=")[2] for word in self.words)
        self.made_up = [STAND_IN, *filter(_PLACEHOLDER.search, values)]
        self.invented: Set[str] = set()  # the options that hold a made-up value
        self.unset = False  # whether an option was left at None
        self.parsed = False

    @property
    def complete(self) -> bool:
        return not (self.invented or self.unset or self.made_up[1:])

    def give(self, script: str) -> None:
        sys.argv = [script, *self.words]
        replace(argparse.ArgumentParser, "parse_known_args", self._parse_known)
        replace(argparse.ArgumentParser, "parse_args", self._parse)

    def _parse(self, call: Callable[..., Any], parser: Any, *args: Any, **named: Any) -> Any:
        try:
            return call(parser, *args, **named)
        except SystemExit as stop:
            if not stop.code:
                raise
        return parser.parse_known_args(*args, **named)[0]  # the README names an option that is gone

    def _parse_known(
        self, call: Callable[..., Any], parser: Any, args: Any = None, namespace: Any = None
    ) -> Any:
        self.parsed = True
        attempts: List[Any] = [args, args, []]
        while True:
            try:
                values, rest = call(parser, attempts.pop(0), namespace)
                break
            except SystemExit as stop:
                if not (stop.code and attempts):
                    raise
            self.invented.update(demand_nothing(parser))
        for name, value in vars(values).items():
            self.unset = self.unset or value is None
            if any(word in str(value) for word in self.made_up):
                self.invented.add(name)
        return values, rest


def demand_nothing(parser: argparse.ArgumentParser) -> Set[str]:
    """Give each required option a stand-in as its default, and return their names."""
    names = set()
    for group in parser._mutually_exclusive_groups:
        group.required = False
    for action in parser._actions:
        if action.required and action.nargs != argparse.PARSER:
            value = action.type("1") if action.type in (int, float) else STAND_IN
            several = action.nargs in ("+", "*") or isinstance(action.nargs, int)
            action.required = False
            if action.default not in (None, argparse.SUPPRESS, ""):
                continue  # the authors' own example
            action.default = [value] if several else value
            if value is STAND_IN and action.type not in (None, str, Path):
                action.type = functools.partial(_unless_stand_in, action.type)
            names.add(action.dest)
    return names


def _unless_stand_in(convert: Any, word: str) -> Any:
    """argparse converts a default too, and a stand-in may not be of that type."""
    return word if word == STAND_IN else convert(word)
