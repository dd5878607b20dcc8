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
from envsolve.index.listings import Link, PackageIndex
from envsolve.kb import Knowledge
from envsolve.kb.schema.companions import Member, MemberRelease
from envsolve.kb.tables import Entry, read_file
from envsolve.model.files import decode, write_atomic
from envsolve.model.versions import parse
from envsolve.packages.update import encode_table
from envsolve.scanning.assertions import asserted


def derive(
    member: Member, links: list[Link], client: Client, kb: Knowledge
) -> Iterator[MemberRelease]:
    """Yield an entry for each release among `links` that asserts anything."""
    files = {
        str(found): link
        for link in sorted(links, key=lambda link: link.filename.endswith("-any.whl"))
        if (found := link.version(member.name))
        and link.filename.endswith((".tar.gz", "-any.whl"))
        and not link.yanked
    }
    for version, link in files.items():
        opener = archives.members(link, client).get(f"{member.module}/__init__.py")
        if opener and link.date and (asserts := asserted(decode(opener().read()), kb)):
            yield MemberRelease(
                name=member.name,
                version=version,
                date=link.date,
                wheel=link.is_wheel,
                asserts=asserts,
                source="its __init__.py on PyPI",
            )


def update(path: Path, index: PackageIndex, kb: Knowledge) -> None:
    known = dict(read_file(path, MemberRelease))

    def new(member: Member) -> list[MemberRelease]:
        links = index.links(member.name)
        links = [x for x in links if (member.name, str(x.version(member.name))) not in known]
        return list(derive(member, links, index.client, kb))

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(new, (member for member in kb.members.values() if member.asserts))
        entries = [*known.values(), *(entry for entries in found for entry in entries)]
    entries.sort(key=lambda entry: (entry.name, parse(entry.version)))
    rows: dict[object, Entry] = {entry.key: entry for entry in entries}
    write_atomic(path, encode_table(rows))


if __name__ == "__main__":
    update(Path(sys.argv[1]), PackageIndex.configured(), Knowledge())
