import os
import threading
from types import SimpleNamespace

import pytest

from envsolve.model import events
from envsolve.setup import schedule
from envsolve.setup.progress import Progress
from envsolve.setup.schedule import Job


@pytest.fixture(autouse=True)
def _printed():
    with Progress(verbose=True).shown():
        yield


def run_all(jobs):
    setup = SimpleNamespace(variables={"MAX_JOBS": os.environ.get("MAX_JOBS", "4")}, windows=False)
    return schedule.run_all(setup, jobs)


def test_independent_jobs_meet_and_a_failure_stops_no_other(capfd):
    both, ended = threading.Barrier(2, timeout=20), []

    def job(name, after=(), works=True):
        def run(output):
            output.write(f"log of {name}\n".encode())
            if not after:
                both.wait()
            ended.append(name)
            return works

        return Job(name, after, run)

    assert run_all([job("a"), job("b", works=False), job("c", ["a", "b"])]) == ["b"]
    assert ended[-1] == "c"
    assert "log of b\n==> Did not build b" in capfd.readouterr().err


def test_the_step_under_way_is_that_of_the_builds_that_still_run():
    named, steps = threading.Event(), []

    def listen(event):
        steps.append((event.kind, event.text))
        if event.kind == "quiet":
            named.set()

    with events.heard_by(listen):
        run_all([Job("quick", (), lambda _: True), Job("slow", (), lambda _: named.wait(10))])

    assert steps[2:5] == [("step", "Built quick"), ("end", ""), ("quiet", "Building slow")]


def test_a_script_that_imports_another_build_is_run_again_after_it():
    tried, built = threading.Event(), []

    def needs_it(output):
        if not built:
            output.write(b"ModuleNotFoundError: No module named 'base'")
        had = bool(built)
        tried.set()
        return had

    def base(output):
        tried.wait(20)
        built.append("base")
        return True

    assert run_all([Job("top", (), needs_it), Job("base", (), base)]) == []


def test_a_failure_is_shown_again_after_the_output_of_later_jobs(capfd, monkeypatch):
    monkeypatch.setenv("MAX_JOBS", "2")
    bad = Job("bad", (), lambda output: not output.write(b"no CGAL\n"))
    good = Job("good", ["bad"], lambda output: output.write(b"fine\n"))
    assert run_all([bad, good]) == ["bad"]
    assert "no CGAL" in capfd.readouterr().err.partition("fine")[2]
