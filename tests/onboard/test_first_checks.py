"""`coverage --write` and `init --from`, through the real command."""

import json
import random
import re

import pytest
import yaml

from benchmarks.first_checks import red_versions, replay
from prompttest.onboard.new_case import insert_check, insert_score
from tests.support.model import KEY, completion, error
from tests.support.project import JUDGE, ROOT, SUITE, suite_text
from tests.support.suites import examples

ORDERS = [{"id": f"c{n}", "input": f"Where is order {4000 + 37 * n}?"} for n in range(12)]


def write(project, prompt, cases=ORDERS, *options, **keys):
    project.write({"prompt.md": prompt, SUITE: suite_text(cases, **{"every_case": None, **keys})})
    ran = project.cli("coverage", "--write", *options)
    assert ran.code == 0, ran.output
    return yaml.safe_load((project.root / SUITE).read_text()), ran.output


def log_of(system, inputs, **more):
    def line(text):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        return f"12:00 INFO sent {json.dumps({'model': 'gpt-6-luna', 'messages': messages, **more})}\n"

    return "".join(map(line, inputs))


def shop_assistant(asked):
    words = ["We are on it."]
    if "order number" in asked.system:
        words += re.findall(r"\d{4}", asked.input)
    if "help@" in asked.system:
        words.append("Write to help@pans.example.")
    if "short" not in asked.system:
        words.append("Our team looks into each of these things with all due care.")
    return " ".join(words)


def test_the_guide_leads_from_a_log_to_a_red_and_a_green_run(project, model):
    model.script, files = shop_assistant, examples("getting-started.md")
    project.write(files)
    ran = project.cli("init", "reply.md", "--from", "../requests.log")
    assert ran.code == 0, ran.output
    (shown,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/getting-started.md").read_text(), re.DOTALL)
    assert shown in (project.root / "reply.prompttest.yaml").read_text()
    assert re.search(r"competitor\.\s+It made no difference", ran.output)
    assert len(model.calls) <= int(re.search(r"Model: (\d+) calls, about", ran.output)[1])

    project.commit({})
    project.write({"reply.md": files["reply.md"].partition("\n")[2]})
    assert project.run().verdict == "needs_acceptance"
    project.write({"reply.md": files["reply.md"].replace("Keep it short", "Give a short answer")})
    assert project.run().verdict == "pass"
    project.write({"reply.md": files["reply.md"].replace("Keep it short.", "")})
    longer = project.run()
    assert longer.verdict == "needs_acceptance" and "Answers are" not in longer.output

    project.write({"reply.md": files["reply.md"]})
    again = project.cli("coverage", "reply", "--write").output
    assert "[covered by the score keep_short]" in project.cli("coverage").output
    assert again.count("notices this one already") == 3 and "No check was added" in again


@pytest.mark.parametrize(
    ("instruction", "with_it", "without_it", "key", "check"),
    [
        ("Reply in JSON.", '{"state": "sent"}', "It was sent.", "every_case", "valid_json"),
        ("Use at most 8 words.", "It was sent.", "It was sent " * 9, "every_case", {"max_words": 8}),
        ("Use no emoji.", "It was sent.", "It was sent. 😀", "every_case", "not_regex"),
        ('Never say "alas".', "It is late.", "Alas, it is late.", "every_case", "not_contains"),
        ("Begin with Sorry.", "Sorry, it is late.", "It is late, sorry.", "every_case", "starts_with"),
        (
            "Answer in German.",
            "Ihre Bestellung ist schon unterwegs.",
            "Your parcel has left us.",
            "every_case",
            {"language": "de"},
        ),
        # A right answer may do without each of these.
        (
            "You work for Acme.",
            "Acme sent it.",
            "We sent it.",
            "scores",
            {"contains": "Acme", "ignore_case": True},
        ),
        (
            "Offer a refund.",
            "Have a refund.",
            "Have a day.",
            "scores",
            {"contains": "refund", "ignore_case": True},
        ),
        (
            "Apologise.",
            "So sorry. It is late.",
            "It is late.",
            "scores",
            {"contains": "sorry", "ignore_case": True},
        ),
        ("Explain fully.", "It was sent " * 9, "It was sent.", "scores", {"min_words": 15}),
    ],
)
def test_the_check_is_about_the_instruction(project, model, instruction, with_it, without_it, key, check):
    model.script = lambda asked: with_it if instruction in asked.system else without_it
    suite, _ = write(project, f"# Rules\n{instruction}\n")
    assert [each for each in ("every_case", "scores") if each in suite] == [key]
    (written,) = suite[key] if key == "every_case" else suite[key].values()
    assert written == check or check in list(written)


def test_a_check_that_some_right_answers_would_fail_becomes_a_score(project, model):
    model.script = lambda asked: "Yes." if "open" in asked.input else shop_assistant(asked)
    suite, output = write(
        project, "# Rules\nGive help@pans.example.\n", [*ORDERS, {"input": "Are you open?"}]
    )
    assert "every_case" not in suite and "a score because some answers fail it even with" in output


def test_a_repeated_number_must_be_the_cases_own(project, model):
    model.script = lambda asked: "Order 1234." if "1234" in asked.system else shop_assistant(asked)
    suite, _ = write(project, "# Rules\nRepeat the order number.\n", [*ORDERS, {"input": "Are you open?"}])
    assert "every_case" in suite
    project.commit({})
    project.write({"prompt.md": "# Rules\nRepeat the order number, as 1234.\n"})
    assert project.run("--no-blame").verdict == "needs_acceptance"


def test_held_out_cases_are_not_run_and_get_no_check_that_could_fail_them(project, model):
    model.script = shop_assistant
    cases = [*ORDERS, {"input": "Private", "held_out": True}]
    suite, _ = write(project, "# Rules\nRepeat the order number.\n", cases)
    assert "every_case" not in suite and suite["scores"]
    assert "Private" not in {each.input for each in model.calls}


def test_a_difference_that_fresh_runs_do_not_confirm_gets_no_check(project, model):
    model.script = lambda asked: (
        "Sent." if asked.repeat < 2 and "Hello" not in asked.system else "Hello. Sent."
    )
    suite, output = write(project, '# Rules\nSay "Hello".\n')
    assert "no check was confirmed" in output and not suite.keys() & {"every_case", "scores"}


def test_answers_that_differ_only_by_chance_get_no_check(project, model):
    words = ["sorry", "refund", "Acme", "parcel", "soon!", "help@pans.example", "today?", "4037"]

    def script(asked):
        chance = random.Random(f"{asked.system}{asked.input}{asked.repeat}")
        return " ".join(chance.sample(words, chance.randint(1, 6)))

    model.script = script
    _, output = write(project, 'You work for Acme.\nOffer a refund.\nSay "sorry".\nGive help@pans.example.\n')
    assert "No check was added" in output


def test_the_judge_is_the_fallback(project, model):
    def script(asked):
        if asked.model == JUDGE["name"]:
            return json.dumps(
                {
                    "reason": "Seen.",
                    "verdict": "PASS" if "you" in json.loads(asked.input)["answer"] else "FAIL",
                }
            )
        return "It is with you." if "personal" in asked.system else "It is with them."

    model.script = script
    suite, _ = write(project, "# Rules\nBe personal.\n", judge=JUDGE)
    assert suite["every_case"] == [
        {"judge": "Where this instruction applies, the answer follows it: Be personal."}
    ]


def test_a_missing_answer_writes_nothing(project, model):
    model.script = lambda asked: shop_assistant(asked) if asked.number < 30 else error(400)
    files = {"prompt.md": "# Rules\nRepeat the order number.\n", SUITE: suite_text(ORDERS, every_case=None)}
    project.write(files)
    assert project.cli("coverage", "--write").code == 3
    assert (project.root / SUITE).read_text() == files[SUITE]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        "prompt: a.md  # ours\n\n# The cases.\ncases: [a.csv]\n",
        "cases: a.csv\nreason: |\n  Why.\n",
        "reason: |\n  Why.\ncases: a.csv",
        "every_case:  # none yet\nscores:\ncases: a.csv\n",
        "every_case: [old]  # kept\nscores: {old: json}  # kept too\n",
        "every_case: []\nscores: {}\n",
        "every_case: [\n  old,  # kept\n]\nscores: {\n  old: json  # kept too\n}\n",
        "every_case:\n- old  # kept\nscores:\n    old:\n      judge: |\n        Kind.\n# The end.\n",
        "every_case: old\nscores:\n  old: json",
        '{"every_case": "old", "cases": ["a.csv"]}',
    ],
)
def test_all_that_a_suite_has_stays(text, line_end):
    text, check = text.replace("\n", line_end), {"contains": "a: b"}
    edited = text
    for name in ("one", "two"):
        edited = insert_score(insert_check(edited, check, ["Say it."]), name, check, ["Score it."])
    before, after = yaml.safe_load(text), yaml.safe_load(edited)
    old_checks = ["old"] if before.get("every_case") else []
    scores = {**(before.get("scores") or {}), "one": check, "two": check}
    assert after == {**before, "every_case": [*old_checks, check, check], "scores": scores}
    assert edited.count("# Say it.") == edited.count("# Score it.") == 2
    remaining = iter(edited)
    assert all(character in remaining for character in text)
    assert edited.count("\n") == edited.count(line_end) or line_end not in text


def test_a_long_log_gives_varied_cases_with_their_variables_and_model(project, model):
    model.script = shop_assistant
    prompt = "You answer for a shop in {city}.\nRepeat the order number.\n"
    common = [f"Where is order {4000 + n}?" for n in range(290)]
    rare = ["Can I pay by invoice?", "Die Pfanne ist kaputt.", f"My key {KEY} fails, and sk-{'A1' * 15} too."]
    sent = {"temperature": 0.2, "user": "u-17", "extra_headers": {"Authorization": "Bearer abcdef0123456789"}}
    log = log_of(prompt.format(city="Oslo"), common, **sent) + log_of(
        prompt.format(city="Lima"), rare, **sent
    )
    project.write({"p.md": prompt, "../log": log + log_of("Summarise this text.", ["Other"] * 7)})
    ran = project.cli("init", "p.md", "--from", "../log")
    assert ran.code == project.cli("check").code == 0, ran.output
    assert "(7 requests) is left out" in ran.output and "Names and addresses are still there" in ran.output

    text = (project.root / "p.prompttest.yaml").read_text()
    suite = yaml.safe_load(text)
    assert suite["model"] == {"provider": "openai", "name": "gpt-6-luna", "params": {"temperature": 0.2}}
    assert len(suite["cases"]) == 30
    in_lima = [case["input"] for case in suite["cases"] if case["vars"] == {"city": "Lima"}]
    assert in_lima == [*rare[:2], "My key [key] fails, and [key] too."]
    assert "sk-" not in text + "".join(each.input for each in model.calls)


def test_the_logs_tools_are_offered_and_checked(project, model):
    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    model.script = lambda asked: completion(None, tool_calls=[call]) if "look_up" in asked.system else "Soon."
    tools = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]
    prompt = "# Rules\nAlways call look_up.\n"
    log = log_of(prompt, [case["input"] for case in ORDERS], tools=tools, model="gpt-4o-2024-08-06")
    project.write({"p.md": prompt, "../log": log})
    assert project.cli("init", "p.md", "--from", "../log").code == 0
    assert yaml.safe_load((project.root / "p.prompttest.yaml").read_text())["every_case"] == [
        {"calls_tool": "look_up"}
    ]
    assert model.calls[0].body["tools"][0]["function"]["name"] == "look_up"


def test_a_suite_for_which_no_check_is_found_says_so_and_loads(project):
    project.write({"p.md": "# Rules\nBe nice.\n", "../log": log_of("Be nice.", ["Hi", "Hello"])})
    assert "No check was found" in project.cli("init", "p.md", "--from", "../log").output
    assert project.cli("check").code == 0


def test_a_log_without_the_variables_writes_nothing(project, model):
    project.write({"p.md": "You answer in {city}.\n", "../log": log_of("An older prompt.", ["Hi"])})
    ran = project.cli("init", "p.md", "--from", "../log")
    assert ran.code == 2 and "does not plainly show the prompt's city" in ran.output
    assert not model.calls and not (project.root / "p.prompttest.yaml").exists()


def test_a_log_is_not_sent_to_a_provider_that_is_only_guessed(project):
    del project.env["OPENAI_BASE_URL"], project.env["OPENAI_API_KEY"]
    project.write({"p.md": "Be nice.\n", "../log": log_of("Be nice.", ["Hi"], model="house-7b")})
    ran = project.cli("init", "p.md", "--from", "../log")
    assert ran.code == 2 and "the provider of house-7b is not known" in ran.output
    assert not (project.root / "p.prompttest.yaml").exists()


def test_over_the_limit_of_calls_the_cases_stay_and_the_next_step_is_named(project, model):
    project.write({"p.md": "Be nice.\nBe brief.\n", "../log": log_of("Be nice.", ["Hi"])})
    ran = project.cli("init", "p.md", "--from", "../log", "--max-calls", 10)
    assert ran.code == 2 and "prompttest coverage p.prompttest.yaml --write" in ran.output
    assert not model.calls
    assert project.cli("coverage", "p.prompttest.yaml", "--write").code == 0


def test_a_real_models_dropped_instructions_are_red_and_a_rewording_is_green(project, model, shared):
    versions = json.loads((shared / "data/dropped-instructions/answers.json").read_text())
    model.script = replay(versions, seed=0, shares_answers=True)
    # The second rewording costs a quarter of the addresses, and the fifth instruction changes nothing.
    assert red_versions(project, versions) == [
        "reworded 2",
        "without 1",
        "without 2",
        "without 3",
        "without 4",
    ]


APPLICATION = """\
import json, os, urllib.request

RULES = "You answer for a shop that sells pans. Always repeat the customer's order number."

def answer(request):
    body = {"model": "gpt-6-luna", "messages": [{"role": "system", "content": RULES}, *request["messages"]]}
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""


def test_an_applications_instructions_get_checks_too(project, model):
    model.script = shop_assistant
    entry = {"provider": "python", "name": "app.py:answer"}
    project.commit(
        {"app.py": APPLICATION, SUITE: suite_text(ORDERS, prompt=None, model=entry, every_case=None)}
    )
    ran = project.cli("coverage", "--write")
    assert ran.code == 0, ran.output
    written = "every_case:\n  # Always repeat the customer's order number.\n  - javascript: "
    assert written in (project.root / SUITE).read_text()


@pytest.mark.parametrize(
    ("sent", "written"),
    [
        (
            {"model": "gemini-3.8-flash", "contents": "Hi", "config": {"max_output_tokens": 50}},
            {"provider": "gemini", "name": "gemini-3.8-flash", "params": {"maxOutputTokens": 50}},
        ),
        (
            {"model": "gpt-6-luna", "input": "Hi", "max_output_tokens": 50, "store": False},
            {
                "provider": "openai",
                "name": "gpt-6-luna",
                "api": "responses",
                "params": {"max_output_tokens": 50},
            },
        ),
    ],
)
def test_the_model_is_read_from_other_apis(project, sent, written):
    project.write({"p.md": "Be nice.\n", "../log": json.dumps(sent)})
    project.cli("init", "p.md", "--from", "../log", "--max-calls", 0)
    assert yaml.safe_load((project.root / "p.prompttest.yaml").read_text())["model"] == written
