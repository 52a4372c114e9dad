"""Chooses the `template` of a new suite, so that the prompt is filled in as the application does it."""

import posixpath
import re
from contextlib import suppress

from prompttest.core.errors import InputError
from prompttest.onboard.finder import MAX_FILES_READ, is_skill, own_paths
from prompttest.prompts.formats import JAVASCRIPT_ENDINGS, read_prompt, split_reference
from prompttest.prompts.formats.code_usage import engines_in_code, formatted_names
from prompttest.prompts.prompt import Prompt
from prompttest.prompts.templates.foreign_syntax import CodeSpans, foreign_tags
from prompttest.prompts.templates.substitution import DOLLAR_WORD, find_placeholders
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree

_CODE_ENDINGS = (".py", *JAVASCRIPT_ENDINGS)
_ENGINE_BY_ENDING = {".hbs": "handlebars", ".handlebars": "handlebars", ".mustache": "mustache"}
# The engine whose tags an engine's own can be mistaken for.
_SIMILAR_ENGINES = {"nunjucks": "jinja", "handlebars": "mustache"}


def choose_engine(tree: Tree, prompt: Prompt) -> str | None:
    """Goes by the surest sign there is. Gives None where the prompt's file or the default engine will do."""
    path, key = split_reference(prompt.reference)
    ending = posixpath.splitext(path)[1].lower()
    if is_skill(path):
        return "none"
    if prompt.engine not in ("default", "javascript", "format"):
        return None
    if ending in _ENGINE_BY_ENDING:
        return _ENGINE_BY_ENDING[ending]
    code = _read_code(tree)
    if key and ending in _CODE_ENDINGS:
        constant = key.rpartition(".")[2]
        used_on_it = _engines_near(code, constant, constant)
        if len(used_on_it) == 1:
            return used_on_it.pop()
    if prompt.engine != "default":
        return None
    files = Files(tree)
    if _is_formatted_somewhere(code, _variables(files, prompt, "format")):
        return "format"
    if _is_replaced_somewhere(code, prompt):
        return "dollar"
    # A file that names the prompt's file or key may use an engine on something else, so the text must fit it.
    nearby = _engines_near(code, posixpath.basename(path), None)
    if key and ending not in _CODE_ENDINGS:
        nearby |= _engines_near(code, f'"{key.rpartition(".")[2]}"', None)
    fitting = [engine for engine in nearby if _variables(files, prompt, engine)]
    by_syntax = _engine_by_syntax(prompt)
    if len(fitting) == 1 and by_syntax in (None, _SIMILAR_ENGINES.get(fitting[0])):
        return fitting[0]
    return by_syntax


def _read_code(tree: Tree) -> dict[str, str]:
    files, sources = Files(tree), {}
    paths = [path for path in own_paths(tree) if path.lower().endswith(_CODE_ENDINGS)]
    for path in paths[:MAX_FILES_READ]:
        with suppress(InputError):
            sources[path] = files.text(path)
    return sources


def _engines_near(code: dict[str, str], word: str, constant: str | None) -> set[str]:
    """Lists the engines that the files which mention `word` use on the constant, or on anything."""
    engines: set[str] = set()
    for path, source in code.items():
        if word in source:
            engines |= engines_in_code(source, path, constant)
    return engines


def _variables(files: Files, prompt: Prompt, engine: str) -> set[str]:
    """Lists what the prompt would place under this engine: nothing, if the engine cannot read it."""
    with suppress(InputError):
        return {path[0] for path in read_prompt(files, "", prompt.reference, engine).value_paths}
    return set()


def _is_formatted_somewhere(code: dict[str, str], names: set[str]) -> bool:
    """Tells whether some call of str.format gives just these names, however the prompt gets there."""
    for path, source in code.items():
        if names and path.endswith(".py") and ".format(" in source:
            with suppress(InputError):
                if names in formatted_names(source, path):
                    return True
    return False


def _is_replaced_somewhere(code: dict[str, str], prompt: Prompt) -> bool:
    """Tells whether the code has a `$name` of the prompt as a string of its own, as `replace` takes it."""
    names = set(re.findall(rf"\${DOLLAR_WORD}", prompt.text))
    quoted = [f"{quote}{name}{quote}" for name in sorted(names)[:20] for quote in "'\""]
    return any(text in source for text in quoted for source in code.values())


def _engine_by_syntax(prompt: Prompt) -> str | None:
    """Goes by the tags that the default engine would send as they stand."""
    text = "\n".join(part.text for part in prompt.parts)
    code = CodeSpans(text)
    tags = list(foreign_tags("default", text))
    for tag in tags:
        if tag.is_certain and (tag.position not in code or tag.engine == "format"):
            return tag.engine
    names = [each for each in find_placeholders("default", text) if each.kind == "required"]
    after_dollar = [
        each for each in names if text.endswith("$", 0, each.position) and "{{" not in each.written
    ]
    bare = [match for match in re.finditer(rf"(?<![{{\w])\${DOLLAR_WORD}", text) if match.start() not in code]
    if len(after_dollar) == len(names) and (names or bare):
        return "dollar"
    if after_dollar:
        # Among other placeholders, the $ is a currency sign. Naming the engine says so.
        return "default"
    return next((tag.engine for tag in tags if tag.engine == "format" and tag.position not in code), None)
