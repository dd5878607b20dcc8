"""READMEs and install guides: their commands, and the versions that their sentences name."""

import re

from msgspec.structs import replace

from envsolve.scanning.dependencies import markup, prose, requirement, specs
from envsolve.scanning.dependencies.findings import Findings, Form, Place, Subject
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.names import normal
from envsolve.scanning.dependencies.shell import Shell

_SETUP = re.compile(
    r"install|require|depend|set[ -]?up|environment|prerequi|\bbuild|compil|\benv\b|安装|环境|依赖"
)
_START = re.compile(r"get(ting)? started|quick ?start")  # its subsections are about anything
_ELSEWHERE = re.compile(
    r"\b(news|updates?|change ?log|history|to-?do|roadmap|faq|troubleshoot\w*|known issues"
    r"|citation|acknowledg\w+|contribut\w+|results?|benchmarks?|rocm|amd|mac ?os|cpu[ -]only)\b"
)
_OPTIONAL = re.compile(
    r"optional|\bif (you|your|the|it|there|using)\b|^\W*(to use|or\b|alternatively)|in case"
    r"|\bfor (development|visuali[sz]ation|testing)|only (needed|required|for)"
)
_REQUIRED = re.compile(r"requir|depend|\bneeds?\b|based on|built (on|with)|compatible|works? with")
_BULLET = re.compile(r"(?:[-*+>|]|\d+[.)])\s+")
_COMMAND = re.compile(r"[$>!% ]*(\w+=\S+ )*(pip3?|conda|mamba|cd|git|python3?) (?![ \d(<>=v≥])")
_DATED_OR_TASK = re.compile(r"\[[ x]\]|\W*20\d\d[-/.]")
_SUBJECT = re.compile(r"(py)?torch|python|cuda")
_LISTED = re.compile(
    r"([a-z][\w.-]*) ?\(?([<>=~]=? ?\d[\w.]*(?:, ?<=? ?\d[\w.]*)?|(?<= )v?\d+\.[\d.]*\d)?\)?"
)
_A_LIST_OF_VERSIONS = 3  # so many in one document are those it supports, not a contradiction


class Reader:
    """Reads one document from top to bottom.

    A `guide` is about installing throughout. Of the others, only a `main` one (a README) is read
    outside its sections on installing.
    """

    def __init__(self, found: Findings, place: Place, *, guide: bool, main: bool) -> None:
        self._found, self._place = found, place
        self._guide, self._main = guide, main
        self._shell = Shell(found, folder_of(place.file))
        self._headings: list[tuple[int, str]] = []
        self._lead = ""  # the sentence that introduces the present list or block
        self._comment = ""  # the comment above the present command
        self._versions: dict[tuple[Subject, Form], list[tuple[Place, prose.Mention]]] = {}

    def read(self) -> None:
        lines = list(markup.lines(self._found.tree.text(self._place.file)))
        has_setup = any(line.heading and _SETUP.search(line.text.lower()) for line in lines)
        in_setup, skipped, aside = self._guide, False, has_setup and not self._guide
        for line in lines:
            if line.heading:
                titles = self._enter(line)
                skipped = bool(_ELSEWHERE.search(titles))
                in_setup = self._guide or bool(
                    _SETUP.search(titles or line.text.lower()) or _START.search(line.text.lower())
                )
                aside = "optional" in titles or (has_setup and not in_setup)
            if not skipped and (in_setup or self._main):
                self._read_line(line, in_setup, aside)
        self._state_versions()

    def _enter(self, line: markup.Line) -> str:
        """Start a section, and return its titles. The document's own may hold any word."""
        title = prose.plain(line.text)[:200]
        is_own = not self._headings and line.heading == 1 and not _SETUP.match(title)
        outer = [heading for heading in self._headings if heading[0] < line.heading]
        self._headings = [*outer, (line.heading, "" if is_own else title)]
        self._lead = self._comment = ""
        self._shell.new_section()
        return " ".join(title for _, title in self._headings).strip()

    def _read_line(self, line: markup.Line, in_setup: bool, aside: bool) -> None:
        place = self._place.at(line.number)
        bullet = _BULLET.match(line.text)
        body = line.text[bullet.end() :] if bullet else line.text
        text = prose.plain(body)
        is_command = bool(_COMMAND.match(body))
        is_code = line.code or is_command
        if line.code and (not body or body.startswith("#")):
            self._comment = text
        cues = (self._lead.rpartition(". ")[2], self._comment) if is_code else (text,)
        optional = place.optional or aside or any(_OPTIONAL.search(cue) for cue in cues)
        here = replace(place, optional=optional)
        for command in [body] if is_code else re.findall(r"`([^`]+)`", body) or [body]:
            self._shell.run(command, here)
        in_table = body.strip("| ").count("|") > 1
        listed = in_setup and (_SUBJECT.match(text) or re.match("#.*tested", text))
        if not (is_command or in_table or _DATED_OR_TASK.match(body)) and (listed or not line.code):
            words = re.split(r"\b(?:pip3?|conda) (?:install|create)", text)[0]
            self._read_versions(line, words, place, in_setup, item=bool(bullet) or line.code)
        if in_setup and bullet:
            self._read_listed(text, here)
        if not is_code and not (bullet and prose.says_tested(self._lead)):
            self._lead, self._comment = text, ""

    def _read_listed(self, text: str, place: Place) -> None:
        """An item that is only the name of a well-known package, perhaps with a version."""
        if len(text) < 80 and (item := _LISTED.fullmatch(text)):
            name, version = normal(item[1]), item[2] or ""
            name = self._found.names.from_conda.get(name, name)
            if self._found.names.knows(name):
                spec = specs.loose(version) if "opencv" not in name else ""
                requirement.add(self._found, name + spec, place)

    def _read_versions(
        self, line: markup.Line, text: str, place: Place, in_setup: bool, *, item: bool
    ) -> None:
        title = self._headings[-1][1] if self._headings else ""
        tested = item and prose.says_tested(f"{self._lead} {title}")
        starts = _SUBJECT.match(text) and (item or len(text) < 60)
        first_heading = line.heading and line.number <= 3
        cued = prose.says_tested(text) or _REQUIRED.search(text)
        if not (in_setup or tested or starts or first_heading or cued):
            return
        for mention in prose.mentions(text, tested):
            self._found.imply_cuda(mention.local, place)
            if mention.versions:
                self._versions.setdefault((mention.name, mention.form), []).append((place, mention))
            else:
                self._found.state(mention.name, mention.spec, place, mention.form)

    def _state_versions(self) -> None:
        for (name, form), mentions in self._versions.items():
            versions = [version for _, mention in mentions for version in mention.versions]
            if form == Form.TESTED or len(set(versions)) >= _A_LIST_OF_VERSIONS:
                self._found.state(name, specs.any_of(versions), mentions[0][0], Form.TESTED)
            else:
                for place, mention in mentions:
                    self._found.state(name, mention.spec, place, form)
