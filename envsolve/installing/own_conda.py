"""A conda for machines that have none: setup's two conda commands, done with rattler."""

import argparse
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def offered() -> Iterator[dict[str, str]]:
    """The variable that names it to setup, which takes it only when it finds no other."""
    if sys.platform == "win32":
        yield {"ENVSOLVE_OWN_CONDA": sys.executable}  # setup.ps1 adds the module's name
        return
    with tempfile.TemporaryDirectory(prefix="envsolve-") as folder:
        program = Path(folder, "rattler")
        program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m {__name__} "$@"\n')
        program.chmod(0o755)
        yield {"ENVSOLVE_OWN_CONDA": str(program)}


async def _install(prefix: Path, channels: list[str], specs: list[str], lock: Path | None) -> None:
    import rattler
    from rattler.networking import AuthenticationMiddleware

    from envsolve.locking.mirrors import channel_urls

    client = rattler.Client([AuthenticationMiddleware()])
    gateway = rattler.Gateway(client=client)
    present = [rattler.PrefixRecord.from_path(path) for path in prefix.glob("conda-meta/*.json")]
    virtual = rattler.VirtualPackage.detect(overrides=rattler.VirtualPackageOverrides.from_env())
    if lock:
        urls = [
            line.split("#")[0] for line in lock.read_text("utf-8-sig").splitlines() if "://" in line
        ]
        channels = list(dict.fromkeys(url.rsplit("/", 2)[0] for url in urls))
        files = (
            url.rpartition("/")[2].removesuffix(".conda").removesuffix(".tar.bz2") for url in urls
        )
        specs = ["{} =={} {}".format(*file.rsplit("-", 2)) for file in files]
    records = await rattler.solve(
        channel_urls(tuple(channels)),
        specs,
        gateway=gateway,
        locked_packages=present,
        virtual_packages=virtual,
        channel_priority=rattler.ChannelPriority.Flexible,
    )
    print(f"Installing {len(records)} conda packages", flush=True)
    # CUDA 10 and 11.0 to 11.2 come by a script that runs after linking.
    await rattler.install(
        records, prefix, client=client, execute_link_scripts=True, show_progress=False
    )


def main() -> None:
    import asyncio

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("create", "install"))
    parser.add_argument("--yes", action="store_true")
    parser.add_argument("--override-channels", action="store_true")
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--channel", action="append", default=[])
    parser.add_argument("--file", type=Path)
    parser.add_argument("specs", nargs="*")
    given = parser.parse_intermixed_args()
    try:
        asyncio.run(_install(given.prefix, given.channel, given.specs, given.file))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(f"rattler: {error}")


if __name__ == "__main__":
    main()
