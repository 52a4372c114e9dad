"""Reads from Handlebars and Mustache tags which values and which partials they use.

Neither library offers its syntax tree. They do all the parsing that decides what is sent.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from prompttest.core.errors import input_error
from prompttest.prompts.templates.template import EACH, Include, ValuePath, line_at

_TAG = re.compile(
    # Escaped braces, raw blocks and comments come first, so that no tag is seen inside them.
    r"(?<!\\)\\\{\{|\{\{\{\{.*?\{\{\{\{/.*?\}\}\}\}|\{\{~?!--.*?--~?\}\}|\{\{~?\s*!.*?\}\}"
    r"|\{\{~?\{?\s*(?P<sign>#>|#\*|[#^/>&=]?)\s*(?P<body>.*?)\}?~?\}\}",
    re.DOTALL,
)
_WORD = re.compile(r"\"[^\"]*\"|'[^']*'|\(?(?:\[[^\]]*\]|[^\s()\[])+")
_KEYWORDS = ("if", "unless", "each", "with", "else", "true", "false", "null", "undefined")


@dataclass(frozen=True)
class Tag:
    # What follows the braces, such as "#" or ">". Empty for a tag that prints.
    sign: str
    words: list[str]
    # The names in `as |item index|`.
    block_parameters: list[str]
    position: int


def tags_in(text: str) -> Iterator[Tag]:
    for match in _TAG.finditer(text):
        call, _, parameters = (match["body"] or "").partition(" as |")
        words = _WORD.findall(call)
        if words:
            yield Tag(match["sign"], words, parameters.replace("|", " ").split(), match.start())


def partials_in(text: str) -> list[Include]:
    tags = list(tags_in(text))
    inline = {"@partial-block", *(tag.words[-1].strip("\"'") for tag in tags if tag.sign == "#*")}
    includes = []
    for tag in tags:
        name = tag.words[0].strip("\"'")
        if tag.sign not in (">", "#>") or name in inline:
            continue
        line = line_at(text, tag.position)
        if name.startswith("("):
            remedy = "name each partial, and choose between them with {{#if}}"
            raise input_error("the name of a partial is computed", remedy, line=line)
        includes.append(Include(name, line, optional=tag.sign == "#>"))
    return includes


@dataclass
class _OpenBlock:
    """A block that is open at some place in the template."""

    # The value that plain names are keys of: () at the top, and None where only the values could tell.
    scope: ValuePath | None
    # Whether `../` steps out of it.
    has_own_scope: bool = False
    # What its block parameters stand for.
    names: dict[str, ValuePath | None] = field(default_factory=dict)


class ValueFinder:
    """Collects the fields of a Template from the texts that it is given."""

    def __init__(self, helpers: Collection[str] = ()) -> None:
        self._helpers = {*_KEYWORDS, *helpers}
        self._blocks: list[_OpenBlock] = []
        self.paths: set[ValuePath] = set()
        self.optional: set[str] = set()
        self.reads_all = False

    def read(self, text: str) -> None:
        self._blocks = [_OpenBlock((), has_own_scope=True)]
        for tag in tags_in(text):
            first = tag.words[0]
            if tag.sign == "/":
                del self._blocks[max(len(self._blocks) - 1, 1) :]
                continue
            if first == "else" and len(self._blocks) > 1:
                self._blocks[-1] = _OpenBlock(self._blocks[-2].scope)
            starts_with_value = tag.sign not in (">", "#>", "#*") and len(tag.words) == 1
            paths = [self._use(word) for word in tag.words[0 if starts_with_value else 1 :]]
            if tag.sign.startswith(("#", "^")):
                self._open(tag, paths[0] if paths else None)

    def _open(self, tag: Tag, subject: ValuePath | None) -> None:
        helper = tag.words[0]
        if helper == "each" and subject is not None:
            subject = (*subject, EACH) if subject else None
            self.paths.update([subject] if subject else [])
        if helper in ("each", "with"):
            names = dict.fromkeys(tag.block_parameters) | dict.fromkeys(tag.block_parameters[:1], subject)
            self._blocks.append(_OpenBlock(subject, has_own_scope=True, names=names))
        elif tag.sign == "#" and helper not in self._helpers:
            # A section enters a list or a mapping, and stays where it is for `true`.
            self._blocks.append(_OpenBlock(None, has_own_scope=True))
        else:
            self._blocks.append(_OpenBlock(self._blocks[-1].scope))

    def _use(self, word: str) -> ValuePath | None:
        """Notes the value that an argument names, and returns its path if that is known."""
        word = re.sub(r"^[\w-]+=", "", word)
        if not word or word in self._helpers or re.match(r"[(\"'\d-]|@(?!root\b)", word):
            return None
        steps = [step.strip("[]") for step in re.findall(r"\[[^\]]*\]|[^./\[]+", word)]
        scopes = [block.scope for block in self._blocks if block.has_own_scope]
        scope = scopes[max(len(scopes) - 1 - word.count("../"), 0)]
        names = {name: path for block in self._blocks for name, path in block.names.items()}
        if word.startswith("@root"):
            scope, steps = (), steps[1:]
        elif steps[:1] == ["this"]:
            steps = steps[1:]
        elif steps and steps[0] in names and not word.startswith("."):
            scope, steps = names[steps[0]], steps[1:]
        # Inside a section, `../` may climb one level less than it seems to.
        if scope is None or ("../" in word and None in scopes):
            self.optional.update(steps[:1])
        if scope is None:
            return None
        path = (*scope, *steps)
        if path:
            self.paths.add(path)
        else:
            self.reads_all = True
        return path
