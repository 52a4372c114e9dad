"""Finds the tags of other engines in a template, which its own engine would send as they stand."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass

from prompttest.prompts.templates.substitution import NAME, WORD

_JINJA = ("jinja", "nunjucks", "prompty")
_HANDLEBARS = ("handlebars", "dotprompt", "mustache")
_STATEMENTS = "if|elif|else|for|set|include|import|from|extends|block|macro|call|filter|with|raw|end[a-z]+"
_CODE = re.compile(r"^[ \t]*+```.*?(?:^[ \t]*+```|\Z)|`[^`\n]++`", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class _TagPattern:
    pattern: str
    # The `template:` that reads it, if there is one.
    engine: str | None
    # The engines that read it, or have an escape that leaves it in the text on purpose.
    read_by: tuple[str, ...]
    # Whether no plain text looks like it. If some does, the pattern has a group for the variable's name.
    is_certain: bool = True


# The most telling come first. No pattern reads far ahead, so time stays linear.
_SYNTAXES = (
    _TagPattern(rf"\{{%[-+]?\s*+(?:{_STATEMENTS})\b[^%\n]{{0,200}}+(?:%\}})?", "jinja", _JINJA),
    _TagPattern(r"(?<!\{)\{#-?\s[^\n]{0,200}?#\}", "jinja", _JINJA),
    _TagPattern(
        r"\{\{~?\s*+(?:#(?:if|unless|each|with)\w*+\s|>|!--|! )[^{}\n]{0,200}+\}\}", "handlebars", _HANDLEBARS
    ),
    _TagPattern(rf"\{{\{{\s*+[#^]\s*+{NAME}\s*+\}}\}}", "mustache", _HANDLEBARS),
    _TagPattern(rf"\{{\{{\{{ *+{NAME} *+\}}\}}\}}", "handlebars", (*_HANDLEBARS, "format")),
    _TagPattern(
        r"\{\{-?\s*+(?:(?:if|range|with|template|define) [.$\"][^{}\n]{0,200}+|end -?)\}\}", None, ("format",)
    ),
    _TagPattern(
        rf"\{{\{{(?:-|\s*+{NAME}(?:\s*+[|\[(~+*]| (?:if|or) ))[^{{}}\n]{{0,200}}+\}}\}}",
        "jinja",
        (*_JINJA, *_HANDLEBARS, "format"),
    ),
    _TagPattern(
        rf"\{{\{{(?:~|{WORD} )[^{{}}\n]{{1,200}}+\}}\}}",
        "handlebars",
        (*_JINJA, *_HANDLEBARS, "format"),
        False,
    ),
    # No JSON starts with two braces. str.format makes one of them.
    _TagPattern(
        r"(?<![{$])\{\{\s*+\"[^\"\n]{1,80}+\"\s*+:",
        "format",
        (*_JINJA, *_HANDLEBARS, "format", "javascript", "github"),
    ),
    _TagPattern(rf"<%[=-]\s*+{NAME}\s*+-?%>", None, ()),
    _TagPattern(rf"\$\{{(?P<name>{NAME})\}}", "dollar", ("dollar", "javascript", "format"), False),
    _TagPattern(
        rf"\{{\{{(?P<name>{NAME})\}}\}}",
        "default",
        (*_JINJA, *_HANDLEBARS, "default", "javascript", "github"),
        False,
    ),
    _TagPattern(
        rf"\{{\{{ *+(?P<name>{NAME}) *+\}}\}}",
        "default",
        (*_JINJA, *_HANDLEBARS, "default", "javascript"),
        False,
    ),
    _TagPattern(
        rf"(?<![{{$])\{{(?P<name>{NAME})\}}(?!\}})", "default", ("default", "javascript", "format"), False
    ),
    _TagPattern(
        rf"(?<!\{{)\{{(?P<name>{WORD})(?:![rsa]|:[<>^+,.\d][<>^+,._\d]*+[dfeg%s]?|:[df]|(?:\[\w++\])++)\}}",
        "format",
        ("format",),
        False,
    ),
    _TagPattern(rf"(?<![\w$])\$(?P<name>{WORD})", "dollar", ("dollar",), False),
    _TagPattern(rf"%\((?P<name>{WORD})\)[sd]", None, (), False),
)


@dataclass(frozen=True)
class ForeignTag:
    written: str
    position: int
    # The `template:` that reads it, if there is one.
    engine: str | None
    # Whether no plain text looks like it, as with `{% if x %}`.
    is_certain: bool
    # The names in it that could be variables.
    names: frozenset[str]


def foreign_tags(engine: str, text: str) -> Iterator[ForeignTag]:
    """Yields the tags that `engine` does not read, the most telling kinds first."""
    for syntax in _SYNTAXES:
        if engine in syntax.read_by:
            continue
        for match in re.finditer(syntax.pattern, text):
            if "name" in match.groupdict():
                names = {match["name"], match["name"].partition(".")[0]}
            else:
                names = set(re.findall(rf"(?<![\w.]){WORD}", re.sub(r"\"[^\"]*\"|'[^']*'", "", match[0])))
            yield ForeignTag(match[0], match.start(), syntax.engine, syntax.is_certain, frozenset(names))


class CodeSpans:
    """The places in a text that markdown marks as code, where a tag may be only an example."""

    def __init__(self, text: str) -> None:
        self._edges = [edge for match in _CODE.finditer(text) for edge in match.span()]

    def __contains__(self, position: int) -> bool:
        return bisect(self._edges, position) % 2 == 1
