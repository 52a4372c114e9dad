"""Reads what a suite says about the user's own application."""

import hashlib
import posixpath
import re
import shlex
from dataclasses import replace

from prompttest.core.nodes import (
    Fields,
    Node,
    Text,
    as_fields,
    as_flag,
    as_list,
    as_text,
    error_at,
    errors_at,
    is_blank,
    require,
)
from prompttest.models.types import APPLICATIONS
from prompttest.repo.files import Files
from prompttest.suite.application import Application, TeamTests, check_endpoint_params, pattern_from_root
from prompttest.suite.function_reader import listed_files, read_function
from prompttest.suite.types import KnownFailures

KEYS = ("depends_on", "setup", "ignore", "known_failures", "tests")
TESTS_KEYS = ("command", "files", "critical", "record")
# The other keys that a suite with `tests` may have.
_BESIDE_TESTS = ("tests", "setup", "ignore", "known_failures", "version", "reason", "pass_rule", "budget")


def tests_an_application(fields: Fields) -> bool:
    if "tests" in fields:
        return True
    model = fields.get("model")
    return isinstance(model, Fields) and str(model.get("provider")).strip().lower() in APPLICATIONS


def read_dependencies(fields: Fields, files: Files) -> dict[str, str]:
    """Gives a hash of each file that `depends_on` names, by its path."""
    hashes = {}
    for node in as_list(fields.get("depends_on")):
        with errors_at(node):
            for path in listed_files(files, fields.path, node):
                # With Unix line ends, so that a Windows checkout gives the same ids.
                hashes[path] = hashlib.sha256(files.bytes(path).replace(b"\r\n", b"\n")).hexdigest()
    return hashes


def read_known_failures(node: Node | None) -> KnownFailures:
    """Reads a list of case ids, which may also hold a share of the other cases."""
    ids, share = set(), 0.0
    for each in as_list(node):
        text = as_text(each, "a known failure").strip()
        percent = re.fullmatch(r"(\d+(?:[.,]\d+)?)\s?%", text)
        if not percent:
            ids.add(text)
            continue
        share = float(percent[1].replace(",", ".")) / 100
        if share >= 1:
            raise error_at(
                each, "known_failures must be under 100%", "a suite whose cases all fail shows nothing"
            )
    return KnownFailures(frozenset(ids), share)


def refuse_setup(fields: Fields) -> None:
    if "setup" in fields:
        remedy = "remove it; it is for tests, and for the providers python, javascript and command"
        raise error_at(
            fields["setup"], "setup prepares a copy of your code, and this suite runs none", remedy
        )


def read_application(
    named: Application, fields: Fields, files: Files, depends_on: dict[str, str]
) -> Application:
    """Adds to what `model` says all that the rest of the suite does."""
    written = as_fields(fields["model"], "model")
    name = as_text(written["name"], "the model's name")
    if named.is_endpoint:
        refuse_setup(fields)
        if "ignore" in fields:
            raise error_at(fields["ignore"], "an endpoint has no ignore", "list its files under depends_on")
        if "depends_on" not in fields:
            remedy = "list its files, so that their changes are tested"
            raise error_at(fields["model"], "an endpoint needs depends_on", remedy)
        with errors_at(written.get("params", name)):
            check_endpoint_params(named.params)
        return replace(named, depends_on=depends_on)

    application = _in_repository(named, fields, files)
    if named.provider == "command":
        _check_command(name)
        return application
    function = read_function(files, fields.path, name, named.provider)
    if not application.watches(function.path):
        remedy = "narrow the pattern; a copy does not have what is ignored"
        raise error_at(fields["ignore"], f"ignore covers the application's own {function.path}", remedy)
    return replace(application, name=function.reference)


def read_tests(fields: Fields, files: Files) -> Application:
    """Reads a suite's `tests`: the command that runs the tests that a team already has."""
    for key in fields:
        if key not in _BESIDE_TESTS:
            raise error_at(
                key, f"a suite with tests has no {key}", "remove it, or give it a suite of its own"
            )
    written = as_fields(fields["tests"], "tests", TESTS_KEYS)
    command = as_text(require(written, "command", "tests", "pytest evals -q"), "the command")
    _check_command(command)
    listed = require(written, "files", "tests", "[evals/]")
    critical = tuple(as_text(node, "critical").strip() for node in as_list(written.get("critical")))
    tests = TeamTests(_read_patterns(listed, "files"), critical)
    record = is_blank(written.get("record")) or as_flag(written["record"], "record")
    named = Application("tests", command.strip(), record=record, tests=tests)
    application = _in_repository(named, fields, files)
    if not any(application.is_test_file(path) and application.watches(path) for path in files.tree.paths):
        remedy = "name the tests and their data, by their path from the suite's folder"
        raise error_at(listed, "tests.files matches no file that is watched", remedy)
    return application


def _in_repository(named: Application, fields: Fields, files: Files) -> Application:
    application = replace(
        named,
        folder=posixpath.dirname(fields.path),
        setup=as_text(fields["setup"], "setup").strip() if "setup" in fields else None,
        ignore=_read_patterns(fields.get("ignore"), "ignore"),
        tree=files.tree,
    )
    files.reads.is_reachable = application.watches
    return application


def _read_patterns(listed: Node | None, key: str) -> tuple[str, ...]:
    patterns = []
    for node in as_list(listed):
        with errors_at(node):
            patterns.append(pattern_from_root(node.path, as_text(node, key).strip()))
    return tuple(patterns)


def _check_command(command: Text) -> None:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise error_at(command, f"the command cannot be read: {error}", "close its quotes") from None
    if not words:
        raise error_at(command, "the command is empty", "write it as in node src/answer.mjs")
