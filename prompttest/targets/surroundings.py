"""What an application finds around it before it starts: its `.env` files, addresses and dependencies."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

from prompttest.core.ids import digest
from prompttest.core.secrets import keys_in_environment
from prompttest.models.types import Model
from prompttest.models.user_code import UserCode
from prompttest.repo.installed import env_files, is_lock_file
from prompttest.repo.trees import Tree
from prompttest.targets.recorder.addresses import Upstream, find_upstreams
from prompttest.targets.target import Resources

# Files that may name a variable without reading it.
_NOT_CODE = (".md", ".rst", ".example", ".sample", ".template")
# Code has these words for other reasons.
_ALWAYS_SET = ("_", "PATH", "PWD", "HOME", "USER", "HOSTNAME", "TERM", "SHELL")


@dataclass(frozen=True)
class Surroundings:
    upstreams: dict[str, Upstream]
    tracked_files: frozenset[str]
    # Changes with the lock files, and with the variables that the code names.
    # A whole answer is cached under it.
    stamp: str


def read_surroundings(model: Model, code: UserCode, tree: Tree, resources: Resources) -> Surroundings:
    """Also adds the keys in `.env` files to those that are hidden."""
    folder = model.folder if model.provider == "command" else Path(model.name.rpartition(":")[0]).parent
    start = code.root / folder
    own: list[dict[str, str | None]] = []
    others: list[dict[str, str | None]] = []
    for file in env_files(code.root):
        is_own = file.name == ".env" and start.is_relative_to(file.parent)
        (own if is_own else others).append(_read_env_file(file))
    if not own:
        # python-dotenv looks on upwards, and takes the first that it finds.
        above = [parent / ".env" for parent in code.checkout.parents if (parent / ".env").is_file()]
        own = [_read_env_file(file) for file in above[:1]]
    for values in (*own, *others):
        resources.secrets.add(keys_in_environment({name: value or "" for name, value in values.items()}))

    env, words = resources.settings.env, _words_in_code(model, code.root)
    upstreams = find_upstreams(env, own, others, words)
    lock_files = filter(is_lock_file, resources.trees["candidate"].paths)
    locks = [_text_of(code.checkout / path) for path in lock_files]
    variables = [
        (name, resources.secrets.hide(env[name]))
        for name in sorted(env)
        if name in words and name not in _ALWAYS_SET
    ]
    return Surroundings(upstreams, frozenset(tree.paths), digest(locks, variables))


def _words_in_code(model: Model, root: Path) -> set[str]:
    """Gives them in capitals, because settings classes spell a variable's name in lower case."""
    texts = [_text_of(root / path) for path in model.watched if not path.endswith(_NOT_CODE)]
    return {word for text in (model.name, *texts) for word in re.findall(r"\w+", text.upper())}


def _read_env_file(file: Path) -> dict[str, str | None]:
    from dotenv import dotenv_values

    # A line that it cannot parse is the application's concern.
    logging.getLogger("dotenv.main").disabled = True
    return dotenv_values(stream=StringIO(_text_of(file)), interpolate=False)


def _text_of(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(encoding="utf-8-sig", errors="replace")
    return ""
