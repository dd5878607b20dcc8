"""What tells the age of a repo that has no history."""

import datetime

from envsolve.kb.tables import Entry, Keyed, Table, Tables


class ReleaseDates(Entry, frozen=True, kw_only=True):
    name: str
    dates: dict[str, datetime.date]  # by minor release

    @property
    def key(self) -> object:
        return self.name


class Sign(Entry, frozen=True, kw_only=True):
    """Text in a source file that works `since` a minor release of a package, or `until` one."""

    text: str
    package: str
    since: str = ""
    until: str = ""

    @property
    def key(self) -> object:
        return self.text


class DatingTables(Tables):
    release_dates = Keyed("releases", ReleaseDates)
    signs = Table("signs", Sign)
