"""Finding the declarations in torch's headers that no look-up in a translation unit can find.

C++ finds declarations by name. So once a name is used, every declaration of it that may be seen
from there stays, overloads and specialisations too, and the names in those are used in their turn.
"""

import re
from collections import defaultdict
from typing import (
    Collection,
    DefaultDict,
    Dict,
    FrozenSet,
    Iterable,
    List,
    NamedTuple,
    Sequence,
    Tuple,
)

from .declarations import WORD, Code, Declaration

Spaces = FrozenSet[str]  # the names of namespaces
# A name, and the namespaces that must be searched for it. Besides a plain one: `f(` is called,
# `.f` is taken from an object, `class C` stays, and `in a b` says that a type of a::b does.
_Needs = Sequence[Tuple[str, Spaces]]

_ANY: Spaces = frozenset()
# Put before a name where the source uses it, or a header that is apart. The rest of torch merely
# points to the classes there.
_APART = "^"
_USE = re.compile(r"(\.|->|::|)([A-Za-z_]\w*(?:\s*::\s*[A-Za-z_]\w*)*)(?=\s*([(<]|))")
_NAMESPACE = re.compile(r"namespace\b([\w\s:=]*)")
_IMPLIED = " begin() end() get() std::tuple_size std::tuple_element"  # by loops and bindings
_SUBJECT = re.compile(r"<\s*([\w:]+)\s*[<,>](?!.*>\s*::)", re.S)
# An operand to which nothing converts: a reference that is not const, or a deduced type.
_EXACT = re.compile(r"[(,]\s*(?:[\w:]*?(\w+)\s*&(?!&)|[\w\s:]*?(\w+)<_[\w\s,]*>(?!\s*::))")
# What is printed. Were it converted, at most the wording of a message could differ.
_PRINTED = re.compile(r"^\s*<<\s*\(\s*std::ostream&[\w\s]*,\s*const [\w:]*?(\w+)\s*&[\w\s]*$")


class Stretch(NamedTuple):
    """A part of the text that is torch's."""

    start: int
    end: int
    is_hollow: bool = False  # its functions are to lose their bodies
    is_apart: bool = False  # it is of a part of torch that the source does not name
    names: Sequence[str] = ()  # all that it declares, if that is known without splitting it


class _Item(NamedTuple):
    declaration: Declaration
    scope: Spaces
    stretch: Stretch
    is_member: bool = False


def _inside(spaces: Spaces) -> str:
    return " ".join(("in", *sorted(spaces)))


def _spaces_named(text: str) -> Spaces:
    return frozenset(WORD.findall(" ".join(_NAMESPACE.findall(text))))


class Reach:
    """The text that is not torch's is the C++ `library`, or else counts as the source's `own`."""

    def __init__(self, code: Code, stretches: Sequence[Stretch], own: str, library: str) -> None:
        self.unused: Dict[int, int] = {}  # the end for each start
        self.hollow: List[Tuple[int, int]] = []  # the bodies that are to go
        self._code, self._spaces = code, _spaces_named(code.text)
        self._directives: List[Tuple[Spaces, Spaces]] = []  # which namespaces open which
        self._closed: Dict[Spaces, Spaces] = {}
        self._used: Dict[str, Spaces] = {}
        self._due: List[Tuple[_Item, _Needs]] = []
        self._waiting: DefaultDict[str, List[Tuple[_Item, _Needs]]] = defaultdict(list)
        items = [item for stretch in stretches for item in self._items(stretch)]
        named = [item.declaration for item in items if item.declaration.names]
        self._classes = {
            one.names[-1] for one in named if one.kind == "class" and not one.arguments
        }
        for text, is_apart in ((own + _IMPLIED, True), (library, False)):
            self._use(text, _ANY, is_apart)
            self._note([_inside(frozenset([space])) for space in _spaces_named(text)])
        # A name that the other code has, or that an alias has, may be of another type.
        self._sure = self._classes.difference(
            self._used, (one.names[0] for one in named if one.kind in ("alias", "enum"))
        )
        defined = [i for i in items if i.declaration.kind == "class" and i.declaration.body[1]]
        self._apart = self._sure.intersection(
            item.declaration.names[-1] for item in defined if item.stretch.is_apart
        ).difference(
            item.declaration.names[-1]
            for item in defined
            if not item.stretch.is_apart and not item.declaration.arguments
        )
        self._offer(items)
        while self._due:
            self._consider(*self._due.pop())

    def _items(self, stretch: Stretch, scope: Spaces = _ANY) -> Iterable[_Item]:
        if stretch.names:
            whole = Declaration(stretch.start, stretch.end, "unsplit", stretch.names)
            yield _Item(whole, scope, stretch)
            return
        for one in self._code.declarations(stretch.start, stretch.end, members=False):
            if one.kind == "namespace":
                inner = stretch._replace(start=one.body[0], end=one.body[1])
                yield from self._items(inner, scope.union(one.names))
            elif one.kind == "directive":
                opened = _spaces_named(self._code.text[one.start : one.end])
                self._directives.append((frozenset(one.names) or scope, opened))
            elif one.end > one.start + 1:
                yield _Item(one, scope, stretch)

    def _offer(self, items: Iterable[_Item]) -> None:
        for item in items:
            self.unused[item.declaration.start] = item.declaration.end
            self._due += ((item, needs) for needs in self._ways(item))

    def _ways(self, item: _Item) -> List[_Needs]:
        """Return the ways in which it may be found."""
        one, scope = item.declaration, item.scope
        if one.kind == "other":
            return [[]]
        if one.kind in ("enum", "assertion", "unsplit"):
            return [[(name, scope)] for name in one.names]
        *qualifiers, name = one.names
        if one.kind == "friend":
            return [self._staying([name])]
        if item.is_member:
            is_static = "static" in self._code.text[one.start : one.body[0] or one.end]
            return [[(name if is_static else "." + name, _ANY)]]
        owner = self._first_type(qualifiers)
        if owner:  # it defines a member
            return [[(owner, scope), (name, _ANY)]]
        if one.kind == "function":
            return self._ways_to_call(item)
        if one.arguments:
            found = _SUBJECT.match(one.arguments)
            subject = [self._first_type(WORD.findall(found[1] if found else ""))]
            return [[(name, scope), *self._staying(subject), *self._apart_ones(item, subject)]]
        if item.stretch.is_apart and one.kind == "class" and one.body[1]:
            return [[(_APART + name, scope)]]
        return [[(name, scope)]]

    def _ways_to_call(self, item: _Item) -> List[_Needs]:
        """By plain look-up, or in the namespace of an argument's type."""
        *qualifiers, name = item.declaration.names
        operands = item.declaration.arguments
        classes = self._apart_ones(item, WORD.findall(operands))
        if name == "operator":
            exact = map("".join, _EXACT.findall(operands) + _PRINTED.findall(operands))
            classes = [*classes, *self._staying(exact)]
        apart = _APART if item.stretch.is_apart else ""
        home = apart + _inside(item.scope.union(qualifiers))
        return [
            [(apart + name, item.scope), *classes],
            [(name + "(", _ANY), (home, _ANY), *classes],
        ]

    def _apart_ones(self, item: _Item, names: Iterable[str]) -> _Needs:
        if not item.stretch.is_apart:
            return []
        return [(_APART + name, _ANY) for name in names if name in self._apart]

    def _first_type(self, names: Iterable[str]) -> str:
        return next((n for n in names if n in self._classes or n not in self._spaces), "")

    def _staying(self, names: Iterable[str]) -> _Needs:
        return [(f"class {name}", _ANY) for name in names if name in self._sure]

    def _consider(self, item: _Item, needs: _Needs) -> None:
        one = item.declaration
        if self.unused.get(one.start) != one.end:
            return
        for name, spaces in needs:
            if name not in self._used or not spaces <= self._used[name]:
                self._waiting[name].append((item, needs))
                return
        del self.unused[one.start]
        if one.kind == "unsplit":
            self._offer(self._items(Stretch(one.start, one.end)))
        else:
            self._keep(item)

    def _keep(self, item: _Item) -> None:
        one, stretch = item.declaration, item.stretch
        scope = item.scope.union(self._spaces.intersection(one.names[:-1]))
        only_names = one.kind == "friend" or (one.kind == "class" and not one.body[1])
        only_names |= one.kind == "alias" and "shared_ptr<" in self._code.text[one.start : one.end]
        is_apart = stretch.is_apart and not only_names
        if one.kind == "class":
            self._note([f"class {one.names[-1]}"])
        if one.kind in ("class", "enum", "other") and (one.body[1] or one.kind == "class"):
            self._note([_inside(scope)], is_apart=is_apart and one.kind == "class")
        if one.kind != "class" or not one.body[1]:
            self._use(self._text(one, stretch), scope, is_apart)
            return
        parts = [self._code.text[one.start : one.body[0]]]
        for member in self._code.declarations(*one.body, members=True):
            if member.names and member.names[0] not in (one.names[-1], "operator"):
                self._offer([_Item(member, scope, stretch, is_member=True)])
            else:
                parts.append(self._text(member, stretch))
        self._use(" ".join(parts), scope, is_apart)

    def _text(self, one: Declaration, stretch: Stretch) -> str:
        body = self._code.idle_body(one) if stretch.is_hollow else None
        if body:
            self.hollow.append(body)
        return self._code.text[one.start : body[0] if body else one.end]

    def _use(self, text: str, scope: Spaces, is_apart: bool) -> None:
        """Note each name in a text, with the namespaces in which it may be looked up."""
        scope = self._opened(scope | _spaces_named(text) if "namespace" in text else scope)
        plain, anywhere = {"operator"}, {"operator("}
        for before, name, after in set(_USE.findall(text)):
            if ":" in name:
                words = WORD.findall(name)
                searched = self._opened(scope.union(self._spaces.intersection(words)))
                self._note(words, searched, is_apart=is_apart)
                if before or after or self._first_type(words[:-1]):
                    anywhere.add("." + words[-1])
            elif before == "." or (before, after) == ("->", "("):
                anywhere.update((name, "." + name))
            else:
                plain.add(name)
                if before or after:
                    anywhere.update(("." + name, name + "("))
        self._note(plain, scope, is_apart=is_apart)
        self._note(anywhere)

    def _opened(self, spaces: Spaces) -> Spaces:
        """Add what using-directives and aliases make visible through these namespaces."""
        if spaces not in self._closed:
            more = spaces.union(*(gives for needs, gives in self._directives if needs <= spaces))
            self._closed[spaces] = spaces if more == spaces else self._opened(more)
        return self._closed[spaces]

    def _note(self, names: Collection[str], spaces: Spaces = _ANY, is_apart: bool = False) -> None:
        for name in (*names, *(_APART + name for name in names)) if is_apart else names:
            old = self._used.get(name)
            if old is None or not spaces <= old:
                self._used[name] = spaces | old if old else spaces
                self._due += self._waiting.pop(name, ())
