"""Which files hold a word, without a search of them all for each of some hundred words."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

_SPACED = bytes(byte if bytes([byte]).isalnum() or byte == ord("_") else 32 for byte in range(256))


def _names(text: str) -> list[bytes]:
    """Return the runs of ASCII letters, digits and underscores, far faster than `re` does."""
    return text.encode(errors="replace").translate(_SPACED).split()


class WordIndex:
    def __init__(self, paths: Iterable[str], text: Callable[[str], str]) -> None:
        self._paths = list(paths)
        self._holders: dict[bytes, list[str]] = defaultdict(list)
        for path in self._paths:
            for name in set(_names(text(path))):
                self._holders[name].append(path)
        self._vocabulary = b" ".join(self._holders) + b" "
        self._with = cache(self._find)

    def may_hold(self, words: Iterable[str]) -> set[str]:
        """Return each file that holds any of `words`, even inside another, and perhaps more."""
        return {path for word in words for path in self._with(word)}

    def _find(self, word: str) -> set[str]:
        part = max(_names(word), key=len, default=b"")
        if not part:
            return set(self._paths)
        found: set[str] = set()
        vocabulary, end = self._vocabulary, 0
        while (at := vocabulary.find(part, end)) >= 0:
            start, end = vocabulary.rfind(b" ", 0, at) + 1, vocabulary.index(b" ", at)
            found.update(self._holders[vocabulary[start:end]])
        return found
