"""The extras that the entries bring: those of their commands, and those that they import from."""

from collections import Counter

from envsolve.model.project import Needs
from envsolve.probe.uses import ALWAYS
from envsolve.scanning.dependencies import cues
from envsolve.scanning.reach.entries import first_run
from envsolve.scanning.reach.reached import Reached


def of_commands(reached: Reached, needs: Needs) -> set[str]:
    """Return the extras and packages with which the docs first run each entry."""
    runs = filter(None, (first_run(needs, entry) for entry in reached.entries))
    return {name for command in runs for name in command.brings}


def brought(reached: Reached, needs: Needs) -> list[str]:
    """Of the extras that hold what an entry needs, take the docs' first, else the smallest."""
    chosen = of_commands(reached, needs).intersection(needs.extras)
    sizes = Counter(name for r in needs.requirements for name in r.in_extras)
    hits = reached.imported.items() if reached.entries else ()
    imported = {reached.modules.provider(top) for top, hit in hits if hit.certainty == ALWAYS}
    for r in needs.requirements:
        offers = [name for name in r.in_extras if cues.is_for_users(name)]
        offers = [name for name in offers if name not in ("all", "full")]
        if r.optional and r.name in imported and offers and chosen.isdisjoint(r.in_extras):
            advised = (name for name in needs.advised_extras if name in offers)
            chosen.add(next(advised, min(offers, key=sizes.__getitem__)))
    return sorted(filter(cues.is_for_users, chosen))
