"""Splitting preprocessed C++ into declarations, and telling by which name each is looked up.

Only plain forms are understood. Any other is of the kind `other`, and has no name.
"""

import re
from typing import Dict, Iterator, NamedTuple, Optional, Sequence, Tuple


def _nested(pattern: str, depth: int) -> str:
    """Return a pattern with itself in place of its `@`, so many times."""
    return pattern.replace("@", _nested(pattern, depth - 1) if depth else "(?!)")


WORD = re.compile(r"[A-Za-z_]\w*")
_ROUND = _nested(r"\([^()]*(?:@[^()]*)*\)", 12)
_ANGLED = _nested(rf"<[^<>(]*(?:(?:@|{_nested('[(][^()]*(?:@[^()]*)*[)]', 4)})[^<>(]*)*>", 6)
_NO_CODE = re.compile(
    r'\n#.*|"(?:(?<=R")([^\s()"\\]*)\([\s\S]*?\)\1"|[^"\\\n]*(?:\\.[^"\\\n]*)*")'
    r"|'(?:\\.[^'\n]*|[^\\'\n])'"
)
_HEAD = re.compile(
    rf"\s*((?:public|protected|private)\s*:(?!:)|[^;{{}}()]*(?:{_ROUND}[^;{{}}()]*)*)"
)
_GOES_ON = re.compile(r"\s*(?:[^\w\s}~\[:]|catch\b|:(?!:))")  # after a closing brace
_ATTRIBUTE = re.compile(rf"__attribute__\s*{_ROUND}|alignas\s*{_ROUND}|\[\[[^\]]*\]\]")
_INNER = re.compile(rf"(?:decltype|noexcept)\s*{_ROUND}|{_ANGLED}")
_TEMPLATE = re.compile(rf"(?:template\s*{_ANGLED}\s*)*")
_STAYS = re.compile(r"\b(?:virtual|friend|_*(?:(?:con|de)structor|used)_*\s*[(),])")
_FRIEND = re.compile(r"friend\s+(?:class|struct)\s+[\w:]*?(\w+)$")
_NAMESPACE = re.compile(r"(inline\s+)?namespace\b((?:(?!\binline\b)[\w\s:])*)$|extern$")
_DIRECTIVE = re.compile(r"using\s+namespace\b|namespace\s+(\w+)\s*=")
_TYPE = re.compile(r"(?:typedef\s+)?(?:class|struct|union|enum)\b[^(]*$")
_CLASS = re.compile(rf"(?:class|struct|union)\s+([\w:]*\w)\s*({_ANGLED})?\s*(?:final\s*)?(?::|$)")
_ENUM = re.compile(r"enum\b(?:\s+(?:class|struct)\s+(\w+)\s*(?::(?!:)|$)|[\w\s:]*$)")
_ALIAS = re.compile(r"using\s+(\w+)\s*=|typedef\b[\w\s:*&]*?(\w+)$")
_USING = re.compile(r"using\s+(?:\w*::)+(\w+)$")
_FUNCTION = re.compile(
    rf"([\w\s:*&~]*)({_ROUND})(?:\s|&|const\b|noexcept\b)*"
    r"(?:->(?:(?!override|final)[^,])*|=\s*(?:delete|default)|:[^:][\s\S]*)?$"
)
_OPERANDS = re.compile(r"(?:<<\s*)?\([^()]*")
_LAST_NAME = re.compile(r"\s*(\w+~?(?:\s*::\s*\w+)*)(.*)", re.S)  # of a text that is reversed
_PARAMETER = re.compile(r"\(\s*(?:\)|(?!new\b)[\w:]+[\s&*]+[A-Za-z_])")
_NOT_IDLE = re.compile(
    r"\b(?:const(?:expr|eval)|auto|try|namespace|extern|_*(?:device|global)_*\))"
)
_BEFORE_BODY = re.compile(r"[)}](?:\s|&|const|noexcept|override|final)*\{$")
_CONSTANT = re.compile(r"[\w\s:*&]*?[\s*&](\w+)\s*(?:\[\w*\]\s*)?(=|$)")


class Declaration(NamedTuple):
    start: int
    end: int
    # namespace, directive, class, enum, alias, function, constant, friend, assertion or other
    kind: str = "other"
    names: Sequence[str] = ()  # its qualifiers, then its own. A plain enum has several of its own
    body: Tuple[int, int] = (0, 0)  # between its first braces
    arguments: str = ""  # of a class's specialisation, or the start of a function's parameters


class Code:
    """A translation unit. `text` has blanks in place of its literals and directives."""

    def __init__(self, source: str) -> None:
        self.text = _NO_CODE.sub(lambda found: " " * len(found[0]), source)
        self._closing: Dict[int, int] = {}
        opened = []
        for brace in re.finditer("[{}]", self.text):
            if brace[0] == "{":
                opened.append(brace.start())
            elif opened:
                self._closing[opened.pop()] = brace.start()
        self._opening = {end: start for start, end in self._closing.items()}

    def declarations(self, start: int, limit: int, *, members: bool) -> Iterator[Declaration]:
        """Yield those of a stretch. From where it cannot be split, the rest is one declaration."""
        while True:
            start, stop = self._head(start, limit)
            if start == limit:
                return
            if self.text[stop - 1] == ":" and stop > start:
                one = Declaration(start, stop)
            else:
                one = self._declaration(start, stop, limit, members)
            yield one
            start = one.end

    def idle_body(self, one: Declaration) -> Optional[Tuple[int, int]]:
        """Return a function's body, if nothing depends on that until the host runs it."""
        if self.text[one.end - 1] != "}" or one.end - 1 not in self._opening:
            return None
        start = self._opening[one.end - 1] + 1
        if start <= one.start or _NOT_IDLE.search(self.text, one.start, start):
            return None
        is_idle = _BEFORE_BODY.search(self.text, max(one.start, start - 200), start)
        return (start, one.end - 1) if is_idle and self.text[start : one.end - 1].strip() else None

    def _head(self, start: int, limit: int) -> Tuple[int, int]:
        found = _HEAD.match(self.text, start, limit)
        return found.span(1) if found else (start, limit)

    def _end(self, stop: int, limit: int, is_type: bool) -> int:
        """Return where the declaration ends whose head does at `stop`, or 0 if that is unclear."""
        while self._closing.get(stop, limit) < limit:
            stop = self._closing[stop] + 1
            if not is_type and not _GOES_ON.match(self.text, stop, limit):
                return stop
            stop = self._head(stop, limit)[1]
        return stop + 1 if stop < limit and self.text[stop] == ";" else 0

    def _declaration(self, start: int, stop: int, limit: int, member: bool) -> Declaration:
        written = self.text[start:stop]
        head = _ATTRIBUTE.sub(" ", written).strip()
        body = (stop + 1, self._closing[stop]) if stop in self._closing else (0, 0)
        space = _NAMESPACE.match(head) if 0 < body[1] < limit else None
        if space:
            opened = [] if space[1] else WORD.findall(space[2] or "")
            return Declaration(start, body[1] + 1, "namespace", opened, body)
        template = _TEMPLATE.match(head)
        parameters = template[0] if template else ""
        head = head[len(parameters) :]
        is_type = head.startswith(("c", "s", "u", "e", "t")) and _TYPE.match(_INNER.sub("", head))
        end = self._end(stop, limit, bool(is_type))
        unknown = Declaration(start, end or limit, body=body)
        friend = _FRIEND.match(head)
        if friend and end and not body[1]:
            return Declaration(start, end, "friend", [friend[1]])
        if not end or _STAYS.search(written):
            return unknown
        if is_type:
            declares_more = body[1] and self.text[body[1] + 1 : end - 1].strip()
            return unknown if member or declares_more else self._type(unknown, head, parameters)
        kind, names = _named(head, bool(body[1] or member or parameters))
        if member and (kind != "function" or len(names) > 1 or head.startswith("using")):
            return unknown
        found = _OPERANDS.search(head) if kind == "function" and not member else None
        return Declaration(
            start, end, kind, names, body, _anonymous(found[0] if found else "", parameters)
        )

    def _type(self, one: Declaration, head: str, parameters: str) -> Declaration:
        found = _CLASS.match(head)
        if found:
            arguments = _anonymous(found[2] or "", parameters)
            return one._replace(kind="class", names=WORD.findall(found[1]), arguments=arguments)
        found = _ENUM.match(head)
        if found:
            name = WORD.findall(head.partition(":")[0])[1:]
            words = [found[1]] if found[1] else name + WORD.findall(self.text, *one.body)
            return one._replace(kind="enum", names=words)
        found = _ALIAS.match(_INNER.sub(" ", head))
        return one._replace(kind="alias", names=[found[2]]) if found and not one.body[1] else one


def _anonymous(text: str, parameters: str) -> str:
    """Return the text with `_` in place of a template's parameters."""
    if not parameters:
        return text
    taken = re.findall(r"(\w+)\s*[,>=]", parameters)
    return WORD.sub(lambda word: "_" if word[0] in taken else word[0], text)


def _named(head: str, is_no_variable: bool) -> Tuple[str, Sequence[str]]:
    """Return the kind and the names of what is neither a namespace nor a type."""
    if head.startswith("static_assert"):
        return "assertion", ()
    if head.startswith(("using", "namespace", "typedef")):
        directive, using = _DIRECTIVE.match(head), _USING.match(head)
        if directive:
            return "directive", [directive[1]] if directive[1] else []
        alias = _ALIAS.match(_INNER.sub(" ", head))
        if alias or not using:
            return ("alias", [alias[1] or alias[2]]) if alias else ("other", ())
        return "function", [using[1]]  # for what it names may be one
    operator = re.search(r"\boperator\b", head) if "operator" in head else None
    flat = head[: operator.end()] + "()" if operator else head
    flat = _INNER.sub(" ", flat.replace("decltype(auto)", "auto"))
    if flat.startswith("template"):  # an instantiation, which makes code
        return "other", ()
    function = _FUNCTION.match(flat)
    name = function and _LAST_NAME.match(function[1][::-1])
    if function and name:
        names, result = WORD.findall(name[1][::-1]), name[2][::-1]
        # `static T x(1);` defines a variable, and its constructor is to run.
        may_be_variable = re.search(r"\b(static|inline)\b|\bconst\b[^*&]*$", result)
        is_function = is_no_variable or not may_be_variable or _PARAMETER.match(function[2])
        has_result = result.strip() or len(names) > 1
        return ("function", names) if is_function and has_result else ("other", ())
    constant = None if operator else _CONSTANT.match(flat)
    if constant and "," not in re.sub(_ROUND, "", flat):
        words = WORD.findall(constant[0])
        is_plain = "const" in words and "(" not in flat and "static" not in words
        is_plain = is_plain or flat.startswith("static Py")  # a table of CPython's, which is C
        if "constexpr" in words or is_plain or ("extern" in words and not constant[2]):
            return "constant", [constant[1]]
    return "other", ()
