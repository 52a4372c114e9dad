"""The quick test for unaffected suites, held against the full reading of each suite."""

import random

import pytest
import yaml

from prompttest.gate.untouched import is_untouched
from prompttest.repo.trees import DiskTree
from prompttest.suite.loader import load_suite

SUITE = "s.prompttest.yaml"
HEAD = "prompt: prompt.md\nmodel: {provider: openai, name: gpt-6-luna}\n"
CASE = {"id": "a", "input": "Hello", "checks": [{"contains": "ok"}]}
FILES = {
    "prompt.md": "Help.\n",
    "more.yaml": "[{id: m, input: m, checks: valid_json}]\n",
    "policy.txt": "No refunds.\n",
    "shape.json": '{"required": ["a"]}\n',
    "check.py": "def fine(answer, variables): return True\n",
    "check.js": "export const fine = () => true\n",
    "scan.pdf": "%PDF-1.4\n",
    "plain.csv": "input,checks\nPlease attach my file!!,valid_json\n",
    "scans.csv": "Input;Checks;Attach \nHello;valid_json;scan.pdf\n",
    "bare.csv": "Hello,valid_json,scan.pdf\n",
    "code.csv": 'input,checks\nHello,"[{""python"": ""check.py:fine""}]"\n',
    "rows.jsonl": '{"input": "a", "checks": ["valid_json"], "policy": "file:\\/\\/policy.txt"}\n',
}
CHECKS = [{"json_schema": "shape.json"}, {"python": "check.py:fine"}, {"javascript": "check.js:fine"}]


@pytest.fixture
def folder(tmp_path):
    """Each file is a link to one of another name, so that a search for the changed name finds nothing."""
    for number, (name, text) in enumerate(FILES.items()):
        target = tmp_path / f"target{number}{(tmp_path / name).suffix}"
        target.write_text(text)
        (tmp_path / name).symlink_to(target.name)
    return tmp_path


def read_and_ruled_out(folder, text):
    """The linked files that the suite reads, and those that it is said not to."""
    (folder / SUITE).write_text(text)
    tree = DiskTree(folder)
    targets = {path for path in tree.paths if path.startswith("target")}
    read = load_suite(tree, SUITE, "s").reads.paths & targets
    return read, {path for path in targets if is_untouched(tree, SUITE, {path})}


def random_suite(rng):
    check = rng.choice(CHECKS)
    case = {**CASE, "id": "b"}
    tests = rng.choice(
        [
            {},
            {"cases": [CASE, "more.yaml"]},
            {"cases": "more.yaml"},
            {"cases": [CASE, {"file": "mor*.yaml"}]},
            {"cases": [CASE, {**case, "vars": {"policy": "file://policy.txt"}}]},
            {"cases": [{**case, "attach": ["scan.pdf"]}]},
            {"cases": [{**case, "checks": [{"not": check}]}]},
            {
                "cases": [
                    {"file": "plain.csv"},
                    rng.choice(["scans.csv", "code.csv", "rows.jsonl", "p*n.csv"]),
                ]
            },
            {"cases": [{"file": "bare.csv", "columns": ["input", "checks", "attach"]}]},
            {"every_case": [check]},
            {"checks": {"named": check}},
            {"tool_results": {"look_up": [{"returns": "file://policy.txt"}]}},
        ]
    )
    keys = list((yaml.safe_load(HEAD) | {"cases": [CASE]} | tests).items())
    rng.shuffle(keys)
    return "".join(random_layout(key, value, rng) for key, value in keys)


def random_layout(key, value, rng):
    style = {"default_flow_style": rng.choice([False, None, True]), "width": rng.choice([20, 80])}
    quotes = rng.choice([None, None, "'", '"'])
    lines = yaml.safe_dump(value, default_style=quotes, **style).removesuffix("...\n").splitlines()
    indent = " " * rng.choice([0, 2, 4] if lines[0].startswith("- ") else [2, 4])
    start = rng.choice([f"{key}:", f"{key}:", f"{key}:", f'"{key}":', f"{key}: # why", f"{key}:\n# why\n"])
    if len(lines) == 1 and style["default_flow_style"] and rng.random() < 0.5:
        return f"{key}: {lines[0]}\n"
    return start + "\n" + "".join(f"{indent}{line}\n" for line in lines)


def test_a_suite_is_never_ruled_out_for_a_file_that_it_reads(folder):
    rng, ruled_out_some, read_more_than_the_prompt = random.Random(18), 0, 0
    for _ in range(300):
        text = random_suite(rng)
        read, ruled_out = read_and_ruled_out(folder, text)
        assert not read & ruled_out, text
        ruled_out_some += bool(ruled_out)
        read_more_than_the_prompt += len(read) > 1
    assert ruled_out_some >= 20 and read_more_than_the_prompt >= 250


@pytest.mark.parametrize(
    "tests",
    [
        'cases:\n- {input: a, checks: valid_json, vars: {p: "\\x66ile://policy.txt"}}\n',
        'cases:\n- input: a\n  checks: valid_json\n  vars:\n    p: "fi\\\n      le://policy.txt"\n',
        "reason: &more more.yaml\ncases:\n- {input: a, checks: valid_json}\n- *more\n",
        "cases:\n- {input: a, checks: valid_json,\nattach: scan.pdf}\n",
        "checks:\nvars: {p: 'file://policy.txt'}\ncases:\n- {input: a, checks: valid_json}\n",
        "cases:\n-\n  input: a\n  checks:\n  - contains: ok\n-\n  more.yaml\n",
    ],
)
def test_unusual_yaml_hides_no_file(folder, tests):
    read, ruled_out = read_and_ruled_out(folder, HEAD + tests)
    assert len(read) == 2 and not read & ruled_out


@pytest.mark.parametrize(
    "said",
    ["Q&A on salt & pepper", "Is **this** my profile?", "Attach the file, in python", "Café\nau lait"],
)
def test_ordinary_text_in_cases_does_not_slow_the_test_down(folder, said):
    tests = {"every_case": [{"regex": r"\d{4}"}], "cases": [{**CASE, "input": said}]}
    read, ruled_out = read_and_ruled_out(folder, HEAD + yaml.safe_dump(tests))
    assert len(read) == 1 and len(ruled_out) == len(FILES) - 1


@pytest.mark.parametrize("cases", ["plain.csv", "[plain.csv]", "\n  - {file: plain.csv, input: input}"])
def test_a_dataset_that_names_no_file_is_only_searched(folder, cases):
    read, ruled_out = read_and_ruled_out(folder, f"{HEAD}cases: {cases}\n")
    assert len(read) == 2 and len(ruled_out) == len(FILES) - 2


def test_a_new_file_that_fits_a_glob_touches_the_suite(folder):
    (folder / SUITE).write_text(f"{HEAD}cases: pl*.csv\n")
    assert is_untouched(DiskTree(folder), SUITE, {"other.csv"})
    assert not is_untouched(DiskTree(folder), SUITE, {"plenty.csv"})
