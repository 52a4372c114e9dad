"""Guesses which files of a repository are prompts, and which provider it calls."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from prompttest.errors import InputError
from prompttest.suite.files import Files
from prompttest.suite.formats import read_prompt
from prompttest.suite.formats.python_constant import parse_module
from prompttest.suite.trees import Tree

MOST_FILES_READ = 3_000
_SKIPPED = re.compile(
    r"(^|/)(node_modules|vendor|site-packages|\.claude|\.cursor|\.github/(prompts|instructions|workflows))/"
    r"|(^|/)(readme|changelog|contributing|license|agents|claude)\b[^/]*$|\.(prompttest|cases|drafts)\.ya?ml$|/_[^/]*$"
)
_CONFIG = re.compile(r"promptfooconfig[^/]*\.(ya?ml|json)$")
_OWN_FORMAT = re.compile(r"\.(prompty?|prompt\.ya?ml)$")
_TEXT = (".md", ".txt", ".j2", ".jinja", ".jinja2", ".tmpl")
_STRUCTURED = (".yaml", ".yml", ".json")
_PROMPT_NAME = re.compile(r"prompt|instruction|system|persona", re.IGNORECASE)
_SOUNDS_LIKE_PROMPT = re.compile(r"\b(you are|you're an?|your task|your job|act as)\b", re.IGNORECASE)
_ASIDE = re.compile(r"(^|/)(tests?|docs?|examples?|fixtures)/")
_MANIFESTS = re.compile(
    r"(^|/)(requirements[^/]*\.txt|pyproject\.toml|package\.json|go\.mod|gemfile|\.env\.example)$"
)
_VENDORS = {"anthropic": "anthropic", "openai": "openai", "gemini": r"google.genai|generative.?ai|gemini"}


def is_promptfoo_config(path: str) -> bool:
    return bool(_CONFIG.search(path.lower()))


def _references(files: Files, path: str) -> Iterator[str]:
    name = path.lower()
    if name.endswith(".py"):
        if _PROMPT_NAME.search(source := files.text(path)):
            for statement in parse_module(source, path).body:
                match statement:
                    case (
                        ast.Assign(targets=[ast.Name(id=target)]) | ast.AnnAssign(target=ast.Name(id=target))
                    ):
                        if _PROMPT_NAME.search(target):
                            yield f"{path}:{target}"
    elif name.endswith(_STRUCTURED):
        if "prompt" in name:
            yield path
            keys = re.findall(r'^(?:  ")?([\w-]+)"?:', files.text(path), re.MULTILINE)
            yield from (f"{path}:{key}" for key in keys[:20])
    elif (
        _OWN_FORMAT.search(name)
        or _PROMPT_NAME.search(name)
        or _SOUNDS_LIKE_PROMPT.search(files.text(path)[:200])
    ):
        yield path


def _score(files: Files, reference: str) -> int:
    """Nothing for what is too short to be a prompt, such as a file's name in PROMPT_PATH."""
    text, name = read_prompt(files, "", reference, None).text, reference.lower()
    if _OWN_FORMAT.search(name):
        score = 8
    elif len(text.split()) < 4:
        return 0
    else:
        score = (
            1 + 3 * bool(_SOUNDS_LIKE_PROMPT.search(text[:500])) + 2 * ("prompt" in name) + ("system" in name)
        )
    return score + name.endswith(_TEXT) + 5 * (not _ASIDE.search(name))


def find_prompts(tree: Tree) -> list[str]:
    """Paths from the root, the likeliest first. A promptfoo config leads, as it has cases too."""
    files, scores = Files(tree), dict[str, int]()
    paths = [path for path in tree.paths if not _SKIPPED.search(path.lower())]
    readable = [p for p in paths if p.lower().endswith((*_TEXT, *_STRUCTURED, ".py", ".prompt", ".prompty"))]
    for path in sorted(readable, key=lambda path: "prompt" not in path.lower())[:MOST_FILES_READ]:
        if is_promptfoo_config(path):
            scores[path] = 100
            continue
        with suppress(InputError):
            for reference in _references(files, path):
                with suppress(InputError):
                    scores[reference] = _score(files, reference)
                if scores.get(path):
                    break
    return sorted(filter(scores.get, scores), key=lambda reference: (-scores[reference], reference))


def guess_provider(tree: Tree) -> str | None:
    """From the libraries that the repository depends on."""
    files, mentions = Files(tree), Counter[str]()
    for path in [path for path in tree.paths if _MANIFESTS.search(path.lower())][:50]:
        with suppress(InputError):
            text = files.text(path).lower()
            mentions.update(vendor for vendor, sign in _VENDORS.items() if re.search(sign, text))
    return mentions.most_common(1)[0][0] if mentions else None
