"""The JSON Schema of a suite file, for editors. Its keys come from the loader, so that none is forgotten."""

from collections.abc import Iterable, Mapping
from typing import Any

from prompttest.checks import within
from prompttest.checks.check import FLAG, SCALAR, TEXT
from prompttest.checks.kinds import BARE_KINDS, KINDS
from prompttest.core import limits
from prompttest.models.providers import API_CHOICES, PROVIDERS
from prompttest.models.types import APPLICATIONS
from prompttest.prompts import templates
from prompttest.prompts.formats.structured import ROLES
from prompttest.stats.rule import Rule
from prompttest.suite import case_reader, loader
from prompttest.suite.cases import conversation, tool_results
from prompttest.suite.cases.case import DEFAULT_MAX_STEPS, ENTRY_KEYS
from prompttest.suite.loader import BUDGET_KEYS

Schema = dict[str, Any]
# For each key, its schema and its description.
About = Mapping[str, tuple[Mapping[str, Any], str]]


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _object(keys: Iterable[str], about: About, *required: str) -> Schema:
    return {
        "type": "object",
        "properties": {key: {**about[key][0], "description": about[key][1]} for key in keys},
        "required": list(required),
        "additionalProperties": False,
    }


def _count(low: int, high: int, **more: Any) -> Schema:
    return {"type": "integer", "minimum": low, "maximum": high, **more}


def _check() -> Schema:
    options = {name: schema for kind in KINDS.values() for name, schema in kind.options.items()}
    written_out = {
        "type": "object",
        "properties": {
            **{name: kind.schema for name, kind in KINDS.items()},
            **options,
            "within": within.SCHEMA,
        },
        "additionalProperties": False,
        "oneOf": [{"required": [name]} for name in KINDS],
        "dependentSchemas": {
            option: {"anyOf": [{"required": [name]} for name in KINDS if option in KINDS[name].options]}
            for option in options
        },
    }
    by_name = {**TEXT, "description": "A name from `checks`.", "examples": [*BARE_KINDS, "language_is_en"]}
    return {"anyOf": [by_name, written_out]}


def _score() -> Schema:
    by_name, written_out = _check()["anyOf"]
    ends = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    written_out["properties"]["scale"] = {**ends, "description": "The lowest score and the highest."}
    written_out["properties"]["tolerance"] = {"description": "How far the mean may fall."}
    del written_out["dependentSchemas"]["tolerance"]
    return {"anyOf": [by_name, written_out]}


def _model() -> Schema:
    about: About = {
        "provider": (
            {**TEXT, "examples": [*PROVIDERS, *APPLICATIONS]},
            "Any other name is an OpenAI-compatible server at NAME_BASE_URL.",
        ),
        "name": (SCALAR, "A pinned model, a command, `file:function`, or a name for an endpoint."),
        "params": ({"type": "object"}, "Sent as written."),
        "api": ({"enum": list(API_CHOICES)}, "Which of the provider's APIs to use."),
        "headers": ({"type": "object", "additionalProperties": SCALAR}, "Sent to this model only."),
        "allow_alias": (FLAG, "Test a name that moves from one release to the next."),
        "record": (FLAG, "Whether an application's calls to a model pass the recorder."),
    }
    return _object(loader.MODEL_KEYS, about, "provider", "name")


def _rule() -> Schema:
    about: About = {
        "runs": (_count(1, limits.RUNS, default=Rule.runs), "Answers for each case and version."),
        "required": (_count(1, limits.RUNS), "Runs that must pass; 80% of `runs`, rounded up, unless set."),
        "follow_up": (
            _count(0, limits.FOLLOW_UP_RUNS, default=Rule.follow_up),
            "The most fresh runs for a suspect case; 0 turns them off.",
        ),
        "alpha": (
            {"type": "number", "exclusiveMinimum": 0, "maximum": 0.5, "default": Rule.alpha},
            "The accepted chance of a false alarm.",
        ),
        "decide_by": ({"enum": ["both", "cases", "checks"], "default": Rule.decide_by}, "What gates."),
    }
    return _object(loader.RULE_KEYS, about)


def _budget() -> Schema:
    about: About = {
        "cost": (TEXT, "How much the mean cost of a run may rise, as in +20%."),
        "latency": (TEXT, "How much the median time of a run may rise, as in +50%."),
    }
    return _object(BUDGET_KEYS, about)


def _tool_results() -> Schema:
    about: About = {
        "when": ({"type": "object"}, "What the call's arguments must contain."),
        "returns": ({}, "The result: text, JSON, or `file://` and a path."),
        "error": ({}, "The result of a call that fails."),
    }
    rule = {
        **_object(tool_results.RULE_KEYS, about),
        "oneOf": [{"required": ["returns"]}, {"required": ["error"]}],
    }
    return {"type": "object", "additionalProperties": _one_or_more(rule)}


def _conversation() -> Schema:
    about: About = {
        "user": (SCALAR, "What the user says."),
        "checks": (_one_or_more(_ref("check")), "On the reply to this turn."),
        "simulate": (
            {
                "type": "object",
                "properties": {"goal": TEXT, "max_turns": {"type": "integer"}},
                "required": ["goal"],
                "additionalProperties": False,
            },
            "A model writes the user's later turns, toward this goal.",
        ),
        "attach": (_one_or_more(TEXT), "Images and PDFs that go with this turn."),
    }
    return {"type": "array", "items": _object(conversation.TURN_KEYS, about), "minItems": 1}


def _case() -> Schema:
    turn = {
        "type": "object",
        "properties": {
            "role": {"enum": [*ROLES, "tool"]},
            "content": {},
            **dict.fromkeys(ROLES, SCALAR),
            "tool_calls": _one_or_more({"type": "object"}),
            "tool": {},
            "tool_call_id": SCALAR,
            "name": TEXT,
            "is_error": FLAG,
        },
        "additionalProperties": False,
    }
    about: About = {
        "id": (SCALAR, "Unique in the suite. Derived from the input if left out."),
        "input": ({"anyOf": [SCALAR, {"type": "array", "items": turn}]}, "The user's message, or turns."),
        "checks": (_one_or_more(_ref("check")), "All must pass, with those under `every_case`."),
        "expected": ({}, "For `equals_expected`, and `{expected}` in other checks."),
        "vars": ({"type": "object"}, "Values for placeholders, over the suite's."),
        "critical": (FLAG, "Every run must pass."),
        "held_out": (FLAG, "Kept aside while the prompt is tuned."),
        "group": (SCALAR, "Each group is also compared as a whole."),
        "conversation": (_conversation(), "The user's turns. The model replies to each."),
        "simulate": (
            {
                "type": "object",
                "properties": {"goal": TEXT, "max_turns": {"type": "integer"}},
                "required": ["goal"],
                "additionalProperties": False,
            },
            "A model writes the user's later turns, toward this goal.",
        ),
        "attach": (_one_or_more(TEXT), "Images and PDFs that go with the user's message."),
        "tool_results": (_ref("tool_results"), "This case's own rules, which come before the suite's."),
    }
    return _object(case_reader.KEYS, about)


def _file_entry() -> Schema:
    names = _one_or_more(SCALAR)
    about: About = {
        "file": (TEXT, "A file of cases, or a glob."),
        "id": (SCALAR, "The column that holds the id."),
        "input": (names, "The column that holds the user's message."),
        "expected": (SCALAR, "The column that holds the expected answer."),
        "group": (SCALAR, "The column that holds the group."),
        "conversation": (SCALAR, "The column that lists the turns of the user."),
        "ignore": (names, "Columns that are meant to reach nothing."),
        "columns": (names, "The columns' names, for a table without a header."),
        "rows": (SCALAR, "The key under which the rows stand."),
        "sheet": (SCALAR, "The workbook's sheet."),
    }
    return _object(ENTRY_KEYS, about, "file")


def suite_schema() -> Schema:
    about: About = {
        "prompt": (
            _one_or_more(TEXT),
            "`reply.md`, `app.py:NAME` or `file.yaml:key`, or a list of such parts.",
        ),
        "template": ({"enum": list(templates.CHOICES)}, "How values are filled in."),
        "tools": (
            _one_or_more({"type": ["string", "object"]}),
            "A file that declares the tools, or the tools themselves. They are part of the prompt.",
        ),
        "max_steps": (
            _count(1, case_reader.MAX_STEPS, default=DEFAULT_MAX_STEPS),
            "The most model calls for one reply.",
        ),
        "tool_results": (
            _ref("tool_results"),
            "By tool, the rules that answer its calls. The first that fits does.",
        ),
        "version": (SCALAR, "Must change whenever the prompt, model or parameters do."),
        "reason": (SCALAR, "Why this version exists."),
        "model": (_ref("model"), "The model under test. May be left out if the prompt's file names it."),
        "judge": (_ref("model"), "The model that decides `judge` checks."),
        "pass_rule": (_rule(), "When a case passes."),
        "budget": (_budget(), "A larger rise needs acceptance."),
        "vars": ({"type": "object"}, "Values for placeholders, for all cases."),
        "checks": (
            {"type": "object", "additionalProperties": _one_or_more(_ref("check"))},
            "Checks by name, for cases to use.",
        ),
        "every_case": (_one_or_more(_ref("check")), "Checks that all cases get."),
        "scores": (
            {"type": "object", "additionalProperties": _score()},
            "Numbers by name, whose means are compared. Each is a check, a judge with a scale, or code.",
        ),
        "cases": (
            _one_or_more({"anyOf": [TEXT, _file_entry(), _ref("case")]}),
            "Cases, or files and globs that hold them.",
        ),
        "depends_on": (
            _one_or_more(TEXT),
            "An endpoint's files, as globs. In a prompt's suite, files that its checks in code read.",
        ),
        "tests": (
            {
                "type": "object",
                "properties": {
                    "command": TEXT,
                    "files": _one_or_more(TEXT),
                    "critical": _one_or_more(TEXT),
                    "record": FLAG,
                },
                "required": ["command", "files"],
                "additionalProperties": False,
            },
            "The tests that you already have: their command, their files, and the ids of the critical ones.",
        ),
        "simulator": (_ref("model"), "The model that plays a simulated user. Without it, the judge does."),
        "setup": (TEXT, "A shell line that prepares each version's copy of your code."),
        "ignore": (
            _one_or_more(TEXT),
            "Files that are no part of your application, or a file's texts that are no prompts.",
        ),
        "known_failures": (
            _one_or_more(TEXT),
            "The cases that fail on the accepted version: ids, and a share of the others such as 8%.",
        ),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A prompttest suite",
        **_object(loader.KEYS, about),
        "anyOf": [{"required": ["cases"]}, {"required": ["tests"]}],
        "$defs": {"check": _check(), "model": _model(), "case": _case(), "tool_results": _tool_results()},
    }
