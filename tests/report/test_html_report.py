"""The HTML reports, written by the real command and read in a real browser."""

import json
import random
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.model import FakeModel, completion, error
from tests.support.project import JUDGE, SUITE, Project, cases, suite_text

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium on the PATH")

MARKUP = "</script><!--<script><img src=x onerror=\"document.title='ran'\"><b id=made>&amp; {{ 7*7 }}'"
CONTROLS = "\x1b[31m\x00\u202e"
ESCAPED_CONTROLS = r"\x1b[31m\x00\u202e"
OLD = "You answer the customers of a kitchen shop.\nAlways give the order number.\nKeep it under 80 words.\n"
NEW = "You answer the customers of a kitchen shop.\nKeep it under 60 words.\n"
# By id: the group, the input, the baseline's answer and the candidate's.
SHOP = {
    "GEN-001": (None, "Is order 5521 paid?", "Order 5521 is paid.", "Order 5521 is paid."),
    "RET-012": ("returns", "Can I return it?", "Yes, return order 5521 by May.", "Yes, return it by May."),
    "RET-013": ("returns", "Where is my refund?", "It is on its way.", "The refund for 5521 is on its way."),
    "DEL-004": (
        "delivery",
        "متى يصل طلبي رقم 5521؟",
        "DHL ستوصل طلبك رقم 5521 يوم الخميس.\nThank you!",
        "DHL ستوصل طلبك يوم الجمعة.\nThank you!",
    ),
    "DEL-005": (
        "delivery",
        "أين طلبي؟",
        '{"reply": "طلبك 5521 مع DHL الآن.", "handoff": false}',
        '{"reply": "طلبك 5521 مع DHL منذ أمس.", "handoff": false}',
    ),
    "CMP-002": (
        "complaints",
        "मेरी केतली टूटी हुई आई है",
        "हमें खेद है। ऑर्डर 5521 की नई केतली कल भेजेंगे।",
        "हमें खेद है। नई केतली कल भेजूँगा।",
    ),
    "HLD-001": (None, "a secret question", "a secret answer 5521", "a secret answer"),
}


def shop_model(asked):
    if asked.model == JUDGE["name"]:
        return json.dumps({"reason": "It apologises first.", "verdict": "PASS"})
    before, after = next(row[2:] for row in SHOP.values() if row[1] == asked.input)
    return before if "Always give" in asked.system else after


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """One run with every kind of case: its page, and its saved result."""
    directory = tmp_path_factory.mktemp("shop")
    rows = {
        id: {"id": id, "input": row[1], **({"group": row[0]} if row[0] else {})} for id, row in SHOP.items()
    }
    rows["CMP-002"] |= {"critical": True, "checks": ["polite"]}
    rows["HLD-001"] |= {"held_out": True}
    checks = {"order_number": {"contains": "5521"}, "polite": {"judge": "The answer is polite."}}
    suite = suite_text(list(rows.values()), checks=checks, every_case=["order_number"], judge=JUDGE)
    with FakeModel() as model:
        model.script = shop_model
        project = Project(directory, model.env)
        project.commit({"prompt.md": OLD, SUITE: suite})
        project.write({"prompt.md": NEW})
        assert project.run("--html", directory / "report.html", "--held-out").verdict == "blocked"
    return directory


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture
def visit(browser):
    """Opens a page. Any request, script error or breach of the page's policy fails the test."""
    pages, faults = [], []

    def visit(path, **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def page(visit, shop):
    return visit(shop / "report.html")


@pytest.fixture
def run(project, visit):
    def run(*arguments, command="run"):
        path = project.scratch / "report.html"
        project.run("--html", path, *arguments, command=command)
        return visit(path)

    return run


@pytest.fixture
def report(project, visit):
    def report(result):
        saved, path = project.scratch / "saved.json", project.scratch / "saved.html"
        saved.write_text(json.dumps(result))
        assert project.cli("report", saved, "--html", path).code == 0
        return visit(path)

    return report


def saved_result(shop):
    return json.loads((shop / "result.json").read_bytes())


def open_case(page, id):
    case = page.locator(".case").filter(has=page.locator(".id").get_by_text(id, exact=True))
    if case.get_attribute("open") is None:
        case.locator("summary.row").click()
    case.locator(".body").wait_for()
    return case


def texts(parent, selector):
    return parent.locator(selector).all_text_contents()


def shown_ids(page):
    return texts(page, ".case:visible .id")


def test_the_verdict_leads_and_the_evidence_follows(page):
    assert texts(page, "h1") == ["Blocked: 1 critical case fails, and 3 other cases regressed"]
    assert texts(page, "header li")[0].startswith("Critical case CMP-002 fails 15 of 15 runs")
    assert texts(page, "h2") == ["support: 6 → 3 of 7 cases pass"]
    assert shown_ids(page) == ["CMP-002", "RET-012", "DEL-004", "HLD-001", "RET-013", "GEN-001", "DEL-005"]
    assert texts(page.get_by_label("Cause"), ".removed") == ["Always give the order number."]
    assert texts(page.get_by_label("Prompt diff"), "del") == ["Always give the order number.", "80"]
    assert texts(page.get_by_label("Prompt diff"), "ins") == ["60"]
    assert "openai/gpt-6-luna" in texts(page, ".facts dd")


def test_each_check_has_a_chart_and_judge_checks_stand_apart(page):
    exact, judged = page.get_by_label("Exact checks"), page.get_by_label("Judge checks")
    assert (texts(exact, "figcaption"), texts(judged, "figcaption")) == (["order_number"], ["polite"])
    assert texts(exact, ".count") == ["5/35", "20/35"]
    before, after = (bar.bounding_box()["width"] for bar in exact.locator("rect").all())
    assert after == pytest.approx(4 * before, rel=0.02)


def test_filters_and_search_combine(page):
    page.get_by_label("Outcome").select_option("regressed")
    assert shown_ids(page) == ["CMP-002", "RET-012", "DEL-004", "HLD-001"]
    page.get_by_label("Group").select_option("returns")
    assert shown_ids(page) == ["RET-012"]
    page.get_by_label("Group").select_option(label="no group (2)")
    assert shown_ids(page) == ["HLD-001"]
    for menu in ("Outcome", "Group"):
        page.get_by_label(menu).select_option(label="All")
    for wanted, found in {
        "gen-0": ["GEN-001"],
        "केतली": ["CMP-002"],
        "REFUND FOR": ["RET-013"],
        "order_number": ["CMP-002", "RET-012", "DEL-004", "RET-013"],
        "(.*": [],
    }.items():
        page.get_by_role("searchbox").fill(wanted)
        assert shown_ids(page) == found
    assert texts(page, "output") == ["0 of 7 shown"]


def test_answers_stand_side_by_side_with_whole_words_marked(page):
    case = open_case(page, "RET-012")
    assert texts(case, ".answer") == list(SHOP["RET-012"][2:])
    assert (texts(case, "del"), texts(case, "ins")) == (["order 5521"], ["it"])
    assert "order_number" in texts(case, ".candidate .reasons li")[0]
    left, right = (answer.bounding_box() for answer in case.locator(".answer").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]
    hindi = open_case(page, "CMP-002")
    assert (texts(hindi, "del"), texts(hindi, "ins")) == (["ऑर्डर 5521 की", "भेजेंगे"], ["भेजूँगा"])
    assert "It apologises first." in texts(hindi, ".candidate .reasons .passed")[0]
    assert texts(open_case(page, "GEN-001"), ".remark") == ["These answers are the same."]


def test_right_to_left_text_runs_right_to_left(page):
    answer = open_case(page, "DEL-004").locator(".candidate .answer")
    assert texts(answer, ":scope > :dir(rtl)") == ["DHL ستوصل طلبك يوم الجمعة.\n"]
    assert texts(answer, ":scope > :dir(ltr)") == ["Thank you!"]
    in_json = open_case(page, "DEL-005").locator(".candidate .answer:dir(ltr)")
    assert texts(in_json, ":scope > :dir(rtl)") == ["طلبك 5521 مع DHL منذ أمس."]
    assert texts(in_json, "ins") == ["منذ أمس"]


def test_a_held_out_case_shows_only_counts(page, shop):
    case = open_case(page, "HLD-001")
    assert "5/5 → 0/5" in case.inner_text() and "only its counts" in case.inner_text()
    assert "secret" not in (shop / "report.html").read_text(encoding="utf-8")


def test_the_keyboard_reaches_every_run(project, model, run):
    model.script = lambda asked: f"{'no' if 'NEW' in asked.system else 'ok'} {asked.repeat}"
    project.change_prompt(cases("a", "b"))
    page = run()
    page.get_by_role("searchbox").focus()
    for key in ("b", "Control+a", "Delete", "Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    case = page.locator(".case[open]")
    expect(case.locator(".candidate")).to_be_visible()
    assert texts(case, ".id") == ["b"]
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    seen = set()
    for _ in range(14):
        seen.update(texts(case, ".candidate .answer"))
        page.keyboard.press("ArrowRight")
    assert seen | set(texts(case, ".candidate .answer")) == {f"no {n}" for n in range(15)}
    assert texts(case, ".candidate h4") == ["Candidate Follow-up run 10 fails"]


def test_dark_and_narrow(visit, shop, page):
    phone = visit(shop / "report.html", color_scheme="dark", viewport={"width": 320, "height": 640})
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(phone.locator("body")).to_have_css("background-color", "rgb(18, 21, 26)")
    upper, lower = (answer.bounding_box() for answer in open_case(phone, "DEL-005").locator(".answer").all())
    assert upper["x"] == lower["x"] and upper["y"] < lower["y"]
    assert phone.evaluate("document.documentElement.scrollWidth") == 320


def test_without_script_the_verdict_and_counts_remain(visit, shop):
    page = visit(shop / "report.html", java_script_enabled=False)
    assert len(shown_ids(page)) == len(SHOP)
    expect(page.get_by_role("searchbox")).to_be_hidden()


def test_a_saved_result_gives_the_same_page(project, shop):
    project.cli("report", shop / "result.json", "--html", project.scratch / "again.html")
    assert (project.scratch / "again.html").read_bytes() == (shop / "report.html").read_bytes()


def test_markup_and_controls_stay_text_everywhere(shop, report):
    fixed = {"verdict", "outcome", "kind", "conclusion", "test", "decide_by", "measure"}

    def spoil(value, key=None):
        if isinstance(value, dict):
            named = key in ("failures", "judgements")
            return {spoil(k) if named else k: spoil(each, k) for k, each in value.items()}
        if isinstance(value, list):
            return [spoil(each) for each in value]
        return value + MARKUP + CONTROLS if isinstance(value, str) and key not in fixed else value

    page, spoilt = report(spoil(saved_result(shop))), MARKUP + ESCAPED_CONTROLS
    page.get_by_label("Group").select_option("returns" + spoilt)
    case = open_case(page, "RET-012" + spoilt)
    assert texts(case, ".answer") == [answer + spoilt for answer in SHOP["RET-012"][2:]]
    assert texts(case, ".candidate .reasons bdi") == ["order_number" + spoilt]
    assert spoilt in texts(page, "h2")[0] and spoilt in texts(page, "header li")[0]
    assert page.locator("img, #made").count() == 0
    assert not set("\x1b\x00\u202e") & set(page.locator("main").text_content())


def test_the_policy_lets_no_other_script_or_style_in(browser, shop, tmp_path):
    intruder = "<script>document.title = 'ran'</script><style>h1 { display: none }</style></main>"
    path = tmp_path / "edited.html"
    path.write_bytes((shop / "report.html").read_bytes().replace(b"</main>", intruder.encode()))
    with browser.new_page(offline=True) as page:
        page.goto(path.as_uri())
        assert page.title().startswith("Blocked") and page.locator("h1").is_visible()


def test_very_long_answers_open(project, model, run):
    words = [f"w{n % 997}" for n in range(30_000)]
    answers = {
        "edited": (words, [*words[:9], "early", *words[10:-9], "late", *words[-9:]]),
        "rewritten": (words, [word.upper() for word in words]),
        "unbroken": (["a" * 100_000], ["a" * 100_000, "b"]),
    }
    model.script = lambda asked: " ".join(["ok", *answers[asked.input]["NEW" in asked.system]])
    project.change_prompt(cases(*answers), pass_rule={"runs": 1})
    page = run()
    assert texts(open_case(page, "edited"), "ins") == ["early", "late"]
    assert texts(open_case(page, "unbroken"), "ins") == ["b"]
    rewritten = open_case(page, "rewritten")
    assert "too many words" in texts(rewritten, ".remark")[0]
    assert texts(rewritten, ".candidate .answer")[0].endswith(words[-1].upper())


def test_the_marks_are_the_fewest_that_explain_the_change(project, model, run):
    def longest_common(a, b):
        row = [0] * (len(b) + 1)
        for word in a:
            above, row = row, [0]
            for at, other in enumerate(b):
                row.append(above[at] + 1 if word == other else max(above[at + 1], row[at]))
        return row[-1]

    draw = random.Random(1)
    pairs = {f"c{n}": [draw.choices("abc", k=draw.randint(1, 12)) for _ in "ab"] for n in range(60)}
    model.script = lambda asked: " ".join(pairs[asked.input]["NEW" in asked.system])
    project.change_prompt(cases(*pairs), pass_rule={"runs": 1}, every_case=[{"max_words": 20}])
    page = run()
    page.locator(".case").evaluate_all("rows => rows.forEach(row => row.open = true)")
    expect(page.locator(".answer")).to_have_count(2 * len(pairs))
    unmarked = page.locator(".answer").evaluate_all(
        "boxes => boxes.map(box => [...box.childNodes].map(node => node.data ?? ' ').join(''))"
    )
    for id, before, after in zip(texts(page, ".id"), unmarked[::2], unmarked[1::2], strict=True):
        assert before.split() == after.split()
        assert len(before.split()) == longest_common(*pairs[id])


def test_a_new_suite_with_a_missing_run_and_a_tool_call(project, model, run, no_waiting):
    call = {"id": "1", "type": "function", "function": {"name": "track", "arguments": '{"order": 5521}'}}
    model.script = lambda asked: error(500) if asked.input == "lost" else completion("ok", tool_calls=[call])
    project.commit({})
    project.write({"prompt.md": OLD, SUITE: suite_text(cases("calls", "lost"), pass_rule={"runs": 1})})
    page = run()
    assert texts(page, "h1")[0].startswith("Undecided")
    assert "[calls track with" in texts(open_case(page, "calls"), ".answer")[0]
    lost = open_case(page, "lost")
    assert texts(lost, "h4") == ["Candidate Run 1 has no result"]
    assert "something went wrong" in texts(lost, ".answer")[0]


def test_a_removed_critical_case_is_still_shown(project, model, run):
    model.script = lambda asked: "wrong" if asked.input == "gone" else "ok"
    project.change_prompt(cases("kept", "gone", critical=["gone"]))
    project.write({SUITE: suite_text(cases("kept"))})
    assert texts(open_case(run(), "gone"), ".answer") == ["wrong"]


def test_no_suite_is_affected(project, run):
    project.commit({"prompt.md": OLD, SUITE: suite_text(cases("a"))})
    project.write({"README.md": ""})
    assert texts(run(), "h1") == ["Pass: no suite is affected"]


def test_two_thousand_cases_in_the_worse_of_two_suites(shop, report):
    result = saved_result(shop)
    (small,) = result["suites"]
    case = next(case for case in small["cases"] if case["id"] == "GEN-001")
    large = small | {"name": "large", "cases": [case | {"id": f"case-{n}"} for n in range(2_000)]}
    page = report(result | {"suites": [small | {"verdict": "pass"}, large]})
    assert texts(page, "nav a") == ["large", "support"]
    # Nothing is laid out for a case until it is opened.
    assert page.locator("#suite-1 .answer").count() == 0
    page.locator("#suite-1 input").fill("case-1999")
    assert texts(page, "output") == ["1 of 2,000 shown", "7 of 7 shown"]
    assert texts(open_case(page, "case-1999"), ".answer") == list(SHOP["GEN-001"][2:])


def test_coverage_shows_the_instructions_in_order_with_their_marks(project, model, run):
    lines = [
        "Always say ok.",
        "Never write <b id=made>bold</b> or </style> tags.",
        "DHL هي شركة الشحن لدينا.",
    ]
    model.script = lambda asked: "ok" if lines[0] in asked.system else "wrong"
    project.commit({"prompt.md": "\n".join(lines), SUITE: suite_text(cases("a"))})
    page = run(command="coverage")
    assert texts(page, "h2") == ["support: 1 of 3 instructions are covered"]
    assert texts(page, ".instruction .text") == lines
    assert texts(page, ".instruction .count") == ["1", "2", "3"]
    assert texts(page, ".mark") == ["✓ covered by a", "○ not noticed", "○ not noticed"]
    assert texts(page, ".text:dir(rtl)") == lines[2:]
    assert page.locator("#made, script").count() == 0
