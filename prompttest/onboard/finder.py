"""Guesses which files of a repository are prompts, and which provider it calls."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from prompttest.core.errors import InputError, Problem
from prompttest.prompts.formats import JAVASCRIPT_ENDINGS, constants_in, read_prompt, split_reference
from prompttest.prompts.formats.structured import prompts_in
from prompttest.prompts.texts import LONG_TEXT_CHARACTERS, long_texts
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree

MAX_FILES_READ = 3_000
MAX_PROMPTS_READ = 50
_SKIPPED = re.compile(
    r"(^|/)(node_modules|vendor|site-packages|dist|\.cursor|\.github/(prompts|instructions|workflows))/"
    r"|(^|/)\.claude/(?!skills/.*skill\.md$)|\.(min|d)\.[jt]s$|lock\.(json|yaml)$"
    r"|(^|/)(readme|changelog|contributing|license|agents|claude)\b[^/]*\.(md|txt)$|\.(prompttest|cases|drafts)\.ya?ml$|/_[^_/][^/]*$"
)
_CONFIG = re.compile(r"promptfooconfig[^/]*\.(ya?ml|json)$")
_OWN_FORMAT = re.compile(r"\.(prompty?|prompt\.ya?ml)$")
_TEXT = (".md", ".txt", ".j2", ".jinja", ".jinja2", ".njk", ".tmpl", ".hbs", ".handlebars", ".mustache")
_READABLE = (*_TEXT, ".yaml", ".yml", ".json", ".toml", ".py", *JAVASCRIPT_ENDINGS, ".prompt", ".prompty")
_DATA_FOLDER = re.compile(r"(^|/)(\w+[_-])?(datasets?|results|outputs|logs|locales?|i18n|translations)/")
_INTERFACE_FILE = re.compile(r"(^|/)(components|ui|views|widgets)/|\.[jt]sx$")
_INTERFACE_KEY = re.compile(
    r"(description|title|label|help|hint|tooltip|placeholder|button|error)s?$", re.IGNORECASE
)
_PROMPT_WORD = re.compile(r"prompt|instruction|(?<!file)(?<!file_)system|persona", re.IGNORECASE)
# Not "You are offline", which an interface says.
_SOUNDS_LIKE_PROMPT = re.compile(
    r"\b(?:(?i:you are|you're) (?:(?:an?|the)\b|[A-Z])|(?i:your task|your job|act as)\b)"
)
_ASIDE = re.compile(
    r"(^|/)(tests?|__tests__|docs?|examples?|fixtures|evals?|legacy|\.claude)/"
    r"|\.(test|spec)\.|(^|/)test_|benchmark"
)
_MANIFESTS = re.compile(
    r"(^|/)(requirements[^/]*\.txt|pyproject\.toml|package\.json|go\.mod|gemfile|\.env\.example)$"
)
_VENDORS = {"anthropic": "anthropic", "openai": "openai", "gemini": r"google.genai|generative.?ai|gemini"}


def is_promptfoo_config(path: str) -> bool:
    return bool(_CONFIG.search(path.lower()))


def is_skill(path: str) -> bool:
    return posixpath.basename(path).lower() == "skill.md"


def is_aside(path: str) -> bool:
    """Whether the file is a test, an example or a document, and so less likely the application's own."""
    return bool(_ASIDE.search(path.lower()))


def own_paths(tree: Tree) -> list[str]:
    """Lists the files that may be the application's: no libraries, no documents for contributors."""
    return [path for path in tree.paths if not _SKIPPED.search(path.lower())]


def _candidates(files: Files, path: str) -> Iterator[tuple[str, str]]:
    """Yields the reference and the text of each prompt that a file may hold."""
    name, source = path.lower(), files.text(path)
    if _OWN_FORMAT.search(name):
        yield path, read_prompt(files, "", path, None).text
    elif name.endswith(_TEXT):
        if is_skill(path) or _PROMPT_WORD.search(name) or _SOUNDS_LIKE_PROMPT.search(source[:400]):
            yield path, source
    elif "prompt" in name or _PROMPT_WORD.search(source) or _SOUNDS_LIKE_PROMPT.search(source):
        texts = {text.name: text.text for text in long_texts(files, path) if text.name}
        for key, text in prompts_in(constants_in(files, path)):
            # Messages that go together are one prompt.
            parts = [texts.pop(each) for each in list(texts) if each.startswith(f"{key}.") or not key]
            texts[key] = " ".join(parts) or text
        for key, text in texts.items():
            if _is_likely_prompt(name, key, text):
                yield f"{path}:{key}" if key else path, text


def _is_likely_prompt(path: str, key: str, text: str) -> bool:
    """Tells a prompt from the other texts in a file of code or data."""
    steps = key.split(".")
    sounds_like_one = bool(_SOUNDS_LIKE_PROMPT.match(text.lstrip()))
    if any(map(str.isdecimal, steps)):
        # An item of a list is a row of data, unless it is an agent in a file of settings.
        return sounds_like_one and not path.endswith(".json")
    if sounds_like_one:
        return True
    if _INTERFACE_KEY.search(key):
        return False
    asks_a_person = text.rstrip().endswith(("?", ":", "...", "…", "]", ")"))
    if len(text) < LONG_TEXT_CHARACTERS and (asks_a_person or _INTERFACE_FILE.search(path)):
        return False
    return bool(_PROMPT_WORD.search(key)) or "prompt" in posixpath.basename(path)


def _score(reference: str, text: str) -> int:
    """Gives 0 to what is too short to be a prompt, such as a file's name in PROMPT_PATH."""
    name = reference.lower()
    if _OWN_FORMAT.search(name):
        score = 8
    elif len(text.split()) < 4 and (text.isascii() or len(text) < 20):
        return 0
    else:
        score = 1 + 2 * ("prompt" in name) + ("system" in name)
        score += 3 * bool(_SOUNDS_LIKE_PROMPT.search(text[:500]))
    return score + name.endswith(_TEXT) + 5 * (not _ASIDE.search(name))


def find_prompts(tree: Tree) -> list[str]:
    """Lists references from the root, the likeliest first. A promptfoo config leads, as it has cases too."""
    files, scores = Files(tree), dict[str, tuple[int, int]]()
    readable = [path for path in own_paths(tree) if path.lower().endswith(_READABLE)]
    readable = [path for path in readable if not _DATA_FOLDER.search(path.lower())]
    for path in sorted(readable, key=lambda path: "prompt" not in path.lower())[:MAX_FILES_READ]:
        if is_promptfoo_config(path):
            scores[path] = (100, 0)
            continue
        with suppress(InputError):
            for reference, text in _candidates(files, path):
                if score := _score(reference, text):
                    # Among equals the longest leads, since a side prompt or a fragment is shorter.
                    scores[reference] = (score, len(text))
    return sorted(scores, key=scores.__getitem__, reverse=True)


def sort_out_unreadable(tree: Tree, references: list[str]) -> tuple[list[str], list[Problem]]:
    """Gives those of the likeliest prompts that a suite can name, and says why it cannot name the others."""
    files, readable, problems = Files(tree), [], []
    for reference in references[:MAX_PROMPTS_READ]:
        try:
            if not is_promptfoo_config(reference):
                read_prompt(files, "", reference, None)
            readable.append(reference)
        except InputError as error:
            if is_aside(reference):
                continue
            first = error.problems[0]
            problem = replace(first, message=f"{split_reference(reference)[1] or reference}: {first.message}")
            problems.append(problem.at(split_reference(reference)[0], 1))
    return readable, problems


def guess_provider(tree: Tree) -> str | None:
    """Guesses from the libraries that the repository depends on."""
    files, mentions = Files(tree), Counter[str]()
    for path in [path for path in tree.paths if _MANIFESTS.search(path.lower())][:50]:
        with suppress(InputError):
            text = files.text(path).lower()
            mentions.update(vendor for vendor, sign in _VENDORS.items() if re.search(sign, text))
    return mentions.most_common(1)[0][0] if mentions else None
