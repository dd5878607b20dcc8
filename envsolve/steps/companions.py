"""Installing the packages that are tied to torch. Written by envsolve."""

from .context import PLAN, RECIPE, locked, stamp, succeeds
from .packages import PACKAGES, PIP, install_dated, installed, uv
from .tools import Failure


def install_companions() -> None:
    """pip's cache is off: it would reuse a build for another."""
    lock = locked("companions.lock")
    lines = lock.read_text(encoding="utf-8-sig").splitlines() if lock else []
    pinned = [line for line in lines if line.strip() and not line.startswith("#")]
    companions = [] if RECIPE["offline"] else PACKAGES["companions"]
    for place, companion in enumerate(companions):
        requirement = pinned[place] if pinned else companion["requirement"]
        done = stamp(companion, requirement, PLAN["env"])
        if done.exists():
            continue
        options = ["--no-build-isolation", "--no-cache-dir", "--force-reinstall", "--no-deps"]
        options += ["--verbose", f"--no-binary={companion['name']}"] * companion["compiled"]
        options += [f"--config-settings=--build-option={word}" for word in companion["options"]]
        if companion["find_links"]:
            options += ["--no-index", "--find-links", companion["find_links"]]
        # The name before a URL may be a guess, so the package itself is left to say what it is.
        url = requirement.partition(" @ ")[2] if companion["with_deps"] else ""
        before = set(installed())
        if not succeeds([*PIP, *options, url or requirement], dict(companion["env"])):
            raise Failure(f"{requirement} could not be installed; see above.")
        if companion["with_deps"]:  # a lock lacks those that only a build can tell
            have = set(installed())
            for name in have - before or have & {companion["name"]}:
                install_dated([name])
        done.touch()
    further = pinned[len(companions) :]
    if further and not uv("--no-deps", "--no-build-isolation", *further):
        raise Failure("a git dependency could not be installed; see above.")
