"""The versions of other OpenMMLab packages that one of them, or a copy of it, asserts on import."""

import re

from envsolve.kb import Knowledge
from envsolve.model import lazy
from envsolve.model.project import Evidence, Requirement
from envsolve.model.versions import both
from envsolve.scanning.tree import Tree

_BOUND = lazy.compile(
    r"""(?im)^(mm\w+?)_(min|max)(?:imum_version)? = ['"](\d+(?:\.\d+)+(?:rc\d+)?)['"]"""
)


def asserted(text: str, kb: Knowledge) -> dict[str, str]:
    """The spec for each member, from the text of an `__init__.py`."""
    names = {member.module: member.name for member in kb.members.values()}
    specs: dict[str, str] = {}
    bounds = {(m.lower(), end.lower()): version for m, end, version in _BOUND.findall(text)}
    for (module, end), version in bounds.items():
        test = re.search(rf"(?i)(<=?)\s*(?:\w+\()?{module}_max", text)
        if (name := names.get(module)) and test:
            # Versions are compared as lists, and [1, 3, 0] is past [1, 3].
            top = test[1] if version.count(".") > 1 else "<"
            specs[name] = both(specs.get(name, ""), (">=" if end == "min" else top) + version)
    return specs


def asserted_limits(tree: Tree) -> tuple[Requirement, ...]:
    """What the packages at the top of a tree assert, as constraints."""
    paths = (path for path in tree.files if re.fullmatch(r"mm\w+/__init__\.py", path))
    return tuple(
        Requirement(name=name, spec=spec, evidence=Evidence(path, 1))
        for path in paths
        for name, spec in asserted(tree.text(path), Knowledge()).items()
    )
