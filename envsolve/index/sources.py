"""Fetching a dependency's source into the user's cache. It needs no plan."""

import base64
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from envsolve.model.errors import EnvsolveError

_OTHER_CHECKOUT = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def cache() -> Path:
    home = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME")
    folder = Path(home or Path.home() / ".cache", "envsolve", "sources")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def public(text: str) -> str:
    """Without the password or token of any http URL in it."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


def split_git(url: str) -> tuple[str, str, str]:
    """The repo, the ref and the package's folder, of `git+URL@REF#subdirectory=FOLDER`."""
    address, _, fragment = re.sub(r"^git\+", "", url).partition("#")
    parts = re.fullmatch(r"((?:\w+://[^/]*|[^/:@]+@[^/:]+:)?[^@]*)(?:@(.*))?", address, re.DOTALL)
    folder = parse_qs(fragment).get("subdirectory", ["."])[0].strip("/") or "."
    return (parts[1], unquote(parts[2] or ""), folder) if parts else (address, "", folder)


def git(folder: Path, *arguments: str) -> str:
    if not shutil.which("git"):
        raise EnvsolveError("a dependency comes from a git repo, and git is not installed.")
    env = {name: value for name, value in os.environ.items() if name not in _OTHER_CHECKOUT}
    done = subprocess.run(
        ["git", "-c", "core.autocrlf=false", "-c", "core.longpaths=true", *arguments],
        cwd=str(folder),
        env=dict(env, GIT_TERMINAL_PROMPT="0"),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        said = next((line for line in lines if line.strip() and not line.startswith("warning")), "")
        raise EnvsolveError(public(f"git {arguments[0]} failed: {said or 'no such ref'}"))
    return done.stdout.decode(errors="replace").strip()


class Clone:
    """A repo's history, fetched when it is first needed and dropped at the end of the `with`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._scratch = tempfile.TemporaryDirectory(prefix=".fetch-", dir=str(cache()))

    def __enter__(self) -> "Clone":
        return self

    def __exit__(self, *error: object) -> None:
        self._scratch.cleanup()

    def _history(self) -> Path:
        folder = Path(self._scratch.name, "repo")
        if not folder.exists():
            git(folder.parent, "clone", "-qn", "--filter=blob:none", "--", self.url, folder.name)
        return folder

    def commit(self, ref: str, as_of: str = "") -> str:
        """What `ref` names. A branch is taken as it was at the end of the day `as_of`."""
        if re.fullmatch("[0-9a-f]{40}", ref):
            return ref
        if ref.startswith("-"):
            raise EnvsolveError(f"{ref!r} is not a branch, tag or commit.")
        folder, branch = self._history(), f"refs/remotes/origin/{ref or 'HEAD'}"
        if git(folder, "for-each-ref", branch):
            until = f"--until={as_of}T23:59:59Z"
            dated = as_of and git(folder, "rev-list", "-1", "--first-parent", until, branch)
            return dated or git(folder, "rev-parse", branch)
        if ref.startswith("refs/"):  # such as a pull request's, which a clone leaves out
            git(folder, "fetch", "-q", "origin", f"+{ref}:{ref}")
        return git(folder, "rev-parse", "-q", "--verify", f"{ref or 'HEAD'}^{{commit}}")

    def later(self, commit: str) -> list[str]:
        """The commits of the default branch since that one, oldest first."""
        span = f"{commit}..refs/remotes/origin/HEAD"
        return git(self._history(), "rev-list", "--first-parent", "--reverse", span).split()

    def checkout(self, commit: str) -> Path:
        """The commit's files, in the cache. A submodule that cannot be had stays empty."""
        root = cache() / commit
        if not root.exists():
            folder = self._history()
            try:
                git(folder, "checkout", "-qf", commit, "--")
            except EnvsolveError:  # it is on no branch
                git(folder, "fetch", "-q", "origin", commit)
                git(folder, "checkout", "-qf", commit, "--")
            draft = folder.with_name(commit)
            shutil.copytree(str(folder), str(draft), symlinks=True)
            if not root.exists():  # another run may have finished first
                draft.rename(root)
        return root


def fill_submodules(root: Path) -> dict[str, str]:
    """Fetch those that are empty. The result says why, for each that stays so."""
    modules = root / ".gitmodules"
    text = modules.read_text(encoding="utf-8", errors="replace") if modules.is_file() else ""
    failed = {}
    for path in re.findall(r"(?m)^\s*path\s*=\s*(.+?)\s*$", text):
        if (root / path).is_dir() and os.listdir(str(root / path)) in ([], [".git"]):
            try:
                git(root, "submodule", "update", "--init", "--recursive", "--force", "--", path)
            except EnvsolveError as failure:
                failed[path] = str(failure)
    return failed


def file_name(url: str) -> str:
    return re.sub(r"[^\w.+!-]", "_", unquote(urlsplit(url).path).rpartition("/")[2])


def link_folders(pip: dict[str, str]) -> list[Path]:
    """The folders among pip's `find-links`."""
    from urllib.request import url2pathname  # slow to import, and `resolve` never needs it

    links = pip.get("find-links", "").split()
    paths = (url2pathname(urlsplit(x).path) if x.startswith("file:") else x for x in links)
    return [Path(path) for path in paths if os.path.isdir(path)]


def download(url: str, sha256: str, pip: dict[str, str]) -> Path:
    """The archive, in the cache, in a folder named for its hash. `pip` is pip's configuration."""
    import ssl
    from urllib.request import Request, urlopen

    name = file_name(url)
    if sha256 and (cache() / sha256 / name).exists():
        return cache() / sha256 / name
    supplied = [
        folder / name for folder in link_folders(pip) if sha256 and (folder / name).exists()
    ]
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=str(cache())) as scratch:
        draft, digest = Path(scratch, name), hashlib.sha256()
        address = supplied[0].absolute().as_uri() if supplied else url
        request = Request(public(address), headers={"User-Agent": "envsolve"})
        for name_and_value in _login(address, pip).items():
            request.add_unredirected_header(*name_and_value)
        context = ssl.create_default_context(cafile=os.path.expanduser(pip.get("cert", "")) or None)
        try:
            with urlopen(request, timeout=60, context=context) as got, draft.open("wb") as file:
                for block in iter(lambda: got.read(1 << 20), b""):
                    digest.update(block)
                    file.write(block)
        except OSError as error:
            raise EnvsolveError(public(f"{url} could not be fetched: {error}")) from None
        if sha256 and digest.hexdigest() != sha256:
            raise EnvsolveError(
                f"{public(request.full_url)} is not the planned file: its hash differs."
            )
        target = cache() / digest.hexdigest() / name
        target.parent.mkdir(exist_ok=True)
        draft.replace(target)
    return target


def _login(url: str, pip: dict[str, str]) -> dict[str, str]:
    """As with pip, an index's login serves the links that lead back to its server."""
    indexes = f"{pip.get('index-url', '')} {pip.get('extra-index-url', '')}".split()
    for parts in map(urlsplit, (url, *indexes)):
        if parts.username and public(parts.geturl()).split("/")[:3] == public(url).split("/")[:3]:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            return {"Authorization": "Basic " + base64.b64encode(login).decode()}
    return {}


def top_folder(folder: Path) -> Path:
    """The project's root in an unpacked archive."""
    top = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    return top[0] if len(top) == 1 and top[0].is_dir() else folder
