"""What the versions share outside their copies hides no regression, and ordinary edits need no label."""

import json
import sqlite3
import sys
from datetime import UTC, datetime, timedelta

import pytest

from prompttest.apps.clock import without_now
from tests.apps.applications import ASK, BARE, PYTHON, command, commit_app, edit, python_app
from tests.support.project import SUITE, cases

FIRST = "You answer the customers of Acme in a friendly way.\n"
SECOND = "Never promise a refund of more than fifty euros.\n"
THIRD = "End each answer with the number of the order.\n"
RULES = FIRST + SECOND + THIRD
NEW_RULE = "Offer a voucher to whoever is still unhappy.\n"
EDITS = {
    "a word": RULES.replace("Never", "Always"),
    "a new rule": FIRST + NEW_RULE + SECOND + THIRD,
    "a new last rule": RULES + NEW_RULE,
    "a rule less": FIRST + THIRD,
    "no last rule": FIRST + SECOND,
}
SAME_TEXT = "Both versions sent the same text where the change edits rules.md"
READS_RULES = python_app("return ask(q, open('rules.md').read())")


def with_index(project, setup):
    """An application that takes its rules from the file that INDEX names, outside the repository."""
    project.env["INDEX"] = str(project.scratch / "index")
    app = python_app("return ask(q, open(os.path.expandvars(os.environ['INDEX'])).read())")
    commit_app(project, {"app.py": app, "rules.md": RULES}, setup=setup)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("is_stale", [False, True], ids=["overwritten", "kept"])
def test_an_edit_that_goes_through_a_shared_index_needs_acceptance(project, edit, is_stale):
    with_index(project, 'touch built; test -e "$INDEX" || cp rules.md "$INDEX"')
    if is_stale:
        (project.scratch / "index").write_text(RULES)
    project.write({"rules.md": EDITS[edit]})
    ran = project.run()
    assert (ran.verdict, SAME_TEXT in ran.findings[0]) == ("needs_acceptance", True)


def test_so_does_one_in_a_database_that_loading_fills(project):
    database = project.scratch / "rules.db"
    with sqlite3.connect(database) as connection:
        connection.execute("create table rules (id primary key, text)")
    top = f"import sqlite3\nDB = sqlite3.connect({str(database)!r}, isolation_level=None)\n"
    top += "DB.executemany('insert or ignore into rules values (?, ?)', enumerate(open('rules.md')))"
    passage = "DB.execute('select text from rules where id = 1').fetchone()[0]"
    app = python_app(f"return {{'text': ask(q), 'context': {passage}}}", top=top)
    commit_app(project, {"app.py": app, "rules.md": RULES})
    project.write({"rules.md": RULES.replace("more than", "less than")})
    assert SAME_TEXT in project.run().findings[0]


def test_so_does_one_that_a_shell_script_reads_by_its_full_path(project):
    script = f'RULES="$(cat {project.root}/rules.md)" {sys.executable} ask.py'
    files = {"run.sh": script, "ask.py": f"{ASK}print(ask('Hi', os.environ['RULES']))", "rules.md": RULES}
    commit_app(project, files, **command("sh run.sh"))
    project.write({"rules.md": EDITS["a word"]})
    assert SAME_TEXT in project.run().findings[0]


def test_so_does_one_under_a_teams_own_tests(project):
    test = f"{ASK}def test_a(): assert ask('Hi', open(os.environ['INDEX']).read())"
    project.env |= {"INDEX": str(project.scratch / "index"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    keys = {"model": None, "cases": None, "every_case": None, "setup": 'touch built; cp rules.md "$INDEX"'}
    tests = {"command": f"{sys.executable} -m pytest evals", "files": ["evals/"]}
    commit_app(project, {"evals/test_a.py": test, "rules.md": RULES}, tests=tests, **keys)
    project.write({"rules.md": EDITS["a word"]})
    assert SAME_TEXT in project.run().findings[0]


@pytest.mark.parametrize(("failing", "verdict"), [(0, "pass"), (1, "needs_acceptance")])
def test_a_setup_that_builds_nothing_in_the_copy_excuses_no_failure(project, model, failing, verdict):
    answers = iter(["wrong"] * failing)
    model.script = lambda asked: next(answers, "ok")
    project.env["INDEX"] = str(project.scratch / "index")
    app = python_app("return ask(q, open(os.environ['INDEX']).read())")
    files = {"app.py": app, "rules.md": RULES, "fill.sh": 'cp rules.md "$INDEX"'}
    commit_app(project, files, setup="sh fill.sh", pass_rule={"follow_up": 0})
    project.write({"fill.sh": 'head -1 rules.md > "$INDEX"'})
    ran = project.run()
    assert ran.verdict == verdict
    assert "setup wrote nothing into the copy" in " ".join(ran.output.split())


def test_the_change_that_mends_such_a_setup_is_compared(project):
    commit_app(project, {"app.py": READS_RULES, "rules.md": RULES}, setup="true")
    edit(project, SUITE, "setup: 'true'", "setup: touch index")
    ran = project.run()
    assert (ran.findings, ran.suite["notes"]) == ([], [])


def test_poetry_and_pipenv_are_told_to_install_into_the_copy(project):
    setup = 'test "$POETRY_VIRTUALENVS_IN_PROJECT $PIPENV_VENV_IN_PROJECT" = "true 1" && touch built'
    commit_app(project, {"app.py": READS_RULES, "rules.md": RULES}, setup=setup)
    assert project.run("--all").findings == []


def test_try_runs_the_candidates_side(project, model):
    commit_app(project, {"app.py": python_app("return ask(q, os.environ['PROMPTTEST_SIDE'])")})
    project.cli("try", SUITE)
    assert {asked.system for asked in model.calls} == {"candidate"}


def test_the_side_gives_each_version_its_own_index(project, model):
    model.script = lambda asked: "wrong" if "Always" in str(asked.body) else "ok"
    with_index(project, 'cp rules.md "$INDEX-$PROMPTTEST_SIDE"')
    app = python_app("return ask(q, open(os.path.expandvars('$INDEX-$PROMPTTEST_SIDE')).read())")
    project.commit({"app.py": app})
    project.write({"rules.md": EDITS["a word"]})
    ran = project.run()
    assert (ran.outcomes, len(ran.findings)) == ({"a": "regressed"}, 1)


@pytest.mark.parametrize(
    ("setup", "failing", "verdict"),
    [
        (None, 0, "pass"),
        (None, 1, "needs_acceptance"),
        ("touch index", 1, "needs_acceptance"),
        (f"{sys.executable} -m venv --without-pip .venv", 1, "pass"),
    ],
)
def test_after_an_upgrade_only_a_baseline_with_its_own_libraries_excuses_a_failure(
    project, model, setup, failing, verdict
):
    answers = iter(["wrong"] * failing)
    model.script = lambda asked: next(answers, "ok")
    files = {"app.py": python_app("return ask(q)"), "requirements.txt": "a==1\n"}
    commit_app(project, files, setup=setup, pass_rule={"follow_up": 0})
    project.write({"requirements.txt": "a==2\n"})
    ran = project.run()
    assert ran.verdict == verdict
    assert ("install them under setup" in " ".join(ran.output.split())) == (".venv" not in str(setup))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pyproject.toml", '[project]\nversion = "5"\ndependencies = ["a==1"]'),
        ("package.json", '{"version": "5", "dependencies": {"a": "1"}}'),
    ],
)
@pytest.mark.parametrize(("number", "verdict"), [("1", "needs_acceptance"), ("5", "pass")])
def test_a_manifest_shows_an_upgrade_only_in_its_libraries(project, model, path, text, number, verdict):
    answers = iter(["wrong"])
    model.script = lambda asked: next(answers, "ok")
    commit_app(project, {"app.py": python_app("return ask(q)"), path: text}, pass_rule={"follow_up": 0})
    project.write({path: text.replace(number, "9")})
    assert project.run().verdict == verdict


BRANCHING = python_app(
    "lines = open('rules.md').read().splitlines()",
    "return ask(q, ' '.join(line for line in lines if 'voucher' not in line or q == 'unhappy'))",
)


@pytest.mark.parametrize(("ids", "verdict"), [(["a"], "needs_acceptance"), (["a", "unhappy"], "pass")])
def test_a_line_that_is_added_to_a_prompt_must_reach_a_request(project, ids, verdict):
    commit_app(project, {"app.py": BRANCHING, "rules.md": RULES}, ids)
    project.write({"rules.md": EDITS["a new rule"]})
    assert project.run().verdict == verdict


@pytest.mark.parametrize(
    ("old", "new", "verdict"), [("whoever", "anyone who", "needs_acceptance"), ("angry", "is_angry", "pass")]
)
def test_so_must_one_in_a_block_that_no_case_turns_on(project, old, new, verdict):
    template = RULES + "{% if angry %}\n" + NEW_RULE + "{% endif %}\n"
    app = python_app("return ask(q, open('rules.j2').read().partition('{%')[0])")
    commit_app(project, {"app.py": app, "rules.j2": template})
    project.write({"rules.j2": template.replace(old, new)})
    assert project.run().verdict == verdict


def in_code(top, system="RULES"):
    return {"app.py": python_app(f"return ask(q, {system})", top=top)}


JOINED = in_code("", "open('rules.md').read() + open('more.md').read()")
FILLED = in_code("SHOP = 'Acme'", "open('rules.md').read().format(shop=SHOP)")
FILLED_IN = {**FILLED, "rules.md": RULES.replace("Acme", "{shop}")}
TEMPLATE = RULES + "{{ name }}\nPlan: {{ plan }}\n{% for each in found %}Source: {{ each }}{% endfor %}"
RENDERED = "jinja2.Template(open('rules.j2').read()).render(name='Ann', plan='gold', found=['one'])"
JINJA = {**in_code("import jinja2", RENDERED), "rules.j2": TEMPLATE}
PASSAGES = "\n".join([FIRST, SECOND, THIRD, NEW_RULE])
RUSSIAN = "Отвечай покупателям вежливо и никогда не обещай вернуть им больше пятидесяти евро."
HARMLESS = {
    **{name: ({}, {"rules.md": text}) for name, text in EDITS.items()},
    "a document quotes the prompt": ({}, {"README.md": f"Our rules:\n{RULES}"}),
    "a document catches up": ({"README.md": EDITS["a word"]}, {"README.md": RULES}),
    "a quotation goes": ({"README.md": RULES}, {"README.md": None}),
    "a snapshot of the filled prompt": (FILLED_IN, {"snapshot.txt": RULES}),
    "a rule moves to another file": ({}, {**JOINED, "rules.md": FIRST + SECOND, "more.md": THIRD}),
    "a name becomes a placeholder": ({}, {**FILLED, "rules.md": RULES.replace("Acme", "{shop}")}),
    "the prompt moves into the code": ({}, {**in_code(f"RULES = {RULES!r}"), "rules.md": None}),
    "a constant is split": (
        in_code(f"RULES = {RULES!r}"),
        in_code(f"ROLE = {FIRST!r}\n# What we may say.\nLIMITS = {SECOND + THIRD!r}", "ROLE + LIMITS"),
    ),
    "a setting takes the place of a name": (FILLED, {"rules.md": RULES.replace("Acme", "{shop}")}),
    "a name takes the place of a setting": (FILLED_IN, {"rules.md": RULES}),
    "a constant becomes an f-string": (
        in_code(f"SHOP = 'Acme'\nRULES = {RULES!r}"),
        in_code(f"SHOP = 'Acme'\nRULES = f{RULES.replace('Acme', '{SHOP}')!r}"),
    ),
    "a document catches up with a setting": (
        {**FILLED_IN, "README.md": RULES.replace("Acme", "Acne")},
        {"README.md": RULES},
    ),
    "a label between a template's values": (JINJA, {"rules.j2": TEMPLATE.replace("Plan", "Tariff")}),
    "a label in a loop": (JINJA, {"rules.j2": TEMPLATE.replace("Source", "Document")}),
    "a template's comment": (JINJA, {"rules.j2": "{# Takes {{ plan }} from billing. #}" + TEMPLATE}),
    "a paragraph between two that are retrieved": (
        {**in_code("", "''.join(line for line in open('rules.md') if 'the' in line)"), "rules.md": PASSAGES},
        {"rules.md": PASSAGES.replace(SECOND + "\n", "")},
    ),
    "JSON loses its escapes": (
        {**in_code("", "json.load(open('rules.json'))"), "rules.json": json.dumps(RUSSIAN)},
        {"rules.json": json.dumps(RUSSIAN, ensure_ascii=False)},
    ),
    "a passage that no case retrieves": (
        in_code("", "open('rules.md').readline()"),
        {"rules.md": RULES.replace("fifty", "sixty") + NEW_RULE},
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_an_edit_that_is_compared_or_changes_no_request_needs_no_label(project, name):
    before, change = HARMLESS[name]
    commit_app(project, {"app.py": READS_RULES, "rules.md": RULES, **before})
    project.write(change)
    assert project.run().findings == []


def test_a_new_case_is_sent_by_both_versions_and_needs_no_label(project):
    commit_app(project, {"app.py": READS_RULES, "rules.md": RULES})
    added = "cases:\n- {id: b, input: Where is the parcel that I ordered from you last week on Monday}\n"
    project.write({SUITE: (project.root / SUITE).read_text().replace("cases:\n", added)})
    assert project.run().findings == []


@pytest.mark.parametrize(("record", "verdict"), [(None, "needs_acceptance"), (False, "pass")])
def test_answers_without_any_call_are_green_only_where_none_is_expected(project, record, verdict):
    commit_app(project, {"app.py": "def answer(request): return 'ok'"}, model={**PYTHON, "record": record})
    project.write({"notes.md": "More.\n"})
    ran = project.run()
    assert ran.verdict == verdict
    assert record is False or "set record: false" in ran.findings[0]


def test_answers_that_vary_come_from_no_cache_and_need_no_recorded_call(project):
    app = "import os\ndef answer(request): return 'ok ' + os.urandom(8).hex()"
    commit_app(project, {"app.py": app}, model=PYTHON, every_case=[{"contains": "ok"}], pass_rule={"runs": 2})
    project.write({"notes.md": "More.\n"})
    ran = project.run()
    assert (ran.verdict, ran.suite["notes"][0].startswith("No call to a model")) == ("pass", True)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%A, %B %d, %Y at %I:%M %p",
        "%d.%m.%Y",
        "%H:%M:%S",
    ],
)
def test_the_present_is_told_from_other_dates_and_times(spelling):
    others = "Open 9:00 to 17:00 on Monday, and since 2001-02-03."
    assert without_now(f"It is {datetime.now(UTC):{spelling}}. {others}") == f"It is {{now}}. {others}"


def test_the_time_in_a_prompt_asks_for_no_new_version(project):
    # The versions' clocks differ, and each stands still.
    now = "time.strftime('%Y-%m-%d 10:') + open('minute').read()"
    files = {"app.py": python_app(f"return ask(q, 'It is ' + {now})", top="import time"), "minute": "15"}
    commit_app(project, files, version="1", reason="first", pass_rule={**BARE, "runs": 2})
    project.write({"minute": "16"})
    assert project.run().findings == []


@pytest.mark.parametrize(
    ("spelling", "step"), [("%H:00:00", timedelta(hours=1)), ("%B %d, %Y", timedelta(days=1))]
)
def test_a_date_or_time_that_the_change_writes_is_a_change(project, spelling, step):
    now = datetime.now(UTC)
    first, *later = (f"Open until {now + steps * step:{spelling}}." for steps in (0, -1, 1))
    commit_app(project, {"app.py": READS_RULES, "rules.md": first}, version="1", reason="first")
    behaviours = set()
    for text in later:
        project.write({"rules.md": text})
        ran = project.run()
        assert "version is still 1" in ran.findings[0]
        behaviours.add(ran.result["behaviour"])
    assert len(behaviours) == 2


def test_a_run_that_starts_again_gets_each_requests_own_answer(project, model):
    model.script = lambda asked: asked.input
    mark = project.scratch / "started"
    app = python_app(
        f"is_first = not os.path.exists({str(mark)!r})",
        "answers = {time: ask(time) for time in sorted(['00:01:05', '00:07:30'], reverse=is_first)}",
        f"open({str(mark)!r}, 'w'), open('app.log', 'w')",
        "return 'ok' if list(answers) == list(answers.values()) and not is_first else 'wrong'",
    )
    commit_app(project, {"app.py": app}, cases=cases("a", critical="a"))
    assert (project.run("--all").code, len(model.calls)) == (0, 2)


def test_a_run_that_starts_again_gets_no_second_try_though_its_prompt_holds_the_time(project, model):
    answers = iter(["wrong"])
    model.script = lambda asked: next(answers, "ok")
    app = python_app(
        "text = ask(q, f'It is {datetime.datetime.now()}')",
        "if text != 'ok': open('errors.log', 'a').write(text)",
        "return text",
        top="import datetime",
    )
    commit_app(project, {"app.py": app}, cases=cases("a", critical="a"))
    assert (project.run("--all").code, len(model.calls)) == (1, 1)
