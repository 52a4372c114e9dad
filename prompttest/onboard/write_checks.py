"""Writes the checks that were found for a prompt's instructions into its suite."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from prompttest.core.errors import InputError, Problem
from prompttest.core.text import clip
from prompttest.explain.changes.traits import one_line
from prompttest.explain.changes.words import is_stop_word
from prompttest.explain.first_checks import Outcome
from prompttest.gate.workspace import Workspace
from prompttest.onboard.add_case import replace_file, require_replaceable
from prompttest.onboard.drafts import slug, unused
from prompttest.onboard.new_case import insert_check, insert_score, with_edit
from prompttest.repo.files import Files
from prompttest.suite.loader import Loaded
from prompttest.suite.types import Suite

MAX_COMMENT_CHARACTERS = 160
MAX_NAME_WORDS = 4


def _validated_but_for_checks(loaded: Loaded) -> Suite:
    return replace(
        loaded, problems=tuple(each for each in loaded.problems if each.kind != "has no checks")
    ).validated()


def awaiting_checks(workspace: Workspace, loaded: Loaded) -> Suite:
    """Gives the suite, which may have no checks yet. Raises InputError if it cannot be run or written to."""
    suite = _validated_but_for_checks(loaded)
    require_replaceable(workspace.repository.root / Files(workspace.head_tree).resolve(loaded.path))
    return suite


def add_checks(workspace: Workspace, loaded: Loaded, outcomes: list[Outcome]) -> int:
    """Writes each check once, under the instructions that it is for. Gives their number."""
    by_check: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.check:
            by_check[json.dumps(outcome.check)].append(outcome)
    assert loaded.suite
    names = {score.name for score in loaded.suite.scores}

    def edit(text: str) -> str:
        # Those for every case go first, so that in a new suite they stand above the scores.
        for alike in sorted(by_check.values(), key=lambda each: not _is_for_every_case(each)):
            check, instruction = alike[0].check, alike[0].piece.text
            assert check
            comments = [clip(one_line(each.piece.text), MAX_COMMENT_CHARACTERS) for each in alike]
            if _is_for_every_case(alike):
                text = insert_check(text, check, comments)
            else:
                text = insert_score(text, unused(_name_for(instruction), names, "_"), check, comments)
        return text

    if by_check:
        _save(workspace, loaded, edit)
    return len(by_check)


def add_stand_in(workspace: Workspace, loaded: Loaded) -> None:
    """Every case needs a check, so a suite for which none was found gets the least one."""
    comment = "This only asks for an answer. Replace it with what a good answer does."
    _save(workspace, loaded, lambda text: insert_check(text, {"min_length": 1}, [comment]))


def _is_for_every_case(alike: list[Outcome]) -> bool:
    return any(not each.why_score for each in alike)


def _name_for(instruction: str) -> str:
    # Without "not", a name would say the opposite.
    kept = [word for word in slug(instruction).split("-") if word in ("no", "not") or not is_stop_word(word)]
    return "_".join(kept[:MAX_NAME_WORDS]) or "instruction"


def _save(workspace: Workspace, loaded: Loaded, edit: Callable[[str], str]) -> None:
    """Edits the file as it is now: the runs took a while. Raises InputError, and has then changed nothing."""
    with workspace.reopened() as current:
        edited = with_edit(current.head_tree, loaded, edit)
        try:
            _validated_but_for_checks(edited.loaded)
        except InputError as error:
            refusal = Problem(
                "no check was added, because the suite would have these mistakes", "add them by hand"
            )
            raise InputError([refusal, *error.problems]) from None
    replace_file(workspace.repository.root / edited.path, edited.content)
