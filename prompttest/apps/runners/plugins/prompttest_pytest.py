"""A pytest plugin that the gate loads through PYTEST_PLUGINS. It runs in the user's Python.

It reports each test's first attempt, says which test is running, and keeps to the chosen tests.
results.py has the format of what it writes.
"""

import json
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

# A pytest that one of the tests starts is no part of the pass. xdist's workers are.
_IS_NESTED = "PYTEST_CURRENT_TEST" in os.environ
_scores: dict[str, float] = {}


def _append(variable: str, **fields: Any) -> None:
    if not _IS_NESTED:
        with Path(os.environ[variable]).open("ab", buffering=0) as file:
            file.write(json.dumps(fields).encode() + b"\n")


def _connect(self: socket.socket, address: Any, connect: Any = socket.socket.connect) -> None:
    try:
        connect(self, address)
    finally:
        # Also for asyncio's sockets, whose `connect` raises until it is done.
        if isinstance(address, tuple) and str(address[1]) == os.environ["PROMPTTEST_PORT"]:
            _append("PROMPTTEST_MARKS", port=self.getsockname()[1], process=os.getpid())


socket.socket.connect = _connect  # type: ignore[method-assign, assignment]


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    if not _IS_NESTED:
        # Every test runs, once, and no cassette answers for the model.
        options = {"maxfail": 0, "continue_on_collection_errors": True, "force_reruns": 0}
        vars(config.option).update(options, disable_recording=True, disable_vcr=True)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[Any]) -> None:
    if "PROMPTTEST_CASES" in os.environ and not _IS_NESTED:
        chosen = set(Path(os.environ["PROMPTTEST_CASES"]).read_text(encoding="utf-8").split("\n"))
        items[:] = [item for item in items if item.nodeid in chosen]
    _watch_deepeval()


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        last_line = report.longreprtext.strip().rpartition("\n")[2].removeprefix("E ").strip()
        _append("PROMPTTEST_REPORT", id=report.nodeid, passed=False, reason=last_line, is_file=True)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: Any) -> None:
    _scores.clear()
    _append("PROMPTTEST_MARKS", process=os.getpid(), id=item.nodeid)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Iterator[None]:
    """Sees every attempt, also those that a plugin for reruns hides from the other hooks."""
    report = (yield).get_result()  # type: ignore[attr-defined]
    test = {"id": item.nodeid, "file": str(item.path)}
    is_xfail = test["is_xfail"] = hasattr(report, "wasxfail")
    if report.skipped and not is_xfail:
        _append("PROMPTTEST_REPORT", **test, skipped=True)
    elif not report.passed:
        reason = call.excinfo.exconly() if call.excinfo else report.longreprtext
        _append("PROMPTTEST_REPORT", **test, passed=False, reason=reason, scores=_scores_of(item))
    elif call.when == "call":
        _append("PROMPTTEST_REPORT", **test, passed=True, scores=_scores_of(item))


def _scores_of(item: Any) -> dict[str, float]:
    own = {name: value for name, value in item.user_properties if name == "score"}
    return {name: value for name, value in (own | _scores).items() if isinstance(value, (int, float))}


def _watch_deepeval() -> None:
    """Takes the score of each metric, which DeepEval tells pytest only in the text of a failure."""
    test_case = getattr(sys.modules.get("deepeval.test_run.api"), "LLMApiTestCase", None)
    if test_case is None:
        return
    update = test_case.update_metric_data

    def update_and_keep(self: Any, metric: Any) -> None:
        score = _scores[metric.name] = metric.score
        # Older releases pass some metrics, such as toxicity, when they are low. For us, higher is better.
        if None not in (score, metric.threshold) and metric.success == (score < metric.threshold):
            _scores[metric.name] = 1 - score
        update(self, metric)

    test_case.update_metric_data = update_and_keep


def pytest_warning_recorded(warning_message: Any, nodeid: str) -> None:
    # DeepEval turns the failure of a case with `flaky=True` into this warning.
    message = str(warning_message.message)
    if message.startswith("Flaky test case failed") and nodeid:
        _append("PROMPTTEST_REPORT", id=nodeid, passed=False, reason=message)
