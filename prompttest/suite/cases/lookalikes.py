"""Names of variables that were surely meant as something else: a check, an expected answer or a key."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from prompttest.checks.kinds import KINDS
from prompttest.suite.tables import column_key

_CHECKS = re.compile(
    r"checks?_?\d*|assert(ions?|s)?|i?contains|equals|regex|judge|(must|should)_(not_)?(contain|include)s?"
)
_EXPECTED = re.compile(r"expected(_?(output|answer|label|result|response|value))?|ideal|ground_?truths?")
MIN_LIKENESS = 0.8


@dataclass(frozen=True)
class Lookalike:
    message: str
    remedy: str
    # Whether it may be a real parameter of a check in Python or JavaScript, or of an application.
    suits_code: bool = False
    suits_application: bool = False


def is_expected_answer(name: str) -> bool:
    return bool(_EXPECTED.fullmatch(column_key(name)))


@lru_cache(maxsize=1024)
def find_lookalike(name: str) -> Lookalike | None:
    key = column_key(name)
    if key.startswith("_expected"):
        message = f'"__{key.lstrip("_")}" holds checks in promptfoo\'s form, which are not run'
        return Lookalike(message, 'run prompttest import on promptfoo\'s config, or rename it to "checks"')
    if key in ("checks", "critical", "held_out"):
        message = f'"{name}" under vars is a variable, and has no effect'
        remedy = "move it out of vars, to the case itself"
        return Lookalike(message, remedy, suits_code=True, suits_application=key != "checks")
    meant = _misspelled_key(key)
    if meant:
        return Lookalike(f'unknown column "{name}"', f'rename it to "{meant}"', suits_code=meant == "checks")
    # One word, such as `language`, is more often data than a check.
    if _CHECKS.fullmatch(key) or ("_" in key and key in KINDS):
        remedy = f'write it under checks, or have a check read it as "{{{name}}}"'
        return Lookalike(f'"{name}" looks like a check, but is only a variable', remedy, suits_code=True)
    return None


def _misspelled_key(column: str) -> str | None:
    """The key that a column's name misses by a letter or two. `criticality` is another word."""
    word = re.sub(r"^is_|\W+$", "", column)
    for key in ("critical", "checks", "held_out"):
        if abs(len(word) - len(key)) <= 1 and SequenceMatcher(None, word, key).ratio() >= MIN_LIKENESS:
            return key
    return None
