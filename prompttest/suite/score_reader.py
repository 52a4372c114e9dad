"""Reads a suite's `scores`. Each is a check, with `scale` and `tolerance` beside it."""

from dataclasses import replace

from prompttest.checks.judge import Scale
from prompttest.checks.kinds import KINDS
from prompttest.checks.score import SHARE, TOLERATED_SHARE, OnScale, Score
from prompttest.core.errors import Problems
from prompttest.core.nodes import Fields, Items, Node, as_number, error_at, is_blank
from prompttest.core.serialize import short_id
from prompttest.suite.check_reader import MAX_NAME_CHARACTERS, CheckReader

_EXAMPLE = "helpful: {judge: How helpful is the answer?, scale: [1, 5]}"
_IN_CODE = ("python", "javascript")
MAX_ON_SCALE = 1_000_000


def read_scores(node: Node | None, checks: CheckReader, problems: Problems) -> tuple[Score, ...] | None:
    """Gives None if any of them is broken."""
    if node is None:
        return ()
    if not isinstance(node, Fields):
        problems.add(error_at(node, "the suite's scores must be named", f"write each as in {_EXAMPLE}"))
        return None
    scores = []
    for name, written in node.items():
        with problems.collect():
            if not name.strip() or len(name) > MAX_NAME_CHARACTERS or "\n" in name:
                message = f"a score's name must be one line of at most {MAX_NAME_CHARACTERS} characters"
                raise error_at(name, message, f"write it as in {_EXAMPLE}")
            if is_blank(written):
                raise error_at(name, f'the score "{name}" is empty', f"write it as in {_EXAMPLE}")
            scores.append(_read_score(str(name), written, checks))
    return tuple(scores) if len(scores) == len(node) else None


def _read_score(name: str, node: Node, checks: CheckReader) -> Score:
    settings: dict[str, Node] = {}
    if isinstance(node, Fields):
        node, settings = _split(node)
    check = replace(checks.read(node), name=name)
    has_threshold = isinstance(node, Fields) and "threshold" in node
    is_graded = check.kind in _IN_CODE and not has_threshold
    scale = SHARE
    if "scale" in settings:
        if not is_graded and check.kind != "judge":
            remedy = "remove it; this score is the share of answers that pass, from 0 to 1"
            raise error_at(settings["scale"], "scale is for a judge, or for code that gives a number", remedy)
        scale, is_graded = _read_scale(settings["scale"]), True
        evaluator = OnScale(check.evaluator, scale) if check.kind == "judge" else check.evaluator
        check = replace(check, id=short_id(check.id, scale), evaluator=evaluator)
    span = scale[1] - scale[0]
    tolerance = span * TOLERATED_SHARE
    if "tolerance" in settings:
        tolerance = as_number(settings["tolerance"], "tolerance", 0, span)
        if tolerance == span:
            remedy = f"give the fall of the mean that you allow, such as {span * TOLERATED_SHARE:g}"
            raise error_at(settings["tolerance"], "tolerance is the whole scale, so no fall counts", remedy)
    return Score(check, scale, tolerance, is_graded)


def _split(node: Fields) -> tuple[Fields, dict[str, Node]]:
    """Gives the check's keys and the score's. A check that has a `tolerance` of its own keeps it."""
    taken = {option for key in node if key in KINDS for option in KINDS[key].options}
    settings = {key: node[key] for key in ("scale", "tolerance") if key in node and key not in taken}
    check = Fields(node.path, node.line)
    check.update((key, value) for key, value in node.items() if key not in settings)
    return check, settings


def _read_scale(node: Node) -> Scale:
    remedy = "write it as in scale: [1, 5]; higher is always better"
    if not isinstance(node, Items) or len(node) != 2:
        raise error_at(node, "scale takes the lowest score and the highest", remedy)
    low, high = (as_number(end, "an end of the scale", -MAX_ON_SCALE, MAX_ON_SCALE) for end in node)
    if low >= high:
        raise error_at(node, "the lowest score must come first", remedy)
    return low, high
