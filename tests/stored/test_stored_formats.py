"""What a release stored must open whole in every later one. The samples in stored/ are never rewritten."""

import json
import shutil
from unittest import mock

from prompttest.core.serialize import from_json, to_json
from prompttest.explain.calibration import CalibrationFile
from prompttest.explain.coverage import Coverage
from prompttest.github.api import Comment
from prompttest.models.cache import Cache
from prompttest.report.files import FORMATS, render
from prompttest.stored.comment_state import read_body
from prompttest.stored.record import read_message
from prompttest.stored.result import read_result
from tests.support.project import ROOT

STORED = ROOT / "tests/stored"


def sample(name):
    return (STORED / name).read_text(encoding="utf-8")


def assert_holds(now, then):
    """Every value that was stored is still there. Fields may have been added."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for new, old in zip(now, then, strict=True):
            assert_holds(new, old)
    else:
        assert now == then


def assert_whole(value, text):
    assert_holds(json.loads(to_json(value)), json.loads(text))


def test_result_1():
    result = read_result(STORED / "result-1.json")
    assert_holds(json.loads(render(result, "json")), {**json.loads(sample("result-1.json")), "schema": 2})
    assert 'failures="1"' in render(result, "junit")
    assert all("late" in render(result, name) for name in FORMATS)


def test_result_2():
    result = read_result(STORED / "result-2.json")
    assert_holds(json.loads(render(result, "json")), json.loads(sample("result-2.json")))
    assert all(result.suites[0].cases[0].id in render(result, name) for name in FORMATS)


def test_coverage_1_and_calibration_1():
    for kind, name in ((Coverage, "coverage-1.json"), (CalibrationFile, "calibration-1.json")):
        assert_whole(from_json(kind, sample(name)), sample(name))


def test_record_1():
    message = sample("record-1.txt")
    assert_whole(read_message(message), message.partition("\n\n")[2])


def test_comment_state_1():
    state, _, details = read_body(Comment(1, sample("comment-1.md"), "2027-01-02T00:00:00Z"))
    assert state.own.fingerprint == json.loads(sample("result-1.json"))["fingerprint"]
    assert (state.own.verdict, state.own.labellings) == ("needs_acceptance", 0) and "late" in details


def test_cache_1(tmp_path):
    shutil.copytree(STORED / "cache", tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.glob("answers-v1/*.json")
    entry = json.loads(path.read_bytes())
    with mock.patch("time.time", return_value=entry["at"]):
        assert_holds(json.loads(to_json(Cache(tmp_path).get(path.stem).answer)), entry["answer"])


def test_ids_stay_the_same(project, model):
    """Tags, acceptances and applications' logs all hold these."""
    model.script = lambda asked: "PASS"
    project.write(
        {path.name.removesuffix(".txt"): path.read_bytes() for path in (STORED / "suite").iterdir()}
    )
    stored = json.loads(sample("result-1.json"))["suites"][0]
    now = project.run().suite
    assert (now["candidate"]["id"], now["test_set_id"]) == (stored["candidate"]["id"], stored["test_set_id"])
