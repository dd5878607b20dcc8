"""READMEs and install guides: their commands, and the versions that their sentences name."""

import re

from msgspec.structs import replace

from envsolve.scanning.needs import markup, prose, requirement, specs
from envsolve.scanning.needs.findings import Findings, Form, Place
from envsolve.scanning.needs.layout import folder_of
from envsolve.scanning.needs.names import normal
from envsolve.scanning.needs.shell import Shell

_SETUP = re.compile(
    r"install|require|depend|set[ -]?up|environment|prerequi|get(ting)? started|quick ?start"
    r"|\bbuild|compil|\benv\b|安装|环境|依赖"
)
_HISTORY = re.compile(
    r"\b(news|updates?|change ?log|history|to-?do|roadmap|faq|troubleshoot\w*|known issues"
    r"|citation|acknowledg\w+|contribut\w+|results?|benchmarks?|rocm|amd|mac ?os|cpu[ -]only)\b"
)
_OPTIONAL = re.compile(
    r"optional|\bif (you|your|the|it|there|using)\b|^\W*(to use|or\b|alternatively)|in case"
    r"|\bfor (development|visuali[sz]ation|testing)|only (needed|required|for)"
)
_REQUIRED = re.compile(r"requir|depend|\bneeds?\b|based on|built (on|with)|compatible|works? with")
_BULLET = re.compile(r"(?:[-*+>|]|\d+[.)])\s+")
_LISTED = re.compile(
    r"([a-z][\w.-]*) ?\(?([<>=~]=? ?\d[\w.]*(?:, ?<=? ?\d[\w.]*)?|v?\d+\.[\d.]*\d)?\)?"
)


class Reader:
    """Reads one document from top to bottom. A `guide` is about installing from its first line."""

    def __init__(self, found: Findings, place: Place, *, guide: bool, main: bool) -> None:
        self._found, self._place = found, place
        self._guide, self._main = guide, main
        self._shell = Shell(found, folder_of(place.file))
        self._headings: list[tuple[int, str]] = []
        self._lead = ""  # the sentence that introduces the present list or block
        self._comment = ""  # the comment above the present command
        self._tested: dict[str, tuple[Place, list[str]]] = {}

    def read(self) -> None:
        lines = list(markup.lines(self._found.tree.text(self._place.file)))
        has_setup = any(line.heading and _SETUP.search(line.text.lower()) for line in lines)
        for line in lines:
            if line.heading:
                self._enter(line)
            titles = " / ".join(title for _, title in self._headings)
            # The first heading is the project's name, and may hold any word.
            below_title = titles.partition(" / ")[2] if self._has_title(lines) else titles
            if _HISTORY.search(below_title):
                continue
            in_setup = self._guide or bool(_SETUP.search(below_title or titles))
            if in_setup or self._main:
                aside = "optional" in titles or (has_setup and not in_setup)
                self._read_line(line, in_setup, aside)
        for name in ("python", "torch", "cuda"):
            if name in self._tested:
                place, versions = self._tested[name]
                self._found.state(name, specs.any_of(versions), place, Form.TESTED)

    def _has_title(self, lines: list[markup.Line]) -> bool:
        return bool(self._headings) and self._headings[0][0] == 1 and len(lines) > 1

    def _enter(self, line: markup.Line) -> None:
        outer = [heading for heading in self._headings if heading[0] < line.heading]
        self._headings = [*outer, (line.heading, prose.plain(line.text)[:200])]
        self._lead = self._comment = ""
        self._shell.new_section()

    def _read_line(self, line: markup.Line, in_setup: bool, aside: bool) -> None:
        place = self._place.at(line.number)
        bullet = _BULLET.match(line.text)
        body = line.text[bullet.end() :] if bullet else line.text
        text = prose.plain(body)
        is_command = bool(
            re.match(r"[$>!% ]*(\w+=\S+ )*(pip|conda|mamba|python3? |cd |git )", body)
        )
        is_command &= not re.match(r"python3? *[\d(<>=v≥]", body)
        if line.code and (not body or body.startswith("#")):
            self._comment = text
        cues = (self._lead, self._comment) if line.code or is_command else (text,)
        optional = aside or any(_OPTIONAL.search(cue) for cue in cues)
        here = replace(place, optional=place.optional or optional)
        if line.code or is_command:
            self._shell.run(body, here)
        else:
            for command in re.findall(r"`+([^`]+)`", body) or [body]:
                self._shell.run(command, here)
        if is_command or re.match(r"\[[ x]\]", body) or re.search(r"(pip3?|conda) install", text):
            text = "" if is_command or line.code else re.split(r"pip3? |conda |^\[?[ x]\]", text)[0]
        if line.code and not (in_setup and re.match(r"(py)?torch|python|cuda|#.*tested", text)):
            return
        if in_setup and not line.heading and (bullet or line.code):
            self._read_listed(text, here)
        if not re.match(r"\[[ x]\]|\W*20\d\d[-/.]", body):
            self._read_versions(line, text, place, in_setup, bool(bullet))
        if not (line.code or is_command) and (not bullet or body.endswith(":")):
            self._lead, self._comment = text, ""
        elif bullet and not prose.says_tested(self._lead):
            self._lead, self._comment = text, ""

    def _read_listed(self, text: str, place: Place) -> None:
        """An item that is only the name of a well-known package, perhaps with a version."""
        if item := _LISTED.fullmatch(text):
            name, version = normal(item[1]), item[2] or ""
            name = self._found.names.from_conda.get(name, name)
            if name != "torch" and self._found.names.knows(name):
                spec = specs.loose(version) if "opencv" not in name else ""
                requirement.add(self._found, name + spec, place)

    def _read_versions(
        self, line: markup.Line, text: str, place: Place, in_setup: bool, item: bool
    ) -> None:
        title = self._headings[-1][1] if self._headings else ""
        tested = (item or line.code) and prose.says_tested(f"{self._lead} {title}")
        starts = re.match(r"(py)?torch|python|cuda", text) and (item or len(text) < 60)
        first_heading = line.heading and line.number <= 3
        cued = prose.says_tested(text) or _REQUIRED.search(text)
        if not (in_setup or tested or starts or first_heading or cued):
            return
        for mention in prose.mentions(text, tested):
            self._found.imply_cuda(mention.local, place)
            if mention.form == Form.TESTED and mention.versions:
                self._tested.setdefault(mention.name, (place, []))[1].extend(mention.versions)
            else:
                self._found.state(mention.name, mention.spec, place, mention.form)
