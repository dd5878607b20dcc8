"""Keeping the user's files from builds, which run in the repo as the authors' did.

The journal tells what the builds changed, and `settle` decides what stays.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from envsolve.model import events
from envsolve.probe import journal, products
from envsolve.probe.files import checksum, stamp_of
from envsolve.probe.journal import Change, Journal
from envsolve.setup import patches
from envsolve.setup.artefacts import Artefacts, Entry
from envsolve.setup.removing import is_folder

MAX_SOURCE_BYTES = 1_000_000


class Builder(NamedTuple):
    """Who builds, as far as settling has to know."""

    plan: str
    toolchain: str = ""
    linked: tuple[str, ...] = ()  # the builds whose objects a later build may link
    # Has the environment load a new module once the user's, the second file, is back in its place.
    redirect: Callable[[Path, Path], None] | None = None


class Guard:
    def __init__(self, root: Path, builder: Builder) -> None:
        self._root, self._builder = root, builder
        self.changed: set[Path] = set()  # by the builds, once they are settled

    @contextmanager
    def held(self, *, unseen: bool, anew: Callable[[Entry], bool] = bool) -> Iterator[None]:
        """`unseen`: some command will run untraced. `anew` picks earlier products to remove."""
        before = self._begin(unseen, anew)
        try:
            yield
        finally:
            self.changed = settle(self._root, self._builder, before if unseen else None)

    def _begin(self, unseen: bool, anew: Callable[[Entry], bool]) -> set[Path]:
        """Start the journal, and return the files that are there."""
        root, toolchain = self._root, self._builder.toolchain
        settle(root, self._builder)  # for a setup that was killed
        record, log = Artefacts(root), Journal(root)
        record.withdraw(lambda entry: bool(entry["build"]) and anew(entry))
        # make would take any other product for up to date.
        current = set(record.intact(lambda e: bool(e["build"]) and e["toolchain"] == toolchain))
        files = list(products.files(root))
        for path in files:
            stamp, product = stamp_of(path), products.may_be_product(path, root)
            if stamp is None or path.is_symlink() or not path.is_file():
                continue
            if product and path not in current:
                log.age(path)
            small = products.is_source(path) and stamp[0] <= MAX_SOURCE_BYTES
            exposed = os.access(path, os.R_OK) and os.access(path.parent, os.W_OK)
            if unseen and exposed and (product or small):
                log.watch(path)
        return set(files)


def settle(root: Path, builder: Builder, before: set[Path] | None = None) -> set[Path]:
    """End the journal, and return the files and folders that builds changed.

    `before` has the files that were there, if some command ran untraced.
    """
    log, record = Journal(root), Artefacts(root)
    changes = log.changes()
    log.restore_times({path: change.saved for path, change in changes.items()})
    if before is not None:
        changes = {**_new_products(root, before), **changes}
    changed = {path for path in changes if _settle(path, changes[path], record, builder)}
    for folder, build in log.folders().items():
        if folder.is_dir():
            record.made[folder] = _entry(builder, build)
        changed.add(folder)
    record.save()
    log.close()
    patches.tidy(root)
    return changed


def _new_products(root: Path, before: set[Path]) -> dict[Path, Change]:
    files = [path for path in products.files(root) if path not in before]
    found = {path for path in files if _is_product(path, root)}
    # A build may move a whole package into place, its Python files too.
    new = {path.parent for path in found} - {path.parent for path in before}
    found.update(path for path in files if path.parent in new and path.suffix == ".py")
    return dict.fromkeys(found, Change(None, ""))


def _is_product(path: Path, root: Path) -> bool:
    return products.is_compiled(path) or products.is_scratch(path, root)


def _entry(builder: Builder, build: str) -> Entry:
    return {"build": build, "plan": builder.plan, "toolchain": builder.toolchain}


def _settle(path: Path, change: Change, record: Artefacts, builder: Builder) -> bool:
    """Returns whether the change was a build's."""
    saved, root, now = change.saved, record.root, checksum(path)
    if saved and (stamp_of(saved), checksum(saved)) == (stamp_of(path), now):
        return False
    earlier, original = record.made.pop(path, {}), saved
    if not saved or checksum(saved) == earlier.get("sum"):
        original = record.kept(earlier.get("displaced"))
    build, differs = change.build, bool(original) and checksum(original) != now
    if build is None and saved and not change.sealed:  # it changed unseen
        product = _is_product(path, root) if now else products.may_be_product(path, root)
        build = "" if product else None
    if build is None or (change.sealed and change.stamp != stamp_of(path)) or is_folder(path):
        if original and differs:  # it may be the user's own doing, so it stays
            kept = record.kept(record.keep(original, path))
            name = path.relative_to(root)
            events.warn(f"{name} changed during the build. Its earlier content is in {kept}")
        return False
    if original and (not now or _gives_way(path, original, build, root, builder)):
        journal.copy(original, path)
        original.unlink()
    elif original:
        displaced = record.keep(original, path)
        record.made[path] = dict(_entry(builder, build), sum=now, displaced=displaced)
        if differs and displaced != earlier.get("displaced"):
            name, kept = path.relative_to(root), record.kept(displaced)
            events.warn(f"the build replaced {name}. Yours is {kept}, and `clean` puts it back")
    elif now:
        record.made[path] = dict(_entry(builder, build), sum=now)
    return True


def _gives_way(path: Path, original: Path, build: str, root: Path, builder: Builder) -> bool:
    """Whether the user's file can come back without anything running on older code."""
    if products.is_object(path):
        return build not in builder.linked if build else not builder.linked
    if path.suffix in (".so", ".pyd") and builder.redirect and b"PyInit_" in path.read_bytes():
        builder.redirect(path, original)
        return True
    if path.name in ("version.py", "_version.py") or products.is_scratch(path, root):
        return True
    return checksum(path) == checksum(original) and not products.is_compiled(path)
