"""Derive knowledge/packages/family_releases.json from a package index.

    python -m envsolve.packages.derive_family knowledge/packages/family_releases.json

reads the `__init__.py` of each release of OpenMMLab's packages that the file does not hold yet.
"""

import sys
import tarfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from envsolve.index import sources
from envsolve.index.client import Index, Link
from envsolve.index.mirror import index_url, pip_options
from envsolve.kb import Knowledge
from envsolve.kb.schema.companions import Member, MemberRelease
from envsolve.kb.tables import Entry, read_file
from envsolve.model.files import decode, write_atomic
from envsolve.model.versions import parse
from envsolve.packages.update import encode_table
from envsolve.scanning.assertions import asserted


def _init_text(archive: Path, module: str) -> str:
    path = f"{module}/__init__.py"
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            return decode(wheel.read(path)) if path in wheel.namelist() else ""
    with tarfile.open(archive) as sdist:
        found = (sdist.extractfile(m) for m in sdist if m.name.partition("/")[2] == path)
        return "".join(decode(file.read()) for file in found if file)


def derive(
    member: Member, links: list[Link], pip: dict[str, str], kb: Knowledge
) -> Iterator[MemberRelease]:
    """An entry for each release among `links` that asserts anything."""
    files = {
        str(found): link
        for link in sorted(links, key=lambda link: link.filename.endswith("-any.whl"))
        if (found := link.version(member.name))
        and link.filename.endswith((".tar.gz", "-any.whl"))
        and not link.yanked
    }
    for version, link in files.items():
        archive = sources.download(link.url, link.hashes.get("sha256", ""), pip)
        if link.upload_time and (asserts := asserted(_init_text(archive, member.module), kb)):
            yield MemberRelease(
                name=member.name,
                version=version,
                date=link.upload_time.date(),
                wheel=archive.suffix == ".whl",
                asserts=asserts,
                source="its __init__.py on PyPI",
            )


def update(path: Path, index: Index, pip: dict[str, str], kb: Knowledge) -> None:
    known = dict(read_file(path, MemberRelease))

    def new(member: Member) -> list[MemberRelease]:
        links = index.files(member.name)
        links = [x for x in links if (member.name, str(x.version(member.name))) not in known]
        return list(derive(member, links, pip, kb))

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(new, (member for member in kb.members.values() if member.asserts))
        entries = [*known.values(), *(entry for entries in found for entry in entries)]
    entries.sort(key=lambda entry: (entry.name, parse(entry.version)))
    rows: dict[object, Entry] = {entry.key: entry for entry in entries}
    write_atomic(path, encode_table(rows))


if __name__ == "__main__":
    options = pip_options()
    listed = Index(index_url(), sources.cache(), cert=options.get("cert", ""))
    update(Path(sys.argv[1]), listed, options, Knowledge())
