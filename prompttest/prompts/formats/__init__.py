"""Prompts are read in place, in the form in which people keep them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from prompttest.core import documents, limits
from prompttest.core.errors import InputError, input_error
from prompttest.core.nodes import Fields, Node, Text, errors_at
from prompttest.models.types import Model
from prompttest.prompts.formats import dotprompt, github, prompty, structured
from prompttest.prompts.formats.constants import (
    JAVASCRIPT_ENDINGS,
    Computed,
    is_code,
    is_python,
    unreadable,
)
from prompttest.prompts.formats.interpolation import INTERPOLATED, with_parts
from prompttest.prompts.formats.prompt_file import PromptFile
from prompttest.prompts.formats.wire import is_reserved
from prompttest.prompts.prompt import TEXT, Part, Prompt
from prompttest.prompts.templates import check_source_size, find_includes
from prompttest.repo.files import Files, relative_to
from prompttest.repo.trees import OneFileTree

__all__ = [
    "JAVASCRIPT_ENDINGS",
    "constants_in",
    "join_prompts",
    "read_prompt",
    "read_prompt_file",
    "split_reference",
    "whole_source_file",
]

_WITH_KEY = re.compile(r"(.+?\.(?:py|ya?ml|json|toml|[cm]?[jt]sx?)):(.+)", re.IGNORECASE)
# Languages in which a constant cannot be named.
_OTHER_ENDINGS = (
    *(".go", ".rs", ".java", ".kt", ".scala", ".cs", ".swift", ".dart", ".rb", ".php", ".ex", ".lua"),
    *(".c", ".h", ".cc", ".cpp", ".sh", ".ps1", ".vue", ".svelte", ".ipynb", ".ini", ".properties"),
)
_JINJA_ENDING = re.compile(r"\.(j2|jinja2?|njk)(\.\w+)?$", re.IGNORECASE)
_MARKDOWN_ENDINGS = (".md", ".mdx", ".mdc", ".markdown")
# It is not parsed, as many skills have a description that is not valid YAML. Its first key is in lower
# case, which tells it from a prompt that only starts with a rule.
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?:[ \t]*(?:#.*)?\n)*+[a-z$][\w-]*:(?:.*\n)+?---[ \t]*(?:\n|\Z)\n*")


def split_reference(reference: str) -> tuple[str, str | None]:
    """Splits `app.py:NAME` into the path and the key."""
    match = _WITH_KEY.fullmatch(reference.strip())
    return (match[1], match[2]) if match else (reference.strip(), None)


def read_prompt_file(files: Files, path: str) -> PromptFile | None:
    """Reads a `.prompt.yml`, a `.prompty` or a Dotprompt. Gives None for any other file."""
    source, real_path, name = files.text(path), files.resolve(path), path.lower()
    if name.endswith(".prompty"):
        return prompty.read_prompty(files, source, real_path)
    if name.endswith(".prompt") and dotprompt.is_dotprompt(source):
        return dotprompt.read_dotprompt(source, real_path)
    if name.endswith((".yaml", ".yml")) and "messages" in source:
        node = documents.parse(source, real_path)
        if isinstance(node, Fields) and github.is_github_prompt(node, path):
            return github.read_github_prompt(node)
    return None


def read_prompt(
    files: Files, suite_path: str, reference: str, engine: str | None, trusted: bool = False
) -> Prompt:
    """Reads a prompt and compiles its templates. Raises InputError.

    `reference` is a path from the suite, perhaps with `:key`. `engine` is the suite's `template`.
    """
    written, key = split_reference(reference)
    path = relative_to(suite_path, written)
    real_path = files.resolve(path)
    prompt = Prompt(
        reference=f"{path}:{key}" if key else path,
        path=path,
        parts=(),
        engine=engine or _engine_by_ending(path),
        sources={real_path: files.text(path)},
        engine_is_named=engine is not None,
        trusted=trusted,
    )
    file = None if key else read_prompt_file(files, path)
    prompt = _with_prompt_file(prompt, file) if file else _with_text(prompt, files, written, key)
    if not any(part.text.strip() for part in prompt.parts):
        remedy = "write the prompt, or point the suite at the right file"
        raise input_error(
            "the prompt is empty", remedy, real_path, prompt.parts[0].line if prompt.parts else 1
        )
    includes = _read_includes(files, prompt)
    sources = {**{part.path: part.text for part in includes}, **prompt.sources}
    prompt = replace(prompt, includes=includes, sources=sources)
    prompt.compile()
    return prompt


def _engine_by_ending(path: str) -> str:
    ending = _JINJA_ENDING.search(path)
    if not ending:
        return "default"
    return "nunjucks" if ending[1].lower() == "njk" else "jinja"


def _with_prompt_file(prompt: Prompt, file: PromptFile) -> Prompt:
    engine = file.engine
    if prompt.engine_is_named and file.engine == "github":
        engine = prompt.engine
    elif prompt.engine_is_named and (prompt.engine, file.engine) != ("jinja", "prompty"):
        # Its template is what cuts it into messages.
        raise input_error(
            f"{prompt.path} has a template language of its own", "remove template from the suite"
        )
    params = {name: value for name, value in file.params.items() if not is_reserved(name, value)}
    for name in sorted(file.params.keys() - params.keys() - {"stream", "n"}):
        place = Text(name, file.header.path, file.header.line)
        file.add_gap(
            place, f'the parameter "{name}" would not be sent', "move its text into the prompt, or remove it"
        )
    model = Model(file.provider or "", file.model_name or "", params, file.api)
    return replace(
        prompt, parts=file.parts, engine=engine, defaults=file.defaults, model=model, gaps=tuple(file.gaps)
    )


def _with_text(prompt: Prompt, files: Files, written: str, key: str | None) -> Prompt:
    """Takes the prompt's parts from a file that holds no model: source code, data or plain text."""
    ((path, source),) = prompt.sources.items()
    name = written.lower()
    if is_python(name) or (is_code(name) and key):
        return _with_constant(prompt, files, written, key)
    if name.endswith((".yaml", ".yml", ".json")) or (name.endswith(".toml") and key):
        return replace(prompt, parts=structured.read_parts(source, path, written, key))
    front_matter = front_matter_of(source, name)
    body = Part(TEXT, source[len(front_matter) :], path, front_matter.count("\n") + 1)
    return replace(prompt, parts=(body,), front_matter=front_matter)


def front_matter_of(source: str, path: str) -> str:
    """Gives what stands above the text of a markdown file, and is not sent."""
    match = _FRONT_MATTER.match(source) if path.lower().endswith(_MARKDOWN_ENDINGS) else None
    return match[0] if match else ""


def constants_in(files: Files, path: str) -> Node:
    """Gives all that can be named after `path:` in a file of code or data. Raises InputError."""
    if path.lower().endswith(".py"):
        from prompttest.prompts.formats import python_constant

        return python_constant.constants_in(files, path)
    if path.lower().endswith(JAVASCRIPT_ENDINGS):
        from prompttest.prompts.formats import javascript_constant

        return javascript_constant.constants_in(files, path)
    return structured.parse(files.text(path), path)


def whole_source_file(prompt: Prompt, written: str) -> tuple[str, str] | None:
    """Gives the message and the remedy if the prompt is one. `written` is its name as the user gave it."""
    if prompt.reference != prompt.path:
        return None
    message = f"{written} would be sent whole, with its code or keys"
    if prompt.path.lower().endswith(_OTHER_ENDINGS):
        return message, "move the prompt into a text file that your application reads, and name that file"
    if not prompt.path.lower().endswith((*JAVASCRIPT_ENDINGS, ".toml")):
        return None
    key = None
    with suppress(InputError):
        files = Files(OneFileTree(prompt.path, prompt.parts[0].text))
        key = structured.likeliest_key(constants_in(files, prompt.path))
    return message, f"name the prompt in it, as in {written}:{key or 'PROMPT'}"


def _with_constant(prompt: Prompt, files: Files, written: str, key: str | None) -> Prompt:
    (path,) = prompt.sources
    if key is None:
        example = structured.likeliest_key(constants_in(files, path)) or "PROMPT"
        raise input_error(f"which constant in {path} is the prompt?", f"name it, as in {written}:{example}")
    # The parsers are imported late, as most prompts are not in code.
    if is_python(written):
        from prompttest.prompts.formats.python_constant import read_constant
    else:
        from prompttest.prompts.formats.javascript_constant import read_constant
    value, constants = read_constant(files, path, key)
    parts = structured.parts_of(value, written, key)
    # A constant that the file only imports stands in another file.
    sources = {**{part.path: files.text(part.path) for part in parts}, **prompt.sources}
    prompt = replace(prompt, sources=sources, constants=frozenset(constants))
    prompt = with_parts(prompt, parts, "format" if is_python(written) else "javascript")
    if prompt.expressions and not any(INTERPOLATED.sub("", part.text).strip() for part in parts):
        # All of it is computed, so a suite would test only its own values.
        raise unreadable(key, Computed(value.path, value.line))
    return prompt


def _read_includes(files: Files, prompt: Prompt) -> tuple[Part, ...]:
    """Reads the files that a template includes, so that they count as part of the prompt."""
    found: dict[str, Part] = {}
    waiting = list(prompt.parts)
    while waiting:
        part = waiting.pop(0)
        for include in find_includes(prompt.engine, part.text, part.path, part.line, prompt.trusted):
            if include.name in found:
                continue
            names = _file_names(include.name, prompt)
            with errors_at(Text("", part.path, part.line + include.line - 1)):
                places = (place for name in names for place in _places(name, prompt.parts[0].path, part.path))
                path = next(filter(files.exists, places), None)
                if path is None and include.optional:
                    continue
                if path is None:
                    remedy = "put it in the prompt's folder, or give its path from there"
                    raise input_error(f"the included file {names[0]} does not exist", remedy)
                if len(found) >= limits.INCLUDED_FILES:
                    message = f"the prompt includes over {limits.INCLUDED_FILES} files"
                    raise input_error(message, "join some of them")
                found[include.name] = Part(include.name, files.text(path), files.resolve(path))
                check_source_size([each.text for each in (*prompt.parts, *found.values())])
            waiting.append(found[include.name])
    return tuple(found.values())


def _file_names(name: str, prompt: Prompt) -> list[str]:
    """Lists the names that the file of an include or a partial may have."""
    if prompt.engine == "dotprompt":
        folder, stem = posixpath.split(name)
        return [posixpath.join(folder, f"_{stem}.prompt")]
    if prompt.engine in ("handlebars", "mustache"):
        endings = (posixpath.splitext(prompt.path)[1], ".hbs", f".{prompt.engine}", "")
        return [f"{folder}{name}{ending}" for folder in ("", "partials/") for ending in endings]
    return [name]


def _places(name: str, prompt_path: str, including_path: str) -> Iterator[str]:
    """Yields where to look. Applications give their engine a root folder: the prompt's, or one above it."""
    yield relative_to(prompt_path, name)
    if ".." not in name:
        folder = posixpath.dirname(prompt_path)
        while folder:
            yield relative_to(folder, name)
            folder = posixpath.dirname(folder)
        yield relative_to(including_path, name)


def join_prompts(prompts: Sequence[Prompt]) -> Prompt:
    """Makes one prompt of the parts that a suite lists. Each is still filled in by its own engine."""
    first, *later = prompts
    if not later:
        return first
    includes = {(part.role, part.path): part for prompt in prompts for part in prompt.includes}
    if len({name for name, _ in includes}) < len(includes):
        raise input_error("two parts include different files under one name", "rename one of the files")
    models = [prompt.model for prompt in prompts if prompt.model]
    return replace(
        first,
        joined_from=tuple(prompts),
        parts=tuple(replace(part, engine=prompt.engine) for prompt in prompts for part in prompt.parts),
        includes=tuple(includes.values()),
        defaults={name: value for prompt in prompts for name, value in prompt.defaults.items()},
        model=next((model for model in models if model.name), next(iter(models), None)),
        gaps=tuple(gap for prompt in prompts for gap in prompt.gaps),
        sources={path: source for prompt in prompts for path, source in prompt.sources.items()},
        expressions={name: source for prompt in prompts for name, source in prompt.expressions.items()},
        constants=frozenset().union(*(prompt.constants for prompt in prompts)),
        front_matter="",
    )
