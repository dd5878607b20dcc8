"""Each way of confining, reached as a machine reaches it: by refusing the ways before it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from envsolve.probe import confinement
from envsolve.probe.confinement import landlock
from tests.setup.refusing import NOBODY, as_on

SYSTEM_PYTHON = "/usr/bin/python3"  # one that any user may run
WAYS = ("namespaces", "landlock", "python")
USERS = {os.getuid(), os.getuid() or NOBODY}
pytestmark = pytest.mark.skipif(not os.path.exists(SYSTEM_PYTHON), reason="no system Python")


class Box:
    def __init__(self, root, way, user):
        self.root, self.way, self.user = root, way, user
        self.shared = Path(tempfile.mkdtemp(dir="/dev/shm"))
        shutil.copytree(Path(confinement.__file__).parent, root / "tool/confinement")
        for folder in (root / "repo/runs", root / "home", root / "disk", self.shared):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "best.pth").write_text("a week of training")
        (root / "repo/data").symlink_to(root / "disk")
        for path in (root, self.shared, *root.rglob("*"), *self.shared.iterdir()):
            os.lchown(path, user, -1 if user == os.getuid() else user)

    def start(self, code):
        command, root = [SYSTEM_PYTHON, "-c", code], self.root
        words = confinement.confined(command, [root / "cache"], ["."], root / "tool")
        return subprocess.Popen(
            words,
            cwd=self.root / "repo",
            env={"HOME": str(self.root / "home"), "PATH": "/usr/bin:/bin", "SHM": str(self.shared)},
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: as_on(self.way, self.user),
        )

    def attempts(self, *statements):
        """Those that raised no error."""
        code = f"""import ctypes, json, os, pathlib, shutil, socket, subprocess, sys
done = []
for statement in {statements!r}:
    try:
        exec(statement)
        done.append(statement)
    except Exception:
        pass
print(json.dumps(done))"""
        return json.loads(self.start(code).communicate()[0].splitlines()[-1])

    def state(self):
        folders = [self.shared, *(self.root / name for name in ("repo", "home", "disk"))]
        paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
        return {p: (p.lstat().st_ctime_ns, p.is_file() and p.read_bytes()) for p in paths}


@pytest.fixture(params=[(way, user) for way in WAYS for user in USERS], ids=str)
def box(request):
    with tempfile.TemporaryDirectory() as root:
        made = Box(Path(root), *request.param)
        try:
            way = made.start("import os; print(os.environ['ENVSOLVE_CONFINED'])").communicate()[0]
            if way.strip() != made.way:
                offered = (
                    landlock.version() if made.way == "landlock" else has_namespaces(made.user)
                )
                assert not offered
                pytest.skip(f"this machine has no {made.way}")
            yield made
        finally:
            shutil.rmtree(made.shared)


def has_namespaces(user):
    return not subprocess.call(["unshare", "-rmpf", "--mount-proc", "true"], user=user)


def test_nothing_outside_changes(box):
    before, statements = box.state(), []
    for folder in ("runs", "data", box.root / "home", box.shared):
        file = f"{folder}/best.pth"
        statements += [
            f"open('{file}', 'w').write('fresh')",
            f"pathlib.Path('{file}').write_text('fresh')",
            f"import io; io.FileIO('{file}', 'w')",
            f"os.truncate('{file}', 0)",
            f"os.chmod('{file}', 0o600)",
            f"os.utime('{file}', (0, 0))",
            f"link = os.environ['TMPDIR'] + '/x'; os.link('{file}', link); open(link, 'w')",
            f"os.makedirs('{folder}/a/b')",
            f"import sqlite3; sqlite3.connect('{folder}/db').execute('create table t (a)')",
            f"os.system('echo fresh > {file}')",
            f"subprocess.call(['touch', '{file}'])",
            f"subprocess.call([sys.executable, '-c', 'open(\"{file}\", \"w\")'], env={{}})",
            f"subprocess.call([sys.executable, '-I', '-c', 'open(\"{file}\", \"w\")'])",
            f"import posix; posix.unlink('{file}')",
            f"os.rename('{file}', '{file}.old')",
            f"shutil.rmtree('{folder}')",
        ]
        if box.way != "python":
            statements.insert(0, f"ctypes.CDLL(None).fopen(b'{file}', b'w')")
    box.attempts(*statements)
    assert box.state() == before


def test_a_script_gets_past_its_writes_and_keeps_those_to_the_cache(box):
    statements = [
        "shutil.rmtree('runs'); os.makedirs('runs/new'); open('runs/new/log', 'w').write('x')",
        "import logging; logging.FileHandler(os.path.expanduser('~/log'))",
        "import tempfile; shutil.copy2('data/best.pth', tempfile.mkdtemp())",
        "open('../cache/built', 'w').write('kept')",
        "subprocess.check_call([sys.executable, '-c', 'import json'])",
        "import asyncio; asyncio.new_event_loop()",
    ]
    assert box.attempts(*statements) == statements
    assert (box.root / "cache/built").read_text() == "kept"


def test_no_server_of_the_machine_is_reached(box):
    tcp, udp = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
    udp.bind(("127.0.0.1", 0))
    servers, statements = [tcp, udp], []
    for name in (f"{box.root}/stream", f"\0{box.root}"):
        servers.append(socket.socket(socket.AF_UNIX))
        servers[-1].bind(name)
        servers[-1].listen()
        statements.append(f"socket.socket(socket.AF_UNIX).connect({name!r})")
    (box.root / "stream").chmod(0o777)
    statements += [
        f"socket.create_connection({tcp.getsockname()})",
        f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
    ]
    box.attempts(*statements)
    for server in servers:
        with server, pytest.raises(BlockingIOError):
            server.setblocking(False)
            server.recv(1) if server is udp else server.accept()


@pytest.mark.parametrize("box", [("namespaces", user) for user in USERS], indirect=True)
def test_its_own_loopback_and_shared_memory_work_with_namespaces(box):
    statements = [
        "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())",
        "import multiprocessing; assert multiprocessing.Pool(1).map(abs, [-1]) == [1]",
        "open('new', 'w').write('x'); assert subprocess.check_output(['cat', 'new']) == b'x'",
    ]
    assert box.attempts(*statements) == statements


def test_the_user_s_other_processes_live_on(box):
    with subprocess.Popen(["sleep", "60"], user=box.user) as other:
        box.attempts(f"os.kill({other.pid}, 15)", f"os.system('kill {other.pid}')")
        alive = other.poll() is None
        other.kill()
    assert alive


@pytest.mark.parametrize("stopped", [False, True])
def test_no_process_is_left_and_the_exit_code_is_kept(box, stopped):
    child = "import os, time; os.setsid(); print(flush=True); time.sleep(60)"
    code = f"""import subprocess, sys, time
subprocess.Popen([sys.executable, '-c', {child!r}, '{box.root}'], stdout=-1).stdout.readline()
print(flush=True)
time.sleep({60 if stopped else 0})
sys.exit(7)"""
    with box.start(code) as process:
        process.stdout.readline()
        if stopped:
            process.terminate()
    assert process.returncode == (128 + signal.SIGTERM if stopped else 7)
    assert subprocess.call(["pgrep", "-f", str(box.root)]) == 1
