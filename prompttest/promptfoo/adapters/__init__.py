"""Writes the small files through which prompttest calls code that was written for promptfoo."""

import re
from importlib.resources import files

from prompttest.onboard.drafts import slug


def read_part(name: str) -> str:
    return files(__package__).joinpath("parts", f"{name}.txt").read_text(encoding="utf-8").strip()


def identifier(title: str) -> str:
    """Makes a name that Python and JavaScript both take, once it has a prefix."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return re.sub(r"\W", "", slug(words, "_"), flags=re.ASCII).strip("_") or "suite"
