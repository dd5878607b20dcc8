"""Finding the lines that behaviours.toml speaks of, in the files that the entries reach."""

import datetime
import functools
from collections.abc import Iterator, Sequence

from envsolve.index import history
from envsolve.kb import Knowledge
from envsolve.kb.schema.sources import Behaviour
from envsolve.model.project import ChangedUse, Evidence
from envsolve.scanning.old_calls import uses_of, without_comments
from envsolve.scanning.tree import Tree

_MOST_BLAMED = 12  # files. The plan only shows examples: setup dates every line


def read_changed_uses(
    tree: Tree, reached: Sequence[str], last_day: datetime.date | None
) -> tuple[ChangedUse, ...]:
    """Each entry's first use, and its first on an older line if the history spans its release.

    `last_day` is that of the authors' last commit, where git tells it.
    """
    paths = [path for path in reached if path.endswith(".py")]
    text = functools.cache(tree.text)  # the tree keeps only so much of a large repo
    code = functools.cache(lambda path: without_comments(text(path)))
    imported = {found.module.partition(".")[0] for path in paths for found in tree.imports(path)}
    first_day = history.first_day(tree.root, "HEAD") if last_day else None
    days: dict[str, list[datetime.date]] = {}

    def places(behaviour: Behaviour) -> Iterator[Evidence]:
        words = behaviour.words or tuple(behaviour.spellings)
        likely = () if behaviour.pattern == "(?!)" else tree.python_words.may_hold(words)
        for path in filter(likely.__contains__, paths):
            if any(word in text(path) for word in words):
                yield from (Evidence(path, line) for _, line in uses_of(behaviour, code(path)))

    def is_older(place: Evidence, date: datetime.date) -> bool:
        if place.file not in days and len(days) < _MOST_BLAMED:
            days[place.file] = history.line_days(tree.root, "", place.file)
        return any(day < date for day in days.get(place.file, ())[place.line - 1 : place.line])

    found = []
    for behaviour in Knowledge().behaviours:
        if behaviour.module.partition(".")[0] in imported and (
            first := next(places(behaviour), None)
        ):
            found.append(ChangedUse(behaviour.key, first))
            if first_day and last_day and first_day < behaviour.date <= last_day:
                older = (place for place in places(behaviour) if is_older(place, behaviour.date))
                if place := next(older, None):
                    found.append(ChangedUse(behaviour.key, place, is_older=True))
    return tuple(found)
