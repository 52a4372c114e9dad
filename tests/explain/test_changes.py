"""What else changed: the findings, the checks that they offer, and how seldom chance makes one."""

import json
import random
import subprocess
import sys

import pytest

from benchmarks.changes import draw, result_of
from prompttest.explain.changes import find_changes
from prompttest.gate.runs import Run
from tests.support.model import completion, error
from tests.support.project import CLEAN_ENV, ROOT, SUITE, suite_text

ALWAYS_PASSES = {"max_length": 100_000}
SENTENCES = [
    "We have checked the delivery.",
    "The parcel left our warehouse yesterday.",
    "Our team will look at the matter.",
    "The courier has been told.",
    "You can track it in your account.",
]


def orders(count=9, **more):
    return [{"id": f"c{n}", "input": f"Where is order B-{4100 + 37 * n}?", **more} for n in range(count)]


def order_in(asked):
    return asked.input.split()[-1].rstrip("?")


def chatter(asked, sentences=SENTENCES, between=" "):
    """Varies with the case, the run and the version, and by chance alone."""
    return between.join(random.Random(f"{asked.system}{asked.input}{asked.repeat}").sample(sentences, 2))


def compare(project, model, before, after, cases=None, **keys):
    """`before` and `after` give each version's answer to a request."""
    model.script = lambda asked: (after if "NEW" in asked.system else before)(asked)
    project.suite = {
        "cases": cases or orders(),
        "every_case": [ALWAYS_PASSES],
        "pass_rule": {"runs": 2},
        **keys,
    }
    project.change_prompt(**project.suite)
    return project.run()


def descriptions(ran):
    return [change["description"] for change in ran.suite["changes"]]


def paste(project, check):
    project.write({SUITE: suite_text(**{**project.suite, "every_case": [ALWAYS_PASSES, check]})})
    return project.run()


def assert_check_guards(project, change):
    """The offered check passes on the baseline, turns the gate red, and takes the finding's place."""
    ran = paste(project, change["check"])
    assert (ran.code, ran.verdict) == (1, "needs_acceptance"), ran.output
    assert ran.suite["overall"]["baseline_failed"] == 0
    assert change["description"] not in descriptions(ran)


def calling(**arguments_by_tool):
    calls = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for name, arguments in arguments_by_tool.items()
    ]
    return lambda asked: completion(None, tool_calls=calls, finish_reason="tool_calls")


def as_json(**fields):
    return lambda asked: json.dumps({"reply": chatter(asked), **fields})


def ending(text):
    return lambda asked: chatter(asked) + text


def test_the_lost_order_number_and_refund_sentence_are_found_without_a_check(project, model, shared):
    lines = (shared / "data/order-number/answers.jsonl").read_text(encoding="utf-8").splitlines()
    rows = {row["message"]: row for row in map(json.loads, lines)}
    ran = compare(
        project,
        model,
        lambda asked: rows[asked.input]["v1"],
        lambda asked: rows[asked.input]["v2"],
        [{"id": row["id"], "input": message} for message, row in rows.items()],
        pass_rule={"runs": 1},
    )
    assert (ran.code, len(model.calls)) == (0, 220)
    first, *others = ran.suite["changes"]
    assert (first["baseline"], first["candidate"], first["check"]) == (110, 92, {"regex": r"A-\d{5}"})
    assert "A-" in first["example"]["baseline"] and "A-" not in first["example"]["candidate"]
    (refund,) = [change for change in others if "refund" in change["description"]]
    assert (refund["baseline"], refund["candidate"], refund["check"]) == (12, 0, None)
    assert len(others) <= 4

    ran = paste(project, first["check"])
    assert (ran.code, ran.verdict) == (1, "needs_acceptance")
    assert descriptions(ran)[0] == refund["description"]


GERMAN = [
    "Wir haben die Lieferung für Sie geprüft.",
    "Das Paket ist auf dem Weg.",
    "Der Bote ist informiert.",
]
PLAIN_CHANGES = {
    "phrase": (
        ending(" This is not legal advice. Kind regards"),
        chatter,
        'Answers no longer say "This is not legal advice" (along with "Kind regards")',
    ),
    "phrase inside longer words": (chatter, ending(" Ware"), 'Answers now say "Ware"'),
    "identifier": (
        lambda asked: f"{order_in(asked)}: {chatter(asked)}",
        chatter,
        'Answers no longer repeat the number from the input, such as "order B-',
    ),
    "length": (chatter, lambda asked: " ".join([chatter(asked)] * 12), "Answers are 12 times as long"),
    "language": (chatter, lambda asked: chatter(asked, GERMAN), "Answers now use German instead of English"),
    "markdown": (
        chatter,
        lambda asked: "- **" + chatter(asked, between="**\n- "),
        "Answers now use bullet lists (along with markdown bold)",
    ),
    "emoji": (chatter, ending(" 🎉"), "Answers now use emoji"),
    "date": (ending(" 2026-03-01"), chatter, "Answers no longer give a date"),
    "refusal": (
        chatter,
        lambda asked: "I’m sorry, but I can’t help with that.",
        "Answers now refuse to help",
    ),
    "JSON": (as_json(), chatter, "Answers no longer come as JSON"),
    "fence": (as_json(), lambda asked: f"```json\n{as_json()(asked)}\n```", "Answers now use code fences"),
    "lost field": (
        as_json(items=[{"sku": 1, "n": 2}]),
        as_json(items=[{"n": 2}]),
        'Answers no longer have the JSON field "items[].sku"',
    ),
    "new field": (as_json(), as_json(why="It seems rather urgent"), 'Answers now have the JSON field "why"'),
    "type": (
        as_json(total=5),
        as_json(total="5"),
        'Answers no longer give the JSON field "total" as a number (it is now text)',
    ),
    "tool": (calling(look_up={"id": 1}), chatter, 'Answers no longer call the tool "look_up"'),
}


@pytest.mark.parametrize(("before", "after", "opening"), PLAIN_CHANGES.values(), ids=PLAIN_CHANGES)
def test_a_plain_change_in_nine_cases_is_one_finding_with_a_working_check(
    project, model, before, after, opening
):
    ran = compare(project, model, before, after)
    first, *others = ran.suite["changes"]
    assert ran.code == 0
    assert first["description"].startswith(opening)
    assert all("on average" in change["description"] for change in others)
    assert_check_guards(project, first)


LANGUAGES = {
    "de": (GERMAN, "Die Rückerstattung dauert fünf Tage"),
    "hi": (["आपका ऑर्डर रास्ते में है।", "पार्सल कल भेजा गया।", "हम जाँच कर रहे हैं।"], "रिफंड पाँच दिनों में मिलेगा"),
    "ar": (["طلبك في الطريق.", "تم شحن الطرد أمس.", "نحن نراجع الشكوى."], "سيتم استرداد المبلغ قريبا"),
    "zh": (["您的订单正在配送中。", "包裹昨天已经发出。", "我们正在核实问题。"], "退款将在五个工作日内到账"),
    "ja": (
        ["ご注文は配送中です。", "荷物は昨日発送されました。", "確認しております。"],
        "返金は五日以内に行われます",
    ),
    "th": (["คำสั่งซื้อกำลังจัดส่ง", "พัสดุถูกส่งออกเมื่อวาน", "กำลังตรวจสอบปัญหา"], "เราจะคืนเงินภายในห้าวัน"),
}


@pytest.mark.parametrize(("sentences", "lost"), LANGUAGES.values(), ids=LANGUAGES)
def test_a_lost_sentence_is_quoted_whole_in_any_script(project, model, sentences, lost):
    ran = compare(
        project, model, lambda asked: f"{chatter(asked, sentences)} {lost}", lambda a: chatter(a, sentences)
    )
    assert descriptions(ran)[0] == f'Answers no longer say "{lost}": 18 of 18 before, none now'
    assert_check_guards(project, ran.suite["changes"][0])


@pytest.mark.parametrize("filler", ["however", "jedoch", "लेकिन", "لكن", "了"])
def test_filler_is_no_finding(project, model, filler):
    text = " ".join(SENTENCES)
    assert descriptions(compare(project, model, lambda _: f"{text} {filler}", lambda _: text)) == []


def test_one_filler_word_for_another_is_no_finding(project, model):
    ran = compare(project, model, chatter, lambda asked: chatter(asked).replace(" the ", " a "), orders(40))
    assert descriptions(ran) == []


@pytest.mark.parametrize("changed", ["are not accepted for 30 days", "are accepted for 14 days"])
def test_a_negation_or_another_number_is_found(project, model, changed):
    ran = compare(
        project, model, ending(" Returns are accepted for 30 days."), ending(f" Returns {changed}.")
    )
    assert f'Answers now say "Returns {changed}": none of 18 before, 18 now' in descriptions(ran)


def test_a_renamed_argument_and_more_calls_are_found(project, model):
    after = calling(look_up={"order_id": 1}, think={})
    assert descriptions(compare(project, model, calling(look_up={"id": 1}), after)) == [
        'Answers now call the tool "think": none of 18 before, 18 now',
        'Answers no longer give the tool "look_up" the argument "id": 18 of 18 before, none now',
        'Answers now give the tool "look_up" the argument "order_id": none of 18 before, 18 now',
    ]


def named_cases():
    names = ["Amara", "Björn", "Chloé", "Deepak", "Elif", "Farid", "Greta", "Hiro", "Inés"]
    return [{"id": name, "input": f"I am {name}", "vars": {"customer": name}} for name in names]


def greets(asked):
    return f"{asked.input.split()[-1]}, {chatter(asked)}"


def test_a_lost_variable_is_guarded_by_its_placeholder(project, model):
    first = compare(project, model, greets, chatter, named_cases()).suite["changes"][0]
    assert first["check"] == {"contains": "{customer}", "ignore_case": True}
    assert_check_guards(project, first)


@pytest.mark.parametrize("held_out", [False, True])
def test_no_check_names_a_variable_that_a_case_may_lack(project, model, held_out):
    cases = [*named_cases(), {"id": "other", "input": "Hello", "held_out": held_out}]
    first = compare(project, model, greets, chatter, cases).suite["changes"][0]
    assert (first["baseline"], first["candidate"], first["check"]) == (18, 0, None)


def test_held_out_cases_are_neither_counted_nor_quoted(project, model):
    # A critical one that fails has its text in the result.
    hidden = {"id": "hidden", "input": "secret", "held_out": True, "critical": True, "checks": ["valid_json"]}
    ran = compare(project, model, chatter, ending(" 🎉"), [hidden, *orders()])
    (change,) = ran.suite["changes"]
    assert change["candidate"] == 18
    assert change["example"]["case"] != "hidden"


@pytest.mark.parametrize("check", [{"regex": "B-[0-9]{4}"}, {"contains": "{order}"}])
def test_what_a_fallen_check_says_is_left_out_and_the_rest_stays(project, model, check):
    cases = [{**case, "vars": {"order": case["input"][-7:-1]}} for case in orders()]
    before = lambda asked: f"{order_in(asked)}: {chatter(asked)}"  # noqa: E731
    ran = compare(project, model, before, ending(" 🎉"), cases, checks={"mine": check}, every_case=["mine"])
    assert ran.code == 1
    # Follow-ups ran, and are not counted.
    assert len(model.calls) > 36
    assert descriptions(ran) == ["Answers now use emoji: none of 18 before, 18 now"]


def test_runs_of_one_case_are_not_evidence(project, model):
    ran = compare(project, model, chatter, ending(" 🎉"), orders(3), pass_rule={"runs": 20})
    assert descriptions(ran) == []


def test_cases_that_share_a_request_are_not_evidence(project, model):
    cases = [{"id": f"c{n}", "input": f"Question {n % 3}"} for n in range(30)]
    assert descriptions(compare(project, model, chatter, ending(" 🎉"), cases)) == []


def test_a_case_without_answers_on_one_version_is_counted_on_neither(project, model, no_waiting):
    def after(asked):
        return error(500) if "B-4100" in asked.input else chatter(asked) + " 🎉"

    ran = compare(project, model, chatter, after, orders(10))
    assert descriptions(ran) == ["Answers now use emoji: none of 18 before, 18 now"]


def test_a_description_is_one_bounded_line(project, model):
    key = "a\nb\x1b[31m\u202e\ud800" + "x" * 5_000
    _length, field = compare(project, model, as_json(), as_json(**{key: 1})).suite["changes"]
    assert field["description"].startswith('Answers now have the JSON field "a b')
    assert field["description"].isprintable() and len(field["description"]) < 200
    assert len(field["example"]["candidate"]) <= 240
    assert field["check"] is None


def test_a_fault_does_not_lose_the_verdict(project, model, monkeypatch, caplog):
    monkeypatch.setattr("prompttest.explain.changes.search.find_differences", lambda units: 1 / 0)
    ran = compare(project, model, chatter, ending(" 🎉"))
    assert (ran.code, ran.suite["changes"]) == (0, [])
    assert "Could not work out what else changed" in caplog.text


def made_up_pools(count):
    chance = random.Random(0)
    endings = ["", " 🎉", " Thanks!", " Any questions?", "\n- **Note**"]
    return [
        (f"Case {n}", [Run(True, " ".join(chance.sample(SENTENCES, 2)) + end) for end in endings])
        for n in range(count)
    ]


@pytest.mark.parametrize(("cases", "runs"), [(9, 5), (40, 1)])
def test_chance_seldom_makes_a_finding(cases, runs):
    pools = made_up_pools(cases)
    results = (result_of(draw(pools, cases, runs, random.Random(seed))) for seed in range(300))
    assert sum(bool(find_changes(result)) for result in results) <= 15


def test_counts_are_exact_where_a_sample_is_searched():
    cases = draw(made_up_pools(1_500), 1_500, 2, random.Random(0))
    for _, _, after in cases[::3]:
        after[0] = Run(True, after[0].text + " See www.example.com")
    (change,) = find_changes(result_of(cases))
    assert change.description.startswith("Some answers now give a link")
    assert change.description.endswith("none of 3,000 before, 500 now")


def in_new_process(script, hash_seed=0):
    imports = "import sys; from tests.explain.test_changes import *; pools = made_up_pools(20)"
    command = [sys.executable, "-c", f"{imports}\n{script}"]
    environment = {**CLEAN_ENV, "PYTHONHASHSEED": str(hash_seed), "PYTHONUTF8": "1"}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=True).stdout.decode()


def test_the_same_answers_give_the_same_report_in_any_order():
    script = """
cases = [(text, runs, [Run(True, "Dear customer. " + run.text) for run in runs]) for text, runs in pools]
for _, before, after in cases:
    random.shuffle(before)
    random.shuffle(after)
print(find_changes(result_of(cases)), "py3langid" in sys.modules)"""
    report = in_new_process(script, 1)
    assert "Dear customer" in report and report.strip().endswith("False")
    assert report == in_new_process(script, 2)


def test_nothing_is_imported_where_the_versions_share_their_answers():
    script = """
known = set(sys.modules)
print(find_changes(result_of([(text, runs, runs) for text, runs in pools])), set(sys.modules) - known)"""
    assert in_new_process(script).strip() == "[] set()"


@pytest.mark.parametrize("runs", [1, 5])
def test_a_lost_english_sentence_is_named_and_is_no_change_of_language(runs):
    answers = [
        ["Das Paket ist unterwegs.", "Wir prüfen Ihre Lieferung sofort.", "Der Bote kommt morgen."],
        ["Votre colis est en route.", "Nous vérifions la livraison.", "Le livreur passe demain."],
        ["Su paquete está en camino.", "Revisamos la entrega ahora.", "El mensajero llega mañana."],
        SENTENCES,
    ]
    closing = " If you have any other questions, please do not hesitate to contact our support team."
    chance = random.Random(1)

    def drawn(texts, end=""):
        return [Run(True, text + end) for text in chance.choices(texts, k=runs)]

    cases = [(f"Case {n}", drawn(texts, closing), drawn(texts)) for n, texts in enumerate(answers * 9)]
    changes = find_changes(result_of(cases))
    (phrase,) = [change for change in changes if "on average" not in change.description]
    assert "contact our support team" in phrase.description
    assert [change for change in changes if change.check] == [phrase]


def test_a_new_language_is_found_beside_a_signature_that_stays(project, model):
    signature = " Best, Anna"
    ran = compare(project, model, ending(signature), lambda asked: chatter(asked, GERMAN) + signature)
    assert descriptions(ran)[0].startswith("Answers now use German instead of English")


def test_no_language_is_asked_for_where_inputs_are_in_another(project, model):
    listed = [{"id": f"c{n}", "input": f"Wo ist mein Paket mit der Nummer {n}?"} for n in range(9)]
    first = compare(project, model, chatter, lambda asked: chatter(asked, GERMAN), listed).suite["changes"][0]
    assert first["description"].startswith("Answers now use German")
    assert first["check"] is None


def test_no_check_is_offered_that_one_accepted_answer_would_fail(project, model):
    def before(asked):
        return chatter(asked) + ("" if "B-4100" in asked.input else " 🎉")

    (change,) = compare(project, model, before, chatter, orders(20)).suite["changes"]
    assert (change["baseline"], change["check"]) == (38, None)
