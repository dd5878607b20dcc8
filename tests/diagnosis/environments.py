"""An environment with wheels unpacked into it, and an index to repair it from."""

import datetime
import functools
import http.server
import json
import threading
import zipfile

from msgspec.structs import replace

import envsolve
from envsolve.model import events
from envsolve.model.failures import Failure
from envsolve.repair import changes
from envsolve.repair.attempts import Attempt
from envsolve.repair.repairers import ChangeSearch
from envsolve.setup.environment import Environment
from tests import index as files


class _Dated(http.server.SimpleHTTPRequestHandler):
    """Lists a project as PyPI does, with the dates and Pythons of `server.about`."""

    def do_GET(self):
        self.server.paths.append(self.path)
        folder = self.server.root / self.path.strip("/")
        if not folder.is_dir():
            super().do_GET()
            return
        listed = [
            {"filename": f.name, "url": f.name, "hashes": {}, **self.server.about[f.name]}
            for f in folder.iterdir()
        ]
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps({"files": listed}).encode())

    def log_message(self, *words):
        pass


def search_for(plan, prefix, *failures, **more):
    """The search for changes, after an attempt in `prefix` that ended with these failures."""
    environment, log = Environment(prefix, prefix), prefix / "install.log"
    return ChangeSearch(
        Attempt(plan=plan, environment=environment, log=log, failures=failures, **more)
    )


def proposed(search):
    return list(search.propose(lambda change: True))


class Sandbox:
    def __init__(self, folder):
        self.repo, self.prefix, self.root = (folder / name for name in ("repo", "env", "index"))
        self.site = self.prefix / "lib/python3.10/site-packages"
        for made in (self.repo, self.site, self.prefix / "envsolve"):
            made.mkdir(parents=True)
        handler = functools.partial(_Dated, directory=self.root)
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.server.root, self.server.about, self.server.paths = self.root, {}, []
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.said = []

    def publish(self, name, version, code, *requires, date="2020-01-01", python=None, **more):
        """`code` is {path: text}, or the text of the package's `__init__.py`."""
        code = {f"{name}/__init__.py": code} if isinstance(code, str) else code
        if more.pop("sdist", False):
            path = files.publish_sdist(self.root, name, version, code)
        else:
            path = files.publish(self.root, name, version, *requires, files=code, **more)
        uploaded = date and f"{date}T00:00:00Z"
        self.server.about[path.name] = {"upload-time": uploaded, "requires-python": python}
        return path

    def install(self, *words, **more):
        with zipfile.ZipFile(self.publish(*words, **more)) as archive:
            archive.extractall(self.site)

    def plan(self, source="", requirements="", **flags):
        (self.repo / "train.py").write_text(source)
        (self.repo / "requirements.txt").write_text("torch\n" + requirements)
        flags |= {"gpu": "sm_86", "python": "3.10", "torch": "2.1", "platform": "linux-64"}
        plan = envsolve.resolve(self.repo, sources="pypi,conda-forge", **flags)
        return replace(plan, repo_date=datetime.date(2022, 1, 1))

    def search(self, plan, *problems):
        place = {"file": "train.py", "line": 1, "detail": ""}
        return search_for(plan, self.prefix, *(Failure(**place | one) for one in problems))

    def changes(self, plan, *problems):
        with events.heard_by(lambda event: self.said.append(event.text)):
            return proposed(self.search(plan, *problems))

    def repairs(self, plan, *problems):
        return [change.requirement for change in self.changes(plan, *problems)]

    def request_after(self, plan, *problems):
        return changes.applied(self.changes(plan, *problems), plan.request)[0]

    def suggested(self, plan, *problems):
        assert self.changes(plan, *problems) == []
        return self.search(plan, *problems).suggestions()
