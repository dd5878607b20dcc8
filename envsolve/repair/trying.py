"""Trials, for `try` and for the end of `install`; and the failures that wait for an install."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envsolve import scanning
from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.failures import Failure
from envsolve.model.project import Needs
from envsolve.model.report import Report
from envsolve.model.trials import UNCONFINED, Comparison, Trial, TrialCommand, short_name
from envsolve.probe import deaths
from envsolve.scanning import trials as reading
from envsolve.scanning.tree import Tree
from envsolve.setup import report, trials
from envsolve.setup.context import Setup
from envsolve.setup.trials import Result

_MOST_MENDS = 6  # of the authors' stack


def documented(setup: Setup) -> list[TrialCommand]:
    if not (setup.plan.entries or setup.plan.builds):
        return []
    return reading.commands(setup.plan, Tree(setup.repo), scanning.scan(setup.repo).needs.commands)


def _tried(setup: Setup, commands: Sequence[TrialCommand], **more: object) -> list[Result] | None:
    if not commands:
        return []
    events.step(
        f"Trying {short_name(commands[0].text)}" + (", and what follows it" if commands[1:] else "")
    )
    return trials.try_commands(setup, commands, **more)


def after_install(setup: Setup, ready: Report) -> Report:
    """Add the trials to a report. Those that are in it hold, unless something has failed since."""
    holds = all(trial.outcome != "failed" for trial in ready.trials) and not any(_waiting(setup))
    if ready.trials and holds:
        return ready
    try:
        results = _tried(setup, documented(setup))
    except EnvsolveError as error:  # no fault of the environment's
        events.warn(str(error))
        return ready
    if results is None:
        events.warn(f"nothing was tried: {UNCONFINED}")
    tried = replace(ready, trials=tuple(result.trial for result in results or ()))
    report.show(tried.trials)
    report.save(setup, tried)
    failures = [result.failure for result in results or () if result.failure]
    return replace(tried, ok=not failures, problems=(*failures, *tried.problems))


def _waiting(setup: Setup) -> Iterator[Failure]:
    for file in sorted((setup.state / deaths.FOLDER).glob("*.json")):
        with contextlib.suppress(OSError, ValueError):
            yield msgspec.convert(json.loads(file.read_bytes()), Failure)


def take_waiting(setup: Setup) -> list[Failure]:
    """Return what real runs and `try` have died of since the last install, once."""
    found = [trials.attributed(setup, failure, "") for failure in _waiting(setup)]
    shutil.rmtree(setup.state / deaths.FOLDER, ignore_errors=True)
    return [f for f in found if not f.excused and (f.importer or not Path(f.file).is_absolute())]


def run(setup: Setup, commands: Sequence[TrialCommand], *, compare: bool) -> tuple[Trial, ...]:
    """`envsolve try`. A failure is kept for the next install to repair."""
    if compare:
        trains = [command for command in commands if command.role == "train"] or commands
        results = [_compared(setup, command) for command in trains[:1]]
    else:
        results = _confined(_tried(setup, commands), commands)
    for failure in filter(None, (result.failure for result in results)):
        with contextlib.suppress(OSError):
            whole = replace(failure, file=str(setup.repo / failure.file) if failure.file else "")
            deaths.store(str(setup.state), msgspec.json.encode(whole), failure.detail)
    return tuple(result.trial for result in results)


def _confined(results: list[Result] | None, commands: Sequence[TrialCommand]) -> list[Result]:
    if results is not None:
        return results
    trial = Trial(command=commands[0].text, outcome="inconclusive", detail=UNCONFINED)
    return [Result(trial)]


def _compared(setup: Setup, command: TrialCommand) -> Result:
    """A batch norm over two samples makes much of the last digits, so more must differ too."""
    if "torch" not in setup.installed():
        raise EnvsolveError("only code on PyTorch can be compared", "Leave out --compare.")
    needs = scanning.scan(setup.repo).needs
    result = _compared_with(setup, needs, command, {})
    trial = result.trial
    if trial.comparison and trial.comparison.agrees is False and "a batch of 2" in trial.stand_ins:
        larger = _compared_with(setup, needs, command, {"batch": 8})
        if larger.trial.comparison and larger.trial.comparison.agrees is not None:
            return larger
    return result


def _compared_with(
    setup: Setup, needs: Needs, command: TrialCommand, guesses: dict[str, int]
) -> Result:
    from envsolve.repair import authors_stack
    from envsolve.setup import comparing

    with tempfile.TemporaryDirectory() as folder:
        [ours] = _confined(_tried(setup, [command], record=folder, guesses=guesses), [command])
        if ours.trial.outcome != "passed":
            comparison = Comparison(detail="nothing was compared, as it did not pass here")
            return ours._replace(trial=replace(ours.trial, comparison=comparison))
        stack, name = authors_stack.make(setup, needs)
        events.step(f"Trying it on {name}")
        settings = {"record": folder, "follows": True, "guesses": ours.guesses}
        renewed: set[str] = set()
        for _ in range(_MOST_MENDS):
            [theirs] = _confined(trials.try_commands(stack, [command], **settings), [command])
            has_passed = theirs.trial.outcome == "passed"
            if has_passed or not authors_stack.mend(setup, stack, theirs.stop, renewed):
                break
        if has_passed:
            comparison = comparing.compare(Path(folder), name)
        else:
            detail = f"it does not get as far on {name}: {theirs.trial.detail}"
            comparison = Comparison(stack=name, detail=detail)
    trial = replace(ours.trial, comparison=comparison)
    if comparison.agrees is None:
        trial = replace(trial, outcome="inconclusive", detail=comparison.detail)
    elif not comparison.agrees:
        trial = replace(trial, outcome="failed", detail=comparison.detail)
    return Result(trial)
