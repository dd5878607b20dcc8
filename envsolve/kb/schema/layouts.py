"""Where a toolkit's files lie."""

from envsolve.kb.tables import Entry, Table, Tables


class ToolkitLayout(Entry, frozen=True, kw_only=True):
    id: str
    origin: str = ""
    platform: str = ""
    package: str = ""
    home: str = ""
    root: str = ""
    bin: tuple[str, ...] = ("bin",)
    include: tuple[str, ...] = ("include", "include/cccl")
    lib: tuple[str, ...] = ("lib", "lib/stubs")


class LayoutTables(Tables):
    layouts = Table("layouts", ToolkitLayout)
