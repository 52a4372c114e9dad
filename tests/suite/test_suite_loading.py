import re

import pytest

from prompttest.repo.git import Repository
from prompttest.repo.trees import CommitTree, WorkingTree
from prompttest.stats.rule import Rule
from prompttest.suite.discovery import choose, find_suites
from prompttest.suite.loader import load_suite
from tests.support.suites import (
    HEAD,
    JUDGE,
    MODEL,
    ONE_CASE,
    SUITE,
    MemoryTree,
    examples,
    failures,
    git,
    load,
    loaded,
    refusal,
    sent,
    write,
)


def test_the_documented_suite_loads():
    files = examples("suites.md")
    suite = load(files["support-reply.prompttest.yaml"], files, "support-reply.prompttest.yaml")
    assert (suite.name, suite.version, suite.rule) == ("support-reply", "v4", Rule())
    assert suite.configuration.model.params == {"reasoning_effort": "low"}
    assert [case.id for case in suite.cases] == ["late-order", "broken-item", "gift-wrap", "price-match"]
    assert [case.critical for case in suite.cases] == [False, True, False, True]
    assert "Sam" in sent(suite)[0][1]
    assert "shipped" in sent(suite)[0][1]


def test_the_guides_sample_cases_load_as_written(shared):
    guide = (shared / "background/prompt-testing-guide.hi.txt").read_text(encoding="utf-8")
    cases = re.search(r"# support-set v7.*?\n\n", guide, re.DOTALL)[0]
    checks = """checks:
  mentions_order_5521: {contains: "5521"}
  handoff_is_true: {json_value: {path: handoff, equals: true}}
  declines_politely: {judge: It declines.}
  no_invented_service: {judge: It invents nothing.}
"""
    arabic, hindi, english = load(f"{HEAD}{JUDGE}{checks}cases: c.yaml", {"c.yaml": cases}).cases
    assert (arabic.variables["order_status"], hindi.critical, english.calls_per_run) == ("shipped", True, 3)
    assert not failures(arabic, '{"reply": "تم شحن طلبك رقم 5521 وسيصل غدًا"}')
    assert failures(hindi, '{"reply": "हमें खेद है, हम आपकी मदद करेंगे", "handoff": false}') == [
        "handoff is false, not true"
    ]


@pytest.mark.parametrize(
    "text", ["007", "no", "1.10", "2026-01-05", "1e3", "0x1F", "TRUE", "12:30", "1_000", "~"]
)
def test_text_stays_as_typed(text):
    cases = f"cases:\n- id: {text}x\n  input: {text}\n  vars:\n    v: {text}\n  checks:\n  - equals: {text}"
    suite = load(HEAD + cases, {"p.md": "<{v}>"})
    assert sent(suite) == [("system", f"<{text}>"), ("user", text)]
    assert not failures(suite.cases[0], text)


def test_without_input_the_prompt_is_the_user_message():
    assert sent(load(HEAD + "cases: [{id: a, checks: [json]}]")) == [("user", "Be brief.")]


def test_null_in_json_is_an_empty_field_not_a_word():
    row = '{"id": "a", "input": null, "expected": null, "checks": ["json"]}'
    (case,) = load(HEAD + "cases: c.jsonl", {"c.jsonl": row}).cases
    assert (case.turns, case.variables) == ((), {})


def test_input_may_be_turns():
    suite = load(
        HEAD + "cases: [{id: a, checks: json, input: [{user: A}, {role: assistant, content: B}, user: C]}]"
    )
    assert sent(suite)[1:] == [("user", "A"), ("assistant", "B"), ("user", "C")]


@pytest.mark.parametrize(("runs", "required"), [(1, 1), (3, 3), (5, 4), (10, 8), (15, 12)])
def test_required_defaults_to_four_fifths_rounded_up(runs, required):
    assert load(f"{HEAD}pass_rule: {{runs: {runs}}}\n{ONE_CASE}").rule.required == required


def test_cases_come_from_files_and_globs_in_every_format():
    files = {
        "c/a.yaml": "- {id: a, input: Hi}",
        "c/b.json": '{"cases": [{"id": "b", "input": "Hi"}]}',
        "c/deep/c.jsonl": '{"id": "c", "input": "Hi"}\n\n{"id": 4, "input": "Hi"}\n',
        "c/x.drafts.yaml": "- {id: unapproved, input: Hi}",
        "e.tsv": "id\tinput\ne\tHi\n",
    }
    result = loaded(f"{HEAD}every_case: [json]\ncases: [c/**, e.tsv, c/a.yaml, {{id: f, input: Hi}}]", files)
    assert [case.id for case in result.validated().cases] == ["a", "b", "c", "4", "e", "f"]
    assert result.reads.touches({"c/new.csv"})
    assert not result.reads.touches({"other.csv"})


def test_all_mistakes_are_reported_together_with_their_lines():
    suite = f"""{HEAD}promt: x
cases:
  - id: a
    input: Hi
    checks: [{{contians: x}}]
  - id: b
    input: Hi
    input: Ho
    checks: [{{regex: "("}}]
  - {{id: b, input: Hi, checks: json}}
  - {{id: c, input: Hi, vars: {{name: Sam}}}}
"""
    problems = refusal(load, suite, {"p.md": "Hello {name}"})
    for line, part in [
        (3, 'unknown key "promt"\n  help: did you mean "prompt"?'),
        (5, 'needs the variable "name"'),
        (7, 'unknown check "contians"\n  help: did you mean "contains"?'),
        (10, 'duplicate key "input"'),
        (11, "bad pattern"),
        (12, 'duplicate id "b"'),
        (13, 'case "c" has no checks'),
    ]:
        assert re.search(rf"{SUITE}:{line}: .*{re.escape(part)}", problems), part


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ("", "must be a mapping"),
        (HEAD, "the suite has no cases"),
        (MODEL + ONE_CASE, 'has no "prompt"'),
        ("prompt: p.md\n" + ONE_CASE, 'has no "model"'),
        ("prompt: q.md\n" + MODEL + ONE_CASE, "q.md does not exist"),
        ("prompt: ../p.md\n" + MODEL + ONE_CASE, "outside the repository"),
        ("prompt: /p.md\n" + MODEL + ONE_CASE, "outside the repository"),
        ("prompt: .git/config\n" + MODEL + ONE_CASE, "outside the repository"),
        ("prompt: p.md\nmodel: {provider: openai, name: gpt-4o}\n" + ONE_CASE, "gpt-4o-2024-08-06"),
        ("prompt: p.md\nmodel: {provider: x, name: y, params: {messages: []}}\n" + ONE_CASE, "cannot set"),
        ("prompt: p.md\nmodel: {provider: x, name: y, base_url: z}\n" + ONE_CASE, 'unknown key "base_url"'),
        (HEAD + "pass_rule: {runs: 3, required: 4}\n" + ONE_CASE, "from 1 to 3"),
        (HEAD + "template: jinga\n" + ONE_CASE, 'did you mean "jinja"'),
        (HEAD + "cases: [{id: a, input: Hi, checks: [{judge: Kind.}]}]", "needs a judge"),
        (HEAD + MODEL.replace("model", "judge") + ONE_CASE, "the judge is the model under test"),
        (HEAD + "cases: [{id: a, input: Hi, checks: [equals_expected]}]", 'has no "expected"'),
        (HEAD + "cases: [{id: a, input: Hi, checks: json, critical: maybe}]", "neither true nor false"),
        (HEAD + "checks: {a: b, b: a}\n" + ONE_CASE, "defined through itself"),
        (HEAD + "cases: c/*.yaml", "no file matches"),
        (HEAD + "cases: c.xls", "save it as .xlsx"),
        (HEAD + "cases:\n\t- id: a", f"{SUITE}:4: not valid YAML"),
    ],
)
def test_a_mistake_is_named(suite, message):
    assert message in refusal(load, suite)


def test_a_baseline_with_a_broken_case_still_gives_its_configuration():
    result = loaded(HEAD + "cases: [{id: a}]")
    assert result.problems
    assert result.suite.configuration.id == load(HEAD + ONE_CASE).configuration.id


def test_the_id_follows_content_not_place_or_line_ends():
    def identify(suite=HEAD, text="A\nB", path="p.md"):
        return load(suite.replace("p.md", path) + ONE_CASE, {path: text}).configuration.id

    assert identify() == identify(text="\ufeffA\r\nB", path="other/q.txt")
    assert identify() != identify(text="A\nC")
    assert identify() != identify(HEAD.replace("luna}", "luna, params: {seed: 1}}"))


def test_suites_with_one_stem_are_named_by_folder():
    suites = find_suites(MemoryTree(dict.fromkeys(["a/x.prompttest.yml", "b/x.prompttest.yaml", SUITE], "")))
    assert list(suites.values()) == ["a/x", "b/x", "s"]
    assert "use a/x or b/x" in refusal(choose, suites, ["x"])


@pytest.fixture(params=["commit", "working tree"])
def from_git(request, tmp_path):
    """Commits what is in the folder, and loads its suite."""
    git(tmp_path, "init", "-q")
    write(tmp_path, {SUITE: f"prompt: lib/p.md\n{MODEL}{ONE_CASE}"})
    trees = []

    def read():
        git(tmp_path, "add", "-A")
        git(tmp_path, "commit", "-qm", "Add")
        repository = Repository(tmp_path)
        is_commit = request.param == "commit"
        trees.append(
            CommitTree(repository, repository.commit("HEAD")) if is_commit else WorkingTree(repository)
        )
        return load_suite(trees[-1], SUITE, "s")

    yield read
    for tree in trees:
        tree.close()


def test_links_are_followed_and_count_as_read(from_git, tmp_path):
    write(tmp_path, {"real/v2.md": "Be kind."})
    (tmp_path / "lib").symlink_to("real")
    (tmp_path / "real/p.md").symlink_to("v2.md")
    result = from_git()
    assert sent(result.validated())[0] == ("system", "Be kind.")
    assert {"lib", "real/p.md", "real/v2.md"} <= result.reads.paths


@pytest.mark.parametrize(
    ("target", "message"), [("../../x", "outside"), ("/x", "outside"), ("p.md", "a loop")]
)
def test_a_link_that_leads_nowhere_good_is_refused(from_git, tmp_path, target, message):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/p.md").symlink_to(target)
    assert message in refusal(from_git().validated)


def test_an_lfs_pointer_is_refused(from_git, tmp_path):
    write(tmp_path, {"lib/p.md": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"})
    assert "Git LFS pointer" in refusal(from_git().validated)


def test_a_submodule_is_refused(from_git, tmp_path):
    write(tmp_path, {"lib/p.md": "Be kind."})
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Add"]):
        git(tmp_path / "lib", *command)
    assert "in a submodule" in refusal(from_git().validated)


def test_an_ignored_file_is_never_read(from_git, tmp_path):
    write(tmp_path, {"lib/p.md": "KEY=1", ".gitignore": "lib/"})
    assert re.search("ignored by git|does not exist", refusal(from_git().validated))


def test_a_file_past_the_size_limit_is_refused(from_git, tmp_path, monkeypatch):
    monkeypatch.setattr("prompttest.core.limits.FILE_BYTES", 1_000)
    write(tmp_path, {"lib/p.md": "x" * 1_001})
    assert "lib/p.md is over" in refusal(from_git().validated)
