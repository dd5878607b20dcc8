"""The authors' documents, scripts and Dockerfiles: which to read, and how far to trust each."""

import re

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.probe import notebook
from envsolve.scanning.dependencies import cues, docs, specs
from envsolve.scanning.dependencies.findings import MAX_LINE_CHARS, Findings, Form, Place, Trust
from envsolve.scanning.dependencies.layout import folder_of, name_of, nearest
from envsolve.scanning.dependencies.pip import logical_lines
from envsolve.scanning.dependencies.shell.interpreter import Shell

DOCUMENT = lazy.compile(r".*\.(md|markdown|rst|html?)|(.*/)?(readme|install)(\.txt)?", re.I)
_GUIDE = lazy.compile(r"install|setup|set_up|environment|requirements|build(?!_data)|windows|linux")
_NOT_INSTRUCTIONS = lazy.compile(
    r"licen[cs]e|change|history|news|contribut|conduct|release|faq|log"
)
_TRANSLATION = lazy.compile(r"(^|[/._-])(zh|cn|ch|ja|jp|ko|kr|ru|chinese)([/._-]|$)")
_SCRIPT = lazy.compile(
    r".*(install|setup|env|prepare|build|make|compile)[^/]*\.(sh|bash|bat|cmd|ps1)"
)
_MAKES_ENVIRONMENT = lazy.compile(
    r"conda (env )?create|virtualenv -|-m venv |install [^\n]{0,80}\b((py)?torch|tensorflow)\b"
)
_PREPARES = lazy.compile(r"\b(pip3?|conda|mamba|mim) .*install|git clone|setup\.py|^cd ")
_MAX_DOCUMENTS = 40
_VERSION = r"(\d{1,2}\.\d{1,2}(?:\.\d{1,2})?)\b"


def read_all(found: Findings, projects: list[str]) -> None:
    """Read the docs and scripts of `projects`: the root, and subprojects that count as it."""
    own = [path for path in found.tree.files if not found.layout.is_vendored(path)]
    documents = [p for p in own if DOCUMENT.fullmatch(p)]
    documents = [p for p in documents if not _NOT_INSTRUCTIONS.search(name_of(p))]
    documents = [p for p in documents if not _TRANSLATION.search(p.lower())] or documents
    reader = _Documents(found, documents, projects)
    readmes = [path for path in documents if name_of(path).startswith("readme")]
    for folder in projects:
        for path in nearest([path for path in readmes if folder_of(path) == folder], 1):
            reader.read(path, trusted=True, usage=True)
    reader.read_linked()
    reader.read_the_rest()
    _read_scripts(found, own, projects, reader.done)


def read_notebook(found: Findings, path: str) -> None:
    """Read what a notebook installs, with `%pip install` and the like."""
    place = Place(path, Trust.DOCS, found="docs", installing=True)
    lines, begun = [], ""
    for number, text in notebook.commands(found.tree.text(path)):
        text, begun = begun + text.replace("{sys.executable}", "python"), ""
        if text.endswith("\\"):
            begun = text[:-1] + " "
        elif _PREPARES.search(text):
            lines.append((text.strip(), place.at(number)))
    if lines:
        Shell(found, folder_of(path), folder_of(path)).run(lines)


def documented_folders(found: Findings) -> list[str]:
    """Return the folders whose own README makes an environment for their code."""
    layout = found.layout
    readmes = (p for p in found.tree.files if name_of(p) == "readme.md" and 0 < p.count("/") < 3)
    return [
        folder_of(path)
        for path in nearest([path for path in readmes if not layout.is_vendored(path)])
        if _MAKES_ENVIRONMENT.search(found.tree.text(path))
        and layout.has_code(folder_of(path))
        and not layout.is_project(folder_of(path))
    ]


class _Documents:
    def __init__(self, found: Findings, documents: list[str], projects: list[str]) -> None:
        self.done: list[str] = []
        self._found, self._documents, self._projects = found, set(documents), projects
        self._links: list[tuple[str, Place]] = []
        self._pages = {name_of(p).partition(".")[0]: p for p in reversed(nearest(documents, 500))}

    def read(self, path: str, *, trusted: bool, usage: bool) -> None:
        """Read one document. The commands of one that is not `trusted` are optional."""
        found, folder = self._found, folder_of(path)
        if path in self.done or len(self.done) >= _MAX_DOCUMENTS:
            return
        self.done.append(path)
        readme = name_of(path).startswith("readme")
        platform = cues.platform_of_file(path)
        foreign = found.in_other_subproject(path)
        place = Place(
            path,
            Trust.ASIDE if foreign or (readme and not trusted) else Trust.DOCS,
            optional=foreign or not trusted,
            found="docs",
            platform="" if platform == "linux" else platform,
            usage=usage and not foreign,
            lasting=trusted or not (readme or foreign),
        )
        reader = docs.DocumentReader(found, place, guide=_is_guide(path), main=readme)
        if foreign:  # only its steps are kept, for an entry that may need one
            with found.forgetting(claims=True):
                reader.read()
        else:
            reader.read()
            targets = ((self._target(folder, link), where) for link, where in reader.links)
            self._links += [(target, where) for target, where in targets if target]

    def _target(self, folder: str, link: str) -> str | None:
        """The document that a link leads to: by its path, on the repo's page, or on its site."""
        if page := re.search(r"readthedocs.*/([\w-]+)\.html", link):
            named = self._found.is_named(link.partition("//")[2].partition(".")[0])
            return self._pages.get(page[1].lower()) if named else None
        if hosted := re.search(r"/([\w.-]+)/(?:blob|tree)/[^/]+/(.*)", link):
            folder, link = ".", hosted[2] if self._found.is_named(hosted[1]) else ":"
        layout = self._found.layout
        forms = (link.lstrip("/"), f"{link.lstrip('/')}/README.md")
        paths = (layout.find(base, form) for base in (folder, ".") for form in forms)
        return next((path for path in paths if path in self._documents), None)

    def read_linked(self) -> None:
        while self._links:
            links, self._links = self._links, []
            for path, where in sorted(links, key=lambda link: not _is_guide(link[0])):
                readme = name_of(path).startswith("readme")
                told = where.installing and not where.optional
                alone = not self._found.installs and not readme
                guide = _is_guide(path) and where.file == self.done[0]
                self.read(path, trusted=told or alone or guide, usage=True)

    def read_the_rest(self) -> None:
        """Read the pages that nothing links to. They may be stale, so they only fill a gap."""
        found, layout = self._found, self._found.layout
        alone, idle = not found.installs, not any(c.kind == "run" for c in found.commands)
        has_readme = bool(self.done)
        for path in sorted(nearest(list(self._documents)), key=lambda p: not _is_guide(p)):
            folder, readme = folder_of(path), name_of(path).startswith("readme")
            if found.tree.is_untracked(path):  # the user's own notes
                continue
            if folder in self._projects or re.match(r"docs?(/|$)", folder.lower()):
                if not (readme and has_readme):
                    beside = folder in self._projects and _is_guide(path)
                    self.read(path, trusted=alone or beside, usage=idle)
                continue
            of_a_project = layout.is_project(folder) or (path.count("/") == 1 and not has_readme)
            if of_a_project and (readme or _is_guide(path)) and not layout.is_side(path):
                self.read(path, trusted=not has_readme, usage=not has_readme)


def _is_guide(path: str) -> bool:
    """Whether its name, or for a README its folder's, says that it is about installing."""
    in_folder = "/" in path and name_of(path).startswith("readme")
    return bool(_GUIDE.search(name_of(folder_of(path) if in_folder else path)))


def _read_scripts(
    found: Findings, own: list[str], projects: list[str], documents: list[str]
) -> None:
    """Read the scripts that nothing calls. They count if the docs name them, or say no more."""
    alone = not found.installs
    for path in nearest([path for path in own if _SCRIPT.fullmatch(path.lower())]):
        folder = folder_of(path)
        if found.script_reads[path, False] or found.script_reads[path, True]:
            continue
        if found.layout.is_side(path) or found.in_other_subproject(path):
            continue
        place = Place(path, Trust.ASIDE, optional=True, found="docs")
        if folder in projects and re.match(r"install|setup|create_env|env", name_of(path)):
            if alone or any(name_of(path) in found.tree.text(d).lower() for d in documents[:1]):
                place = replace(place, trust=Trust.DOCS, optional=False, installing=True)
            else:
                place = replace(place, trust=Trust.SPARE)
        if cues.platform_of_file(path) != "other":
            start = "." if re.fullmatch(r"scripts?|tools", folder) else folder
            Shell(found, start, folder).run_file(place)


def read_dockerfile(found: Findings, place: Place) -> None:
    """Read the versions in the base image's tag, and the commands that it runs."""
    shell = Shell(found, ".", folder_of(place.file))
    folders = shell.state.folders
    for number, line in logical_lines(found.tree.text(place.file)):
        instruction, rest = [*line[:MAX_LINE_CHARS].split(None, 1), "", ""][:2]
        here = place.at(number)
        match instruction.upper():
            case "FROM":
                _read_image(found, shell.state.text(rest[:300]).lower(), here)
            case "ARG" | "ENV" as keyword:
                assignment = rest if "=" in rest else rest.replace(" ", "=", 1)
                shell.run([(f"{'export' if keyword == 'ENV' else 'local'} {assignment}", here)])
            case "WORKDIR":
                folders.change(shell.state.text(rest))
            case "RUN":
                shell.run([("( " + re.sub(r"^(--\S+\s+)+", "", rest) + " )", here)])


def _read_image(found: Findings, image: str, place: Place) -> None:
    # NVIDIA's PyTorch images are tagged by month, as in 23.03, which says no version.
    if (torch := re.search(rf"torch[:-]?{_VERSION}", image)) and torch[1][1] == ".":
        found.state("torch", specs.series(torch[1]), place)
    if cuda := re.search(rf"cuda(?:gl)?[:-]?{_VERSION}", image):
        found.state("cuda", specs.series(cuda[1]), place)
    if python := re.search(r"\bpy(?:thon)?:?(3\.\d{1,2})\b", image):
        found.state("python", specs.series(python[1]), place, Form.IMPLIED)
