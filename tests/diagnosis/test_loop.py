"""What the loop keeps and what it takes back, around a stand-in for setup."""

import json
import os

import pytest
from msgspec.structs import replace

from envsolve import read_plan
from envsolve.locking import locks
from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.failures import Failure, stage
from envsolve.model.files import write_atomic
from envsolve.model.report import Report, StartCheck
from envsolve.setup import entering, runner
from envsolve.setup.environment import Environment
from tests.support import REPO, cli, resolved

KILLED = "c++: fatal error: Killed signal terminated program cc1plus"
GCC = "error: #error -- unsupported GNU version! gcc versions later than 10 are not"
READY = Report(ok=True, ready=True)


def missing(*modules):
    found = [
        Failure(kind="missing-module", module=m, detail=f"no {m}", file="t.py") for m in modules
    ]
    return Report(summary="Not ready.", problems=tuple(found)) if found else READY


def raising(text):
    return Report(summary="Not ready.", problems=(Failure(kind="error", detail=text),))


def stop(where, *log):
    events.detail("\n".join(log))
    with stage(where):
        raise EnvsolveError("it stopped")


class Paper:
    """Its setup installs each planned package as 9.0, and then does what `ending` does."""

    def __init__(self, repo):
        self.repo, self.out, self.runs = repo, repo / ".envsolve", []
        self.site = self.out / "env/lib/python3.10/site-packages"
        self.never_installed = ()

    def set_up(self, plan, folder, environment, restored, options):
        self.runs.append(dict(options.variables))
        environment.state.mkdir(parents=True, exist_ok=True)
        (environment.state / "toolchain").write_text(plan.toolchain_line())
        for package in plan.packages:
            if package.name not in self.never_installed:
                info = self.site / f"{package.name.replace('-', '_')}-9.0.dist-info"
                info.mkdir(parents=True, exist_ok=True)
        return self.ending({package.name for package in plan.packages})

    def install(self, ending, *flags):
        self.ending = ending
        result = cli("install", self.out, "--json", "--no-disk-check", "--no-try", *flags)
        assert not [path for path in self.out.glob("env.*") if path.is_dir()]
        return json.loads(result.stdout)

    @property
    def repairs(self):
        return [repair.requirement for repair in read_plan(self.out).request.repairs]

    def has(self, name):
        return any(self.site.glob(f"{name}-*"))


@pytest.fixture
def paper(make_repo, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    made = Paper(make_repo(REPO | {"requirements.txt": "torch>=2.1,<2.5\ntqdm"}))
    resolved(made.repo, "--sources", "pypi,conda-forge")
    monkeypatch.setattr(runner, "set_up", made.set_up)
    return made


def test_of_several_changes_only_those_that_help_are_kept(paper):
    outcome = paper.install(lambda names: missing("einops", *{"addict"} - names))
    assert (paper.repairs, paper.has("addict"), paper.has("einops")) == (["addict"], True, False)
    assert outcome["dropped"] == ["einops does not help, and is dropped: it still fails: no einops"]
    assert len(paper.runs) == 3


def test_where_several_changes_make_it_worse_the_one_to_blame_is_found(paper):
    def ending(names):
        if "einops" in names:
            stop("packages")
        return missing("einops", *{"addict"} - names)

    outcome = paper.install(ending)
    assert paper.repairs == ["addict"]
    assert "einops does not help, and is dropped: setup then stops" in outcome["dropped"][0]
    assert outcome["log"].endswith("install-4.log")


def test_a_change_that_unreadies_the_environment_is_taken_back(paper):
    mild = Failure(kind="missing-module", module="einops", detail="no einops", fatal=False)
    ready = Report(ok=True, ready=True, problems=(mild,))
    outcome = paper.install(lambda names: raising("OSError") if "einops" in names else ready)
    assert (outcome["ready"], paper.repairs, paper.has("einops")) == (True, [], False)


def test_a_change_that_only_stops_another_entry_is_taken_back(paper):
    def ending(names):
        if "einops" in names:
            starts = (StartCheck("t.py", False, "x"), StartCheck("u.py", False, "x"))
            return replace(raising("ImportError: x"), starts=starts)
        starts = (StartCheck("t.py", False, "no einops"), StartCheck("u.py", True, ""))
        return replace(missing("einops"), starts=starts)

    outcome = paper.install(ending)
    assert (paper.repairs, paper.has("einops")) == ([], False)
    assert "u.py then no longer starts" in outcome["dropped"][0]


def test_what_the_users_flag_caused_is_not_repaired(paper):
    skipped = Failure(kind="missing-module", module="einops", detail="", excused="skip")
    paper.install(lambda names: Report(ok=True, problems=(skipped,)))
    assert len(paper.runs) == 1


def test_a_repair_does_not_bring_back_what_skip_leaves_out(paper):
    outcome = paper.install(lambda names: raising("ImportError: `pip install tqdm`"), "--skip=tqdm")
    assert outcome["dropped"] == [
        "tqdm has no effect, and is dropped: the plan leaves tqdm out: --skip names it"
    ]
    assert (len(paper.runs), paper.repairs) == (1, [])


def test_a_repair_that_the_solver_passes_over_costs_no_attempt(paper):
    outcome = paper.install(lambda names: raising("ImportError: Run `pip install pkg-resources`."))
    assert "pkg-resources has no effect" in outcome["dropped"][0]
    assert (len(paper.runs), outcome["retries"], paper.repairs) == (1, [], [])


def test_a_package_that_the_solver_renames_counts_as_taken(paper):
    def ending(names):
        return READY if any(name.startswith("cupy-cuda") for name in names) else missing("cupy")

    assert (paper.install(ending)["ready"], paper.repairs) == (True, ["cupy"])


@pytest.mark.parametrize(("record", "kept"), [("libgl-1.7-0.json", ["libgl"]), ("z-1-0.json", [])])
def test_a_conda_package_must_reach_the_environment(paper, record, kept):
    def ending(names):
        if not paper.repairs:
            return raising("ImportError: libGL.so.1: cannot open shared object file")
        write_atomic(paper.out / "env/conda-meta" / record, b"")
        return READY

    paper.install(ending)
    assert paper.repairs == kept


def test_a_package_that_setup_leaves_out_is_noticed(paper):
    paper.never_installed = ["einops"]
    outcome = paper.install(lambda names: missing("einops"))
    assert outcome["dropped"] == [
        "einops has no effect, and is dropped: setup did not install einops"
    ]
    assert paper.repairs == []


def test_a_package_that_setup_installs_at_another_version_is_noticed(paper):
    outcome = paper.install(
        lambda names: raising("TypeError: Descriptors cannot be created directly.")
    )
    assert outcome["dropped"] == [
        "protobuf<3.21 has no effect, and is dropped: setup installed protobuf 9.0"
    ]


def test_a_repair_that_the_plan_overrides_costs_no_attempt(paper):
    error = "ImportError: Numba needs NumPy 1.22 or less"  # which has no wheel for this Python
    outcome = paper.install(lambda names: raising(error), "--python", "3.11")
    assert "numpy==1.22.* has no effect, and is dropped: the plan holds" in outcome["dropped"][0]
    assert len(paper.runs) == 1


def test_a_lock_that_fails_loses_neither_the_outcome_nor_the_old_lock(paper, monkeypatch):
    def fail(folder):
        raise EnvsolveError("no release of einops fits")

    paper.install(lambda names: READY)
    (paper.out / "requirements.lock").write_text(f"# envsolve-input: {read_plan(paper.out).digest}")
    monkeypatch.setattr(locks, "lock", fail)
    before = {path: path.read_bytes() for path in paper.out.iterdir() if path.is_file()}
    outcome = paper.install(lambda names: missing("einops"))
    assert "stops at its lock stage: no release of einops fits" in outcome["dropped"][0]
    assert outcome["summary"] == "Not ready."
    assert {path: path.read_bytes() for path in paper.out.iterdir() if path.is_file()} == before


def test_an_interrupted_change_is_taken_back(paper):
    def ending(names):
        if "einops" in names:
            raise KeyboardInterrupt
        return missing("einops")

    assert paper.install(ending)["error"] == "interrupted"
    assert (paper.repairs, paper.has("einops"), paper.has("tqdm")) == ([], False, True)


def test_a_limit_that_does_not_help_leaves_the_first_toolchain(paper):
    outcome = paper.install(lambda names: stop("build", GCC))
    plan = read_plan(paper.out)
    assert "compiler<11 does not help" in outcome["dropped"][0]
    assert (plan.compiler.version, plan.request.compiler) == ("11", "")
    assert (paper.out / "env/envsolve/toolchain").read_text() == plan.toolchain_line()


def test_a_limit_does_not_replace_a_finished_environment_unasked(paper):
    paper.install(lambda names: READY)
    outcome = paper.install(lambda names: stop("build", GCC))
    assert "pass --recreate" in outcome["dropped"][0]
    assert (len(paper.runs), read_plan(paper.out).compiler.version) == (2, "11")


def test_jobs_are_halved_from_those_that_the_build_had(paper, monkeypatch):
    monkeypatch.delenv("MAX_JOBS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)

    def ending(names):
        jobs = paper.runs[-1].get("MAX_JOBS", "4")  # as env.sh chooses, for little memory
        return READY if jobs == "1" else stop("build", f"Building with MAX_JOBS={jobs}", KILLED)

    assert paper.install(ending)["ready"]
    assert paper.runs == [{}, {"MAX_JOBS": "2"}, {"MAX_JOBS": "1"}]


def test_a_variable_that_does_not_reach_the_build_is_tried_once(paper):
    own = "Using envvar MAX_JOBS (16) as the number of workers..."
    outcome = paper.install(lambda names: stop("build", own, KILLED))
    assert outcome["dropped"] == [
        "MAX_JOBS=8 has no effect, and is dropped: a build sets MAX_JOBS=16 for itself"
    ]
    assert len(paper.runs) == 2


def test_the_environment_keeps_a_variable_unless_the_user_sets_it(tmp_path, monkeypatch):
    environment = Environment(tmp_path, tmp_path)
    monkeypatch.delenv("MAX_JOBS", raising=False)
    entering.machine_variables(environment, {"MAX_JOBS": "2"})
    assert entering.machine_variables(environment, {}) == {"MAX_JOBS": "2"}
    monkeypatch.setenv("MAX_JOBS", "6")
    assert entering.machine_variables(environment, {}) == {}
