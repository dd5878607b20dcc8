"""A conda for machines that have none: setup's two conda commands, done with rattler."""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rattler import MatchSpec

COMMAND = (sys.executable, "-m", "envsolve.locking.own_conda")


def match_specs(specs: Iterable[str]) -> "list[MatchSpec]":
    """Parse specs without their channels, as a mirror has another name.

    Given as text, conda's `pytorch=1.11.0=cuda112*` would be parsed strictly, and refused.
    """
    from rattler import MatchSpec

    return [MatchSpec(spec.rpartition("::")[2]) for spec in specs]


def _read_lock(lock: Path) -> tuple[list[str], dict[str, str]]:
    """Return its packages as specs with their channels, and the checksums of their files."""
    from envsolve.index.channels import ANACONDA
    from envsolve.model.files import decode

    specs, checksums = [], {}
    for line in map(str.strip, decode(lock.read_bytes()).splitlines()):
        url, _, checksum = line.partition("#")
        if url.endswith((".conda", ".tar.bz2")):
            channel, _, file = url.removeprefix(f"{ANACONDA}/").rsplit("/", 2)
            stem = file.removesuffix(".conda").removesuffix(".tar.bz2")
            specs.append("{}::{} =={} {}".format(channel, *stem.rsplit("-", 2)))
            checksums[file] = checksum
        elif url and url != "@EXPLICIT":
            specs.append(url)
    return specs, checksums


async def _install(prefix: Path, channels: list[str], specs: list[str], lock: Path | None) -> None:
    import rattler
    from rattler.networking import AuthenticationMiddleware

    from envsolve.index.channels import channel_urls
    from envsolve.model.errors import EnvsolveError
    from envsolve.model.requirements import channels_for

    client = rattler.Client([AuthenticationMiddleware()])
    gateway = rattler.Gateway(client=client)
    present = [rattler.PrefixRecord.from_path(path) for path in prefix.glob("conda-meta/*.json")]
    virtual = rattler.VirtualPackage.detect(overrides=rattler.VirtualPackageOverrides.from_env())
    checksums: dict[str, str] = {}
    if lock:
        specs, checksums = _read_lock(lock)
    records = await rattler.solve(
        channel_urls(channels_for(channels, specs)),
        match_specs(specs),
        gateway=gateway,
        locked_packages=present,
        virtual_packages=virtual,
        channel_priority=rattler.ChannelPriority.Flexible,
    )
    for record in records:
        stated = [digest.hex() for digest in (record.md5, record.sha256) if digest]
        if (locked := checksums.get(record.file_name)) and locked not in stated:
            raise EnvsolveError(f"the channel's {record.file_name} is not the file that was locked")
    print(f"Installing {len(records)} conda packages", flush=True)
    # CUDA 10 and 11.0 to 11.2 come by a script that runs after linking.
    await rattler.install(
        records, prefix, client=client, execute_link_scripts=True, show_progress=False
    )


def main() -> None:
    import asyncio

    from envsolve.model.private import redacted

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("create", "install"))
    parser.add_argument("--yes", action="store_true")
    parser.add_argument("--override-channels", action="store_true")
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--channel", action="append", default=[])
    parser.add_argument("--file", type=Path)
    parser.add_argument("specs", nargs="*")
    given = parser.parse_intermixed_args()
    code = 0
    try:
        asyncio.run(_install(given.prefix, given.channel, given.specs, given.file))
    except Exception as error:  # rattler's errors share no base class
        print(f"rattler: {redacted(str(error))}", file=sys.stderr, flush=True)
        code = 1
    os._exit(code)  # rattler's threads may abort a Python that shuts down in the usual way


if __name__ == "__main__":
    main()
