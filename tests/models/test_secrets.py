"""Keys reach no report, terminal or cache, and nothing else is taken for a key."""

import base64
import html
import json
import random
import re
import string
from urllib.parse import quote, quote_plus

import pytest

from prompttest.core.secrets import Secrets, keys_in_environment
from tests.github.test_action_applications import app
from tests.support.model import KEY, completion, error
from tests.support.project import JUDGE, SUITE, cases, suite_text
from tests.support.providers import answers, cache_entries
from tests.support.server import Reply

BARE = {"runs": 1, "follow_up": 0}
APPLICATION = {"model": {"provider": "python", "name": "app.py:answer"}, "prompt": None, "pass_rule": BARE}


def everything_written(project, *arguments):
    reports = [project.scratch / name for name in ("markdown", "junit", "html")]
    ran = project.run(*(word for path in reports for word in (f"--{path.name}", path)), *arguments)
    files = [path.read_text() for path in (*reports, *cache_entries(project))]
    return ran, "".join([ran.output, json.dumps(ran.result), *files])


def test_a_key_that_the_provider_repeats(project, model):
    call = {"function": {"name": "log_in", "arguments": json.dumps({"key": KEY})}}
    echoes = {
        "error": error(400, f"Bad key {KEY}"),
        "clipped": error(400, "x" * 285 + KEY),
        "refusal": error(413, KEY),
        "answer": f"ok {KEY}",
        "tool": completion("ok", tool_calls=[call]),
        "page": Reply(400, KEY.encode()),
    }
    model.script = lambda asked: echoes[asked.input]
    project.change_prompt(cases(*echoes), pass_rule=BARE)
    ran, written = everything_written(project)
    assert KEY[:10] not in written
    assert "Bad key [key]" in ran.output


@pytest.mark.parametrize(
    ("key", "quoted"),
    [
        ("ab+cd/ef0123456789==", r"ab\u002Bcd\/ef0123456789\u003d\u003d"),
        ("ab+cd/ef0123456789==", "ab%2Bcd%2Fef0123456789%3D%3D"),
        ("correct-horse-batt", "correct-horse-batt"),
        ("swordfish", "swordfish"),
    ],
)
def test_escaped_keys_and_passphrases_in_an_error(project, model, key, quoted):
    project.env["OPENAI_API_KEY"] = key
    model.script = lambda asked: Reply(401, f'{{"error": {{"message": "bad key {quoted}!"}}}}'.encode())
    project.change_prompt(cases("a"), pass_rule=BARE)
    assert "bad key [key]!" in project.run().findings[0]


def test_an_extra_header_is_hidden_only_if_it_is_a_secret(project, model):
    model.script = lambda asked: "ok " + " ".join(asked.headers[name] for name in ("gate-auth", "x-source"))
    project.change_prompt(cases("a"), pass_rule=BARE)
    headers = ["--header", "Gate-Auth: Bearer open-sesame-now", "--header", "X-Source: nightly prompt tests"]
    ran, written = everything_written(project, *headers)
    assert "sesame" not in written
    assert answers(ran)[0]["text"] == "ok Bearer [key] nightly prompt tests"


@pytest.mark.parametrize(
    "body",
    [
        "return 'Error: 401 for ?key=' + KEY",
        "raise ValueError('x' * 275 + KEY)",
        "print(KEY); return 'ok'",
    ],
)
@pytest.mark.parametrize("key", ["os.environ['OPENAI_API_KEY']", f"os.environ['DB_TOKEN'] = {KEY[::-1]!r}"])
def test_a_key_in_own_code_also_one_that_it_loads_itself(project, no_waiting, body, key):
    model = {"provider": "python", "name": "app.py:answer"}
    source = f"import os\nKEY = {key}\ndef answer(request):\n    {body}\n"
    project.commit({})
    project.write({"app.py": source, SUITE: suite_text(cases("a"), prompt=None, model=model, pass_rule=BARE)})
    _, written = everything_written(project)
    assert "[key]" in written
    assert KEY[:10] not in written and KEY[::-1][:10] not in written


def test_a_key_in_a_checks_reason(project):
    source = "import os\ndef check(*_):\n    return False, 'x' * 289 + os.environ['OPENAI_API_KEY']\n"
    project.write({"checks.py": source})
    project.change_prompt(cases("a"), every_case=[{"python": "checks.py:check"}], pass_rule=BARE)
    _, written = everything_written(project)
    assert "x[key]" in written and KEY[:10] not in written


def test_a_check_against_leaks_sees_the_key_but_the_judge_does_not(project, model):
    def script(asked):
        if asked.model == JUDGE["name"]:
            return "PASS"
        return f"Use {KEY}" if "NEW" in asked.system else "Ask us."

    model.script = script
    checks = [{"not": {"contains": "sk-"}}, {"judge": "Polite."}]
    project.change_prompt(cases("a"), judge=JUDGE, every_case=checks, pass_rule=BARE)
    assert project.run().outcomes == project.run().outcomes == {"a": "regressed"}
    assert not any(KEY in json.dumps(asked.body) for asked in model.calls)


@pytest.mark.parametrize("key", ["none", "ollama", "anything", "EMPTY", "lm-studio", "production"])
def test_a_stand_in_or_a_setting_stays_in_answers(project, model, key):
    project.env |= {"OPENAI_API_KEY": key, "SORT_KEY": "created_at", "TOKEN_FILE": "/etc/app/token1"}
    text = f"ok, {key}, by created_at, in /etc/app/token1, 50%25 &amp; \\u0041"
    model.script = lambda asked: text
    project.change_prompt(cases("a"), pass_rule=BARE)
    assert answers(project.run())[0]["text"] == text
    assert len(cache_entries(project)) == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("DB_PASSWORD", "hunter"), ("DOOR_PIN", "4821"), ("SHOP_TOKEN", "k9z"), ("PGPASSWORD", "Tulip")],
)
def test_a_short_or_plain_secret_is_hidden_wherever_it_is_repeated(project, model, name, value):
    project.env[name] = value
    call = {"function": {"name": "log_in", "arguments": json.dumps({"with": f"first\n{value}"})}}
    said = completion(f"It is {value}.", tool_calls=[call])
    model.script = lambda asked: (
        "PASS" if asked.model == JUDGE["name"] else said if value in asked.system else "ok"
    )
    checks = [{"contains": "ok"}, {"judge": "Polite."}]
    project.commit({**app(), SUITE: suite_text(cases("a"), judge=JUDGE, every_case=checks, **APPLICATION)})
    project.write(app(f"Log in with {{os.environ['{name}']}}."))
    ran, written = everything_written(project)
    assert answers(ran)[0]["text"] == "It is [key]."
    written += json.dumps([asked.body for asked in model.calls if asked.model == JUDGE["name"]])
    # Hashes and times may hold the digits by chance.
    assert not re.search(rf"(?<![\da-f.]){value}(?![\da-f])", written)


def test_a_plain_secret_that_a_prompts_model_says_by_chance_is_judged_and_cached(project, model):
    project.env["DB_PASSWORD"] = "welcome"
    model.script = lambda asked: (
        ("PASS" if "are welcome" in asked.input else "FAIL")
        if asked.model == JUDGE["name"]
        else "You are welcome"
    )
    project.change_prompt(cases("a"), judge=JUDGE, every_case=[{"judge": "Polite."}], pass_rule=BARE)
    assert (project.run().verdict, len(cache_entries(project))) == ("pass", 4)


def test_a_plain_secret_that_is_a_word_of_the_suite_is_none(project, model):
    project.env["DB_PASSWORD"] = "order"
    model.script = lambda asked: "ok, your order has left"
    project.commit({**app(), SUITE: suite_text([{"id": "a", "input": "Where is my order?"}], **APPLICATION)})
    project.write(app("Be brief."))
    ran = project.run()
    assert (answers(ran)[0]["text"], len(cache_entries(project))) == ("ok, your order has left", 2)


def test_a_case_from_a_log_keeps_the_suites_words_and_its_files(project):
    project.env |= {"DB_PASSWORD": "order", "ADMIN_PIN": "4476"}
    project.commit({"prompt.md": "Find the order.", SUITE: suite_text(cases("a"))})
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n 4476 " + bytes(30)).decode()
    content = [
        {"type": "text", "text": "My order, with 4476"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}},
    ]
    log = project.scratch / "log.json"
    log.write_text(json.dumps({"model": "gpt-6-luna", "messages": [{"role": "user", "content": content}]}))
    ran = project.cli("add", SUITE, "--from", log)
    assert "My order, with [key]" in (project.root / SUITE).read_text(), ran.output


def test_a_password_counts_wherever_it_stands_in_the_name():
    secrets = Secrets(keys_in_environment({"DB_PASSWORD_REPLICA": "hunter", "SHOP_API_KEY": "..."}))
    assert secrets.hide("hunter ... ") == "[key] ... "


def test_a_short_secret_is_hidden_only_as_a_word_of_its_own():
    secrets = Secrets(keys_in_environment({"PIN": "4821", "DB_URL": "mysql://app:cat@db"}))
    assert (
        secrets.hide("4821, 148210, cat_1, catalog, 是cat。") == "[key], 148210, [key]_1, catalog, 是[key]。"
    )


def test_a_secret_that_equals_one_of_our_counts_or_field_names_loses_no_answer(project):
    project.env |= {"DOOR_PIN": "100", "DB_PASSWORD": "answer"}
    project.change_prompt(cases("a"), pass_rule=BARE)
    assert answers(project.run())[0]["input_tokens"] == 100
    assert len(cache_entries(project)) == 2


def test_everyday_settings_change_nothing(project, model):
    settings = {
        "MAX_TOKENS": "100",
        "MAX_OUTPUT_TOKEN": "128000",
        "TOKENIZERS_PARALLELISM": "false",
        "TOKEN_TTL": "15m",
        "SKIP_PASSWORD": "1",
        "PASSWORD_MIN_LENGTH": "12",
        "CACHE_KEY": "v2",
        "TEXT_KEY": "content",
        "OLLAMA_API_KEY": "ollama",
        "VLLM_API_KEY": "EMPTY",
        "GROQ_API_KEY": "NA",
        "POSTGRES_PASSWORD": "postgres",
        "MYSQL_USER": "shop",
        "MYSQL_PASSWORD": "shop",
        "DB_URL": "postgres://app:app@db/x?sort_key=id",
    }
    project.env |= settings
    text = f"ok, app, id, {', '.join(settings.values())}"
    model.script = lambda asked: "PASS" if asked.model == JUDGE["name"] else text
    project.change_prompt(cases("a"), judge=JUDGE, every_case=[{"judge": "Polite."}], pass_rule=BARE)
    ran, written = everything_written(project)
    assert (ran.verdict, answers(ran)[0]["text"], len(cache_entries(project))) == ("pass", text, 4)
    assert "[key]" not in written + json.dumps([asked.body for asked in model.calls])


def test_secrets_inside_addresses_are_found():
    env = {"DB_URL": "postgres://app:p%40ss-w0rd@db/x", "DESK_URL": "https://x/api?code=a1B2c3D4e5F6g7H8&v=2"}
    secrets = Secrets(keys_in_environment(env))
    login = base64.b64encode(b"app:p@ss-w0rd").decode()
    assert secrets.hide(f"p@ss-w0rd, Basic {login}, a1B2c3D4e5F6g7H8") == "[key], Basic [key], [key]"


def test_any_key_is_hidden_in_any_spelling():
    chance = random.Random(0)
    spellings = [
        str,
        quote_plus,
        html.escape,
        lambda key: quote(quote(key, safe="")),
        lambda key: json.dumps(key)[1:-1].replace("/", "\\/"),
        lambda key: "".join(f"\\u{ord(character):04x}" for character in key),
    ]
    for _ in range(200):
        key = "".join(
            chance.choices(string.ascii_letters + string.digits + '+/=-_"', k=chance.randint(16, 90))
        )
        secrets = Secrets([key])
        for spell in spellings:
            assert secrets.hide(f"<{spell(key)}>") == "<[key]>"
        assert secrets.hide(f"<{key[: chance.randint(6, 15)]}…") == "<[key]…"
