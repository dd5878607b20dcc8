"""Uninstalling what setup installed for an earlier plan, so that none but the plan's stay."""

from envsolve.locking.pip_request import PipRequest
from envsolve.locking.resolver import Solution
from envsolve.model import events
from envsolve.model.files import text_of
from envsolve.model.requirements import name_of
from envsolve.setup import users
from envsolve.setup.consistency import Installed
from envsolve.setup.context import Setup
from envsolve.setup.uv import forget_broken, resolver, uninstall


def remove_unwanted(setup: Setup, last: set[str], solution: Solution) -> None:
    """Of the `last` run's packages, remove those that nothing that stays has a use for."""
    request = solution.request
    wanted = {*solution.pins, *map(name_of, (*request.fixed, *request.deferred))}
    gone = last - wanted - {one.name for one in setup.recipe.packages.companions}
    if not gone or users.other_users(setup.prefix, setup.folder):
        return
    present = Installed(setup.plan, setup.sites, setup.state)
    gone -= set(present.needed_by(present.distributions.keys() - gone))
    infos = {name: present.distributions[name].info for name in gone & present.distributions.keys()}
    own = [name for name, info in infos.items() if setup.prefix in info.parents]
    if own := sorted(name for name in own if text_of(infos[name] / "INSTALLER").strip() != "conda"):
        events.note(f"Removing {', '.join(own)}")
        uninstall(setup, own)
        _put_back_shared_files(setup, solution)
    for name in gone:
        (setup.state / "companions" / name).unlink(missing_ok=True)


def _put_back_shared_files(setup: Setup, solution: Solution) -> None:
    """A package that stays may have had files in common with one that went, as OpenCV's do."""
    stayed = setup.installed()
    forget_broken(setup.site)
    if broken := stayed.keys() - setup.installed().keys():
        lines = [solution.pins.get(name, f"{name}=={stayed[name]}") for name in broken]
        with resolver(setup) as uv:
            uv.run(PipRequest(lines, links=solution.request.links), "install", "--no-deps")
