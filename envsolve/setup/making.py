"""Making a plan's environment, in place of any earlier one, so that no failure loses either."""

import contextlib
import functools
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import locked, write_atomic
from envsolve.model.plan import Plan
from envsolve.probe.files import user_cache
from envsolve.setup import environment as places
from envsolve.setup import makers, removing, replacing, users
from envsolve.setup.environment import Environment, is_ours, text_of

_ELSEWHERE = "name a new folder with --prefix or ENVSOLVE_PREFIX."
# Rounded up from the scoreboard's environments, with the archives that conda keeps.
_FRAMEWORK_GB = 7
_TOOLCHAIN_GB = 3
_BUILD_GB = 1


def check_room(plan: Plan, environment: Environment, *, anew: bool) -> None:
    """Raise unless there is room for the environment, before anything is downloaded."""
    prefix, needed = environment.real, _BUILD_GB
    if (anew or not environment.finished) and not plan.shares_system:
        needed += _FRAMEWORK_GB if plan.frameworks else _BUILD_GB
        needed += _TOOLCHAIN_GB if plan.compiler else 0
    place = next(path for path in (prefix, *prefix.absolute().parents) if path.exists())
    free = shutil.disk_usage(place).free / 2**30
    if free < needed:
        raise EnvsolveError(
            f"the environment needs about {needed} GB, and {place} has {free:.1f} GB free",
            "Free some space or pass --prefix on another disk; --no-disk-check tries anyway.",
        )


@contextlib.contextmanager
def held(folder: Path, environment: Environment, repo: Path) -> Iterator[Environment]:
    """Keep other setups out of an environment. One that is set aside comes back at either end."""
    prefix = environment.prefix
    if prefix.is_symlink() and not environment.named:
        last = places.last_prefix(folder)
        if str(prefix) != last.prefix and not is_ours(prefix):
            raise EnvsolveError(
                f"{prefix} is a link that setup did not make. Remove it, or {_ELSEWHERE}"
            )
        if str(prefix) != last.prefix and last.copied:  # it leads to the original's environment
            prefix.unlink()
            environment = places.environment_of(folder)
    target = _target(environment)
    with locked(user_cache() / "locks" / places.name_for(target.real), target.real):
        replacing.restore(target, folder, repo)
        try:
            yield environment
        finally:
            replacing.restore(target, folder, repo)


def _target(environment: Environment) -> Environment:
    return environment._replace(real=places.place_for(environment.prefix))


def make(
    plan: Plan, folder: Path, environment: Environment, *, recreate: bool, conda: Sequence[str]
) -> Environment:
    """Make the environment unless it is there and fits, and return it.

    `conda` is the command that stands in where the machine has no conda.
    """
    target = _target(environment)
    _check_free(environment, target, recreate)
    real, state = target.real, target.state
    why = _why_anew(plan, target, recreate) if real.exists() else ""
    set_aside = bool(why) and target.finished and not target.previous.real.exists()
    if set_aside and not recreate:
        raise EnvsolveError(
            f"the environment at {target.prefix} {why}. To replace it, pass --recreate. "
            "To keep it, use envsolve's --env or --prefix for a second one."
        )
    anew = bool(why) or not real.exists()
    if anew and (why or environment != target):
        users.check_unused(environment.real, folder)
    if plan.recipe.manager == "conda":
        maker = makers.Conda(plan, folder, conda)
        if anew:
            maker.command()  # fails before anything is moved
            _create(target, functools.partial(maker.run, "create", real), set_aside)
        elif not text_of(state / "packages").startswith(maker.digest) or maker.lacks_pins(real):
            events.step(f"Updating the environment at {target.prefix}")
            maker.run("install", real)
        write_atomic(state / "packages", maker.digest.encode())
    elif anew:
        makers.base_python(plan)
        _create(target, functools.partial(makers.make_venv, plan, real), set_aside)
    write_atomic(state / "toolchain", f"{plan.toolchain_line()}\n".encode())
    if environment == target:
        _link(folder, target)
    return target


def finish(folder: Path, old: Environment, new: Environment, repo: Path) -> None:
    """Once setup has worked, remove what the new environment replaces."""
    if old != new:  # it had been moved to a path that is not plain
        removing.send_off(old.real, new.real)
        _link(folder, new)
    (new.state / "unfinished").unlink(missing_ok=True)
    replacing.drop_previous(new, folder, repo)


def _check_free(environment: Environment, target: Environment, recreate: bool) -> None:
    """Raise unless each folder that setup will fill is absent, empty, or one that it made."""
    prefix = environment.prefix
    if environment != target and environment.ours and not places.is_link(prefix):
        if not recreate:
            raise EnvsolveError(
                f"the environment at {prefix} was made at another place. "
                "To replace it, pass --recreate."
            )
    elif prefix.exists() and os.path.realpath(prefix) != os.path.realpath(target.real):
        try:
            prefix.rmdir()
        except OSError:
            raise EnvsolveError(f"{prefix} is in use. Empty it, or {_ELSEWHERE}") from None
    for empty in (target.state, target.real):
        with contextlib.suppress(OSError):
            empty.rmdir()
    for place in (target.real, target.previous.real):
        if place.exists() and not is_ours(place):
            raise EnvsolveError(
                f"{place} exists, and setup did not make it. Remove it yourself, or {_ELSEWHERE}"
            )


def _why_anew(plan: Plan, environment: Environment, recreate: bool) -> str:
    if not (environment.state / "toolchain").exists():
        return "has no toolchain yet"
    return environment.unfit(plan) or ("is to be made anew" if recreate else "")


def _create(environment: Environment, run: Callable[[], None], set_aside: bool) -> None:
    """Run the program that makes the environment. What a failure leaves is removed at once."""
    real, leaving = environment.real, None
    if set_aside:
        real.rename(environment.previous.real)
    elif real.exists():
        leaving = removing.send_off(real, real)
    real.parent.mkdir(parents=True, exist_ok=True)
    events.step(f"Making the environment at {environment.prefix}")
    if places.WINDOWS and real != environment.prefix:
        events.note(f"Its files are in {real}, as compilers need a short and plain path.")
    try:
        with _marked_early(environment):
            run()
        _mark(environment)
    except BaseException:
        removing.delete(real)
        if leaving:
            leaving.rename(real)
        raise


def _mark(environment: Environment) -> None:
    write_atomic(environment.state / "unfinished", b"")
    write_atomic(environment.state / "home", os.fsencode(f"{environment.real}\n"))


@contextlib.contextmanager
def _marked_early(environment: Environment) -> Iterator[None]:
    """conda wants an empty folder, and a killed setup must leave one that is known to be its."""
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(0.05):
            if any(environment.real.glob("*")):
                _mark(environment)
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _link(folder: Path, environment: Environment) -> None:
    """Lead the path that was asked for to the environment, and remember that path."""
    prefix, real = environment.prefix, environment.real
    if os.path.realpath(prefix) != os.path.realpath(real):
        prefix.parent.mkdir(parents=True, exist_ok=True)
        if sys.platform == "win32":
            _join(prefix, real)
        else:
            prefix.unlink(missing_ok=True)
            prefix.symlink_to(real)
    places.remember(folder, prefix)


if sys.platform == "win32":

    def _join(prefix: Path, real: Path) -> None:
        """Nothing relies on the junction, since some drives have none."""
        import _winapi

        with contextlib.suppress(OSError):
            prefix.rmdir()  # one that leads to a place that is gone
        try:
            _winapi.CreateJunction(str(real), str(prefix))
        except OSError:
            with contextlib.suppress(OSError):
                prefix.rmdir()
