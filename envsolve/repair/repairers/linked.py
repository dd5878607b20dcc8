"""For a missing module: the git repo that holds it, among those that the authors link to."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path

from envsolve.index import git
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Plan
from envsolve.scanning.dependencies import read_package
from envsolve.scanning.dependencies.instructions import DOCUMENT
from envsolve.scanning.dependencies.layout import Layout, folder_of, nearest
from envsolve.scanning.dependencies.names import letters
from envsolve.scanning.tree import Tree

_LINK = re.compile(r"https://(?:github|gitlab)\.com/[\w.-]{1,100}/([\w.-]{0,100}\w)")
_SHARED_LETTERS = 5
_MOST_FETCHED = 3


def holder(plan: Plan, module: str) -> tuple[str, str]:
    """Return a requirement for it and where that is linked. Repos are only read, never run."""
    top = module.partition(".")[0]
    links = _alike(Tree(Path(plan.repo)), top) if "vendor" in plan.sources else {}
    for url, place in list(links.items())[:_MOST_FETCHED]:
        try:
            with git.Remote(url) as clone:
                commit = clone.commit("", plan.repo_date)
                tree = Tree(clone.checkout(commit))
            for folder in _packages_with(tree, top):
                if name := read_package(tree, folder)[0]:
                    part = "" if folder == "." else f"#subdirectory={folder}"
                    return f"{name} @ git+{url}{part}", f"{place} links to a repo that holds it"
        except EnvsolveError:
            continue
    return "", ""


def _alike(tree: Tree, module: str) -> dict[str, str]:
    """Return the linked repos that are named like the module, each with the link's place."""
    layout, wanted = Layout(tree), letters(module).replace("pytorch", "").replace("torch", "")
    documents = [p for p in tree.files if DOCUMENT.fullmatch(p) and not layout.is_vendored(p)]
    found: dict[str, tuple[int, str]] = {}
    for path in nearest(documents):
        for number, line in enumerate(tree.text(path).splitlines(), 1):
            for link in _LINK.finditer(line):
                matcher = difflib.SequenceMatcher(None, wanted, letters(link[1]))
                shared = matcher.find_longest_match().size
                if shared >= min(_SHARED_LETTERS, max(len(wanted), 3)):
                    found.setdefault(link[0].removesuffix(".git"), (shared, f"{path}:{number}"))
    return {url: place for url, (_, place) in sorted(found.items(), key=lambda f: -f[1][0])}


def _packages_with(tree: Tree, module: str) -> Iterator[str]:
    """Yield the folders that pip can install, and that hold the module or compile it."""
    own = (f"{module}/__init__.py", f"src/{module}/__init__.py", f"{module}.py")
    scripts = [p for p in tree.files if p.rpartition("/")[2] in ("setup.py", "pyproject.toml")]
    for script in nearest(scripts):
        above = script.removesuffix(script.rpartition("/")[2])
        compiled = re.search(rf"Extension\(\s*(name\s*=\s*)?[\"']{module}[\"'.]", tree.text(script))
        if re.fullmatch(r"[\w./-]*", above) and (compiled or any(above + p in tree for p in own)):
            yield folder_of(script)
