"""What tells the age of a repo that has no history."""

import datetime

from envsolve.kb.tables import Entry


class ReleaseDates(Entry, frozen=True, kw_only=True):
    name: str
    dates: dict[str, datetime.date]  # by minor release


class Sign(Entry, frozen=True, kw_only=True):
    """Text in a source file that works `since` a minor release of a package, or `until` one."""

    text: str
    package: str
    since: str = ""
    until: str = ""
