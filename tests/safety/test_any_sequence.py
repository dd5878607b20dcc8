"""Over random days of use, nothing is lost, nothing stale is ready, and no state is a dead end."""

import ctypes
import itertools
import json
import os
import re
import shutil
import threading
import time

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from envsolve.setup import making
from envsolve.setup.environment import environment_of
from tests.safety.stand_ins import FLAGS, LIBRARY, SITE, commit, git, install, package
from tests.support import OLD_KERNEL, REPO, cli

GPUS = st.sampled_from(["RTX 3090", "A100", "RTX 5090"])  # the last needs another torch
MY_PACKAGE = f".envsolve/env/{SITE}/my_package.py"
STOPS = ["fail in conda", "fail in steps", "kill in conda", "kill in steps"]


class Days(RuleBasedStateMachine):
    def __init__(self, repo):
        super().__init__()
        self.repo, self.numbers = repo, itertools.count()
        commit(repo)
        assert cli("resolve", repo, *FLAGS).exit_code == 0
        self.typed = {}  # each word that the user typed, and the file that must hold it
        self.committed = set()
        self.left = {}  # the files of a repo that was copied
        self.working = False  # whether a finished environment holds the user's own package
        self.answer = 1  # what the library's header says

    def _word(self, name):
        self.typed[word := f"mine{next(self.numbers)}_"] = name
        return word

    @rule(gpu=GPUS)
    def resolve(self, gpu):
        assert cli("resolve", self.repo, "--gpu", gpu).exit_code == 0

    @rule(recreate=st.booleans())
    def install(self, recreate):
        result = install(self.repo, *["--recreate"] * recreate)
        assert result.exit_code == 0 or (not recreate and "--recreate" in result.stderr)
        if result.exit_code == 0:
            assert "AT_CHECK" not in (self.repo / "op.cu").read_text()
            assert recreate or self._environment_is_whole()
            assert self._is_ready()
            package(self.repo / ".envsolve/env", "my_package")
            self.working = True

    def _is_ready(self):
        return json.loads(cli("status", self.repo, "--json").stdout)["ready"]

    @rule()
    def edit_the_header(self):
        self.answer += 1
        (self.repo / "lib/n.h").write_text(f"#define N {self.answer}\n")

    @rule(name=st.sampled_from(["version.py", "lib/job.o", "lib/n.h"]))
    def edit_during_a_build(self, name):
        started, go = (self.repo.with_name(f"mark{next(self.numbers)}") for _ in range(2))

        def edit():
            while not (started.exists() or go.exists()):
                time.sleep(0.01)
            if name == "lib/n.h":
                self.edit_the_header()
            else:
                self._append(name)
            go.touch()

        os.environ["ENVSOLVE_DURING"] = f"touch {started}; until [ -e {go} ]; do sleep .01; done"
        editor = threading.Thread(target=edit)
        editor.start()
        try:
            result = install(self.repo, "--recreate")
        finally:
            del os.environ["ENVSOLVE_DURING"]
            go.touch()
            editor.join()
        assert (result.exit_code, started.exists(), self._is_ready()) == (0, True, True)
        self.working = False

    @rule(name=st.sampled_from(["notes.txt", "runs/best.pth", "bin/mine"]))
    def keep_a_file_in_the_prefix(self, name):
        if self.working and not (self.repo / ".envsolve/env").is_symlink():
            self._append(f".envsolve/env/{name}")

    @rule()
    def clean(self):
        assert cli("clean", self.repo, "--yes").exit_code == 0
        assert not (self.repo / "lib/libk.so").exists()
        self.working = False

    @rule(works=st.booleans())
    def add(self, works):
        before, name = self._is_ready(), f"package{next(self.numbers)}"
        if not self.working:
            return
        os.environ["STOP"] = "" if works else "fail in steps"
        try:
            added = cli("add", "--out", self.repo, name).exit_code == 0
        finally:
            del os.environ["STOP"]
        assert added == works or not before
        assert added == (name in (self.repo / ".envsolve/envsolve.json").read_text())
        assert self._is_ready() == (added or before)

    @rule(stop=st.sampled_from(STOPS))
    def interrupt(self, stop):
        before = self._is_ready()
        os.environ["STOP"] = stop
        try:
            assert install(self.repo, "--recreate").exit_code == 1
        finally:
            del os.environ["STOP"]
        if stop.startswith("kill"):  # the next run puts the earlier environment back first
            out = self.repo / ".envsolve"
            with making.held(out, environment_of(out), self.repo):
                pass
        assert self._is_ready() == before

    @rule(place=st.integers(1, 4), how=st.sampled_from(["insert", "append", "hazard"]))
    def edit(self, place, how):
        lines, word = (self.repo / "op.cu").read_text().splitlines(), self._word("op.cu")
        if how == "append":
            lines[min(place, len(lines) - 1)] += f" // {word}"
        else:
            lines.insert(place, f"void {word}() {{ {'AT_CHECK(1);' * (how == 'hazard')} }}")
        (self.repo / "op.cu").write_text("\n".join([*lines, ""]))

    @rule(
        name=st.sampled_from(["notes.txt", "patches/notes.md", "companions/mine.txt", "pixi.toml"])
    )
    def keep_a_file_beside_the_plan(self, name):
        self._append(f".envsolve/{name}")

    def _append(self, name):
        (self.repo / name).parent.mkdir(exist_ok=True)
        with (self.repo / name).open("a") as file:
            file.write(f"# {self._word(name)}\n")

    @rule()
    def commit(self):
        commit(self.repo, "2026-06-30")
        self.committed = set(self.typed)

    @rule()
    def check_out(self):
        git(self.repo, "checkout", "op.cu")
        self.typed = {w: f for w, f in self.typed.items() if f != "op.cu" or w in self.committed}

    @rule()
    def undo(self):
        result = install(self.repo, "--undo-patches")
        assert result.exit_code == 0 or "cannot be taken back" in result.stderr

    @rule(move=st.booleans(), space=st.booleans())
    def copy_or_move(self, move, space):
        place = self.repo.with_name(f"repo{' ' * space}{next(self.numbers)}")
        if move:
            self.repo = self.repo.rename(place)
            return
        own = [self.repo / "op.cu", *self.repo.glob(MY_PACKAGE), *self.repo.glob("lib/*")]
        self.left |= {path: path.read_bytes() for path in own}
        self.repo, self.working = shutil.copytree(self.repo, place, symlinks=True), False

    def _environment_is_whole(self):
        return not self.working or (self.repo / MY_PACKAGE).exists()

    @invariant()
    def nothing_is_lost(self):
        kept = "".join(path.read_text() for path in self.repo.glob(".envsolve/kept/*"))
        for word, name in self.typed.items():
            assert word in (self.repo / name).read_text() + kept
        assert {path: path.read_bytes() for path in self.left} == self.left
        assert self._environment_is_whole()

    @invariant()
    def ready_is_never_stale(self):
        if self._is_ready():
            fresh = self.repo.with_name(f"lib{next(self.numbers)}.so")  # dlopen goes by the name
            library = ctypes.CDLL(shutil.copy(self.repo / "lib/libk.so", fresh))
            assert library.answer() == self.answer

    def teardown(self):
        self.install(recreate=True)
        self.nothing_is_lost()
        assert cli("resolve", self.repo).exit_code == 0
        assert cli("resolve", self.repo, "--check").exit_code == 0
        words = re.findall(r"mine\d+_", (self.repo / "op.cu").read_text())
        assert len(words) == len(set(words))


def test_any_sequence(make_repo):
    names = (f"{number}/repo" for number in itertools.count())
    run_state_machine_as_test(
        lambda: Days(make_repo(REPO | LIBRARY | {"op.cu": OLD_KERNEL + "// last\n"}, next(names))),
        settings=settings(
            max_examples=int(os.environ.get("SEQUENCES", 8)),
            stateful_step_count=12,
            phases=[Phase.generate],
        ),
    )
