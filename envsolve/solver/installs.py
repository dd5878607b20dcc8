"""Which folders of the repo are built, and in what order."""

from envsolve.plan import Install
from envsolve.solver.space import Problem


def installs_for(p: Problem) -> tuple[Install, ...]:
    """What the authors say to install, in their order, then any other folder with an extension."""
    asked = {package.path: package.editable for package in p.project.needs.local_packages}
    extensions = [e for e in p.project.builds.extensions if e.built]
    folders = [*asked, *(e.package for e in extensions if e.package)]
    jit = any(e.kind in ("jit", "inline") for e in extensions)
    installs = []
    for folder in dict.fromkeys(folders):
        own = [e for e in extensions if e.package == folder]
        installs.append(
            Install(
                path=folder,
                # A JIT build reads its sources where they lie, and a wheel may leave them out.
                editable=asked.get(folder, False) or (jit and not own),
                cuda=any(e.cuda for e in own),
                includes=tuple(dict.fromkeys(path for e in own for path in e.relative_includes)),
                options=tuple(dict.fromkeys(option for e in own for option in e.options)),
            )
        )
    return tuple(installs)
