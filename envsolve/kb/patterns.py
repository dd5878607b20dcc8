"""The regular expressions of knowledge/, compiled when first used: most never are."""

import re
from functools import cache

from envsolve.model.errors import InputError


@cache
def regex(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"the knowledge base has a bad pattern, {pattern!r}: {error}",
            "Correct that entry of your overlay; docs/knowledge.md describes the format.",
        ) from error
