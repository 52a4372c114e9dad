"""Chooses the `template` of a new suite, so that the prompt is filled in as the application does it."""

import posixpath
import re
from contextlib import suppress

from prompttest.errors import InputError
from prompttest.onboard.finder import MAX_FILES_READ, is_skill, own_paths
from prompttest.suite.files import Files
from prompttest.suite.formats import JAVASCRIPT_ENDINGS, read_prompt, split_reference
from prompttest.suite.formats.code_usage import engines_in_code
from prompttest.suite.prompt import Prompt
from prompttest.suite.templates.foreign_syntax import CodeSpans, foreign_tags
from prompttest.suite.templates.substitution import find_placeholders
from prompttest.suite.trees import Tree

_CODE_ENDINGS = (".py", *JAVASCRIPT_ENDINGS)
_ENGINE_BY_ENDING = {".hbs": "handlebars", ".handlebars": "handlebars", ".mustache": "mustache"}


def choose_engine(tree: Tree, prompt: Prompt) -> str | None:
    """Gives None where the prompt's file or the default engine will do."""
    path, key = split_reference(prompt.reference)
    if is_skill(path):
        return "none"
    if prompt.engine not in ("default", "javascript"):
        return None
    if posixpath.splitext(path)[1] in _ENGINE_BY_ENDING:
        return _ENGINE_BY_ENDING[posixpath.splitext(path)[1]]
    files = Files(tree)
    if key and path.lower().endswith(_CODE_ENDINGS):
        constant = key.rpartition(".")[2]
        certain = _engines_in_files_that_mention(tree, constant, constant)
        if len(certain) == 1:
            return certain.pop()
        likely = set()
    else:
        # A file that names the prompt's file may use an engine on something else.
        likely = _engines_in_files_that_mention(tree, posixpath.basename(path), None)
    if prompt.engine == "javascript":
        return None
    by_syntax = _engine_by_syntax(prompt)
    fitting = [engine for engine in sorted(likely) if _fills_something(files, prompt.reference, engine)]
    if (
        len(fitting) == 1
        and by_syntax in (None, "mustache", "jinja")
        and (by_syntax is None or fitting != ["format"])
    ):
        return fitting[0]
    return by_syntax


def _engines_in_files_that_mention(tree: Tree, word: str, constant: str | None) -> set[str]:
    files, engines = Files(tree), set[str]()
    for path in [path for path in own_paths(tree) if path.lower().endswith(_CODE_ENDINGS)][:MAX_FILES_READ]:
        with suppress(InputError):
            source = files.text(path)
            if word in source:
                engines |= engines_in_code(source, path, constant)
    return engines


def _fills_something(files: Files, reference: str, engine: str) -> bool:
    with suppress(InputError):
        return bool(read_prompt(files, "", reference, engine).value_paths)
    return False


def _engine_by_syntax(prompt: Prompt) -> str | None:
    """Goes by the tags that the default engine would send as they stand."""
    text = "\n".join(part.text for part in prompt.parts)
    code = CodeSpans(text)
    tags = list(foreign_tags("default", text))
    for tag in tags:
        if tag.is_certain and (tag.position not in code or tag.engine == "format"):
            return tag.engine
    names = [each for each in find_placeholders("default", text) if each.kind == "required"]
    after_dollar = [each for each in names if text[each.position - 1 : each.position] == "$"]
    if names and len(after_dollar) == len(names) and re.search(r"\$\{\w", text):
        return "dollar"
    return next((tag.engine for tag in tags if tag.engine == "format" and tag.position not in code), None)
