"""Regular expressions that are compiled at their first use. Most repos need few of them."""

import re
from typing import cast


class _Pattern:
    def __init__(self, source: str, flags: int) -> None:
        self._arguments = (source, flags)

    def __getattr__(self, name: str) -> object:
        vars(self)[name] = found = getattr(re.compile(*self._arguments), name)
        return found


def compile(source: str, flags: int = 0) -> re.Pattern[str]:
    """Return a pattern to use by its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[str], _Pattern(source, flags))
