"""Derive knowledge/packages/family_releases.json from a package index.

    python -m envsolve.packages.derive_family knowledge/packages/family_releases.json

reads the `__init__.py` of each release of OpenMMLab's packages that the file does not hold yet.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from envsolve.index import archives
from envsolve.index.http import Client
from envsolve.index.listings import PackageIndex, Release
from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import Member, MemberRelease
from envsolve.kb.tables import read_file
from envsolve.model.files import decode, write_atomic
from envsolve.model.versions import parse
from envsolve.packages.update import encode_table
from envsolve.scanning.assertions import asserted


def derive(
    member: Member, releases: list[Release], client: Client, kb: Knowledge
) -> Iterator[MemberRelease]:
    """Yield an entry for each release that asserts anything, read from its wheel if it has one."""
    by_version = {
        release.version: release
        for release in sorted(releases, key=lambda release: release.is_wheel)
        if release.filename.endswith((".tar.gz", "-any.whl")) and not release.link.yanked
    }
    for version, release in by_version.items():
        opener = archives.members(release, client).get(f"{member.module}/__init__.py")
        if opener and release.date and (asserts := asserted(decode(opener().read()), kb)):
            yield MemberRelease(
                name=member.name,
                version=str(version),
                date=release.date,
                wheel=release.is_wheel,
                asserts=asserts,
                source="its __init__.py on PyPI",
            )


def update(path: Path, index: PackageIndex, kb: Knowledge) -> None:
    known = dict(read_file(path, MemberRelease))

    def new(member: Member) -> list[MemberRelease]:
        unread = [
            r for r in index.releases(member.name) if (member.name, str(r.version)) not in known
        ]
        return list(derive(member, unread, index.client, kb))

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(new, (member for member in kb.members.values() if member.asserts))
        entries = [*known.values(), *(entry for entries in found for entry in entries)]
    entries.sort(key=lambda entry: (entry.name, parse(entry.version)))
    write_atomic(path, encode_table(entries))


if __name__ == "__main__":
    update(Path(sys.argv[1]), PackageIndex.configured(), Knowledge())
