"""Old code gives, under envsolve, what the old releases gave in benchmarks/behaviour."""

import functools
import re
from pathlib import Path

import pytest
import tomli

from benchmarks.behaviour import cases, checking, records
from envsolve.kb import Knowledge
from envsolve.probe import restored


def excuses(kind, group):
    path = records.FOLDER / kind / f"{group.partition('/')[0]}.toml"
    return list(tomli.loads(path.read_text())) if path.exists() else []


def releases():
    """Two releases of each package are quick. `-m build` runs the others."""
    for group in cases.groups():
        for number, release in enumerate(records.load(group).stacks):
            is_quick = number in (1, 13)
            yield pytest.param(group, release, marks=() if is_quick else pytest.mark.build)


@pytest.mark.parametrize(("group", "release"), list(releases()))
def test_the_old_result_or_a_known_exception(torch_python, group, release):
    unexcused = []
    for found in checking.check(group, Path(torch_python), [release]):
        kind = "stopping" if found.new.startswith(cases.ERROR) else "left_alone"
        if not any(re.search(pattern, found.case) for pattern in excuses(kind, group)):
            unexcused.append(found[1:])
    assert unexcused == []


@pytest.mark.parametrize("group", cases.groups())
def test_the_record_is_of_todays_cases(group):
    record, written = records.load(group), cases.read(group).cases
    assert record.ran == len(written)
    assert set(record.results) <= set(written)


def test_every_entry_says_what_to_write_and_names_its_restorers():
    source = functools.cache(lambda module: Path(restored.__path__[0], f"{module}.py").read_text())
    for behaviour in Knowledge().behaviours:
        assert behaviour.what, behaviour.key
        assert behaviour.advice, behaviour.key
        for pattern in (behaviour.call_pattern, behaviour.given, behaviour.unless, behaviour.error):
            re.compile(pattern)
        for target in behaviour.names.values():
            *module, name = target.split(".")[1:]
            assert re.search(rf"(?m)^(def |class |\w+, )?{name}\b", source("/".join(module)))
