"""The HTML reports, written by the real command and read in a real browser."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report.pages import samples
from tests.report.pages.samples import ESCAPED_CONTROLS, MARKUP, OLD, SHOP, case_of
from tests.support.model import completion, error
from tests.support.project import SUITE, cases, suite_text

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium on the PATH")
REGRESSED = ["CMP-002", "RET-012", "DEL-004", "HLD-001"]
WIDE, NARROW = {"width": 1280, "height": 720}, {"width": 320, "height": 640}


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all tests, and its faults: any request, script error or breach of the policy."""
    page, faults = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
    page.on("request", lambda request: request.url.endswith(".html") or faults.append(request.url))
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    return page, faults


@pytest.fixture
def visit(tab):
    page, faults = tab
    faults.clear()
    page.set_viewport_size(WIDE)
    page.emulate_media(media="screen", color_scheme="light")

    def visit(path, address=""):
        # Otherwise a page that is open already would not be loaded again.
        page.goto("about:blank")
        page.goto(path.as_uri() + address)
        return page

    yield visit
    assert faults == []


@pytest.fixture
def page(visit, shop):
    return visit(shop / "report.html")


@pytest.fixture
def run(project, visit):
    def run(*arguments, command="run"):
        path = project.scratch / "report.html"
        # Playwright keeps an event loop running on this thread, and the gate starts its own.
        with ThreadPoolExecutor() as pool:
            pool.submit(project.run, "--html", path, *arguments, command=command).result()
        return visit(path)

    return run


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


def test_the_verdict_and_the_cause_lead_to_one_answer(page):
    assert texts(page, "h1") == ["Blocked: 1 critical case fails, and 3 other cases regressed"]
    assert shown_ids(page) == [*REGRESSED, "RET-013", "GEN-001", "DEL-005"]
    assert texts(page.get_by_label("Cause"), ".removed .text") == [" Always give the order number."]
    assert texts(page, ".example .answer") == list(SHOP["CMP-002"][2:])
    assert page.locator(".case[open]").count() == 0
    expect(page.get_by_text("openai/gpt-6-luna", exact=True)).to_be_hidden()
    diff = page.get_by_label("Prompt diff")
    assert (texts(diff, "del"), texts(diff, "ins")) == (["Always give the order number.", "80"], ["60"])
    signs = diff.locator(".removed .line").evaluate_all(
        "lines => lines.map(line => getComputedStyle(line, '::before').content)"
    )
    assert signs == ['"−"', '"−"']


def test_a_link_opens_its_case_and_a_reload_keeps_the_filters(page):
    page.locator("[name=group]").select_option("complaints")
    page.locator(".sentence").get_by_role("link", name="DEL-004").click()
    expect(page.locator(".case[open] .now .answer")).to_be_in_viewport()
    assert texts(page, ".case[open] .id") == ["DEL-004"]
    page.locator("[name=outcome]").select_option("regressed")
    page.get_by_role("searchbox").fill("return")
    open_case(page, "RET-012")
    assert page.url.endswith("#suite=support&case=RET-012&outcome=regressed&search=return")
    page.reload()
    assert shown_ids(page) == texts(page, ".case[open] .id") == ["RET-012"]
    page.locator(".pools").get_by_role("link", name="delivery").click()
    expect(page.locator(".case:visible .id")).to_have_text(["DEL-004", "DEL-005"])


def test_filters_and_search_combine_and_are_cleared_at_once(page):
    page.locator("[name=outcome]").select_option("regressed")
    assert shown_ids(page) == REGRESSED
    page.locator("[name=group]").select_option(label="no group (2)")
    page.reload()
    assert shown_ids(page) == ["HLD-001"]
    page.get_by_role("button", name="Clear").click()
    assert len(shown_ids(page)) == len(SHOP)
    for wanted, found in {
        "gen-0": ["GEN-001"],
        "केतली": ["CMP-002"],
        "WAY  refund": ["RET-013"],
        "order_number": ["CMP-002", "RET-012", "DEL-004", "RET-013"],
        "(.*": [],
    }.items():
        page.get_by_role("searchbox").fill(wanted)
        assert shown_ids(page) == found


def test_a_printed_list_says_that_it_is_filtered(visit, shop):
    page = visit(shop / "report.html", "#outcome=regressed&search=may")
    page.emulate_media(media="print")
    assert texts(page, "output:visible") == ["Showing 1 of 7 cases. Outcome: regressed. Search: may"]


def test_changed_words_are_neither_red_nor_green(page):
    case = open_case(page, "RET-012")
    colours = case.locator("del, ins").evaluate_all(
        "marks => marks.map(mark => getComputedStyle(mark).backgroundColor)"
    )
    assert len(colours) == 2 and colours[0] == colours[1]


def test_and_more_expands_and_text_can_be_copied(visit, render, saved):
    saved["suites"][0]["causes"][0]["cases"] = list(SHOP)
    page = visit(render(samples.with_a_change(saved)))
    assert len(texts(page, ".sentence a:visible")) == 5
    page.get_by_text("and 2 more").click()
    assert texts(page, ".sentence a:visible") == list(SHOP)
    page.locator(".example").get_by_text("Defect report").click()
    for holder, start in ((".example", "Case: CMP-002 in support"), (".change", "- {contains: by May}")):
        page.locator(holder).get_by_role("button").click()
        expect(page.locator(holder).get_by_role("button")).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()").startswith(start)


def test_an_agents_whole_run_its_parting_step_and_its_pictures(visit, render, saved):
    page = visit(render(samples.with_an_agent(saved)))
    case = open_case(page, "CMP-002")
    assert texts(case, ".parting > *") == [
        "2: they part here",
        'turn 2: look_up_order(id="5521")',
        'turn 2: issue_refund(id="5521")',
    ]
    steps = list(zip(texts(case, ".now .steps .quiet"), texts(case, ".now .steps .text"), strict=True))
    assert steps[:2] == [("Assistant", "Which order?"), ("User", "It was 5521.")]
    assert steps[5] == ("Error from issue_refund", "Not looked up.")
    assert texts(case, "figcaption") == list(samples.FILES)
    expect(case.locator("img")).to_have_js_property("naturalWidth", 400)
    # The sample's fresh runs made no call.
    case.locator(".now").get_by_label("Fresh run 1 fails").check()
    assert texts(case, ".parting > *") == ["1: they part here", "turn 2: find_customer(a=1, b=2)", "no call"]
    page.get_by_role("searchbox").fill("shipped")
    assert shown_ids(page) == ["CMP-002"]


def test_a_recorded_run_is_not_taken_for_one_that_said_and_called_nothing(visit, render, saved):
    result = samples.with_an_agent(saved)
    case_of(result, "CMP-002")["baseline"]["answers"] = [{"passed": True}]
    page = visit(render(result))
    assert texts(page, ".example .before .answer") == ["[only its result was recorded]"]
    assert page.locator(".parting").count() == 0
    assert 'issue_refund(id="5521")' in texts(page, ".example .steps .text")


def test_a_phone_shows_everything_whole_and_labelled(visit, render, saved):
    case_of(saved, "RET-012")["id"] = long_id = "refund_after_thirty_days_012"
    result = samples.with_labels(samples.with_an_agent(saved), [f"topic_{n}" for n in range(50)])
    page = visit(render(samples.with_a_change(result)))
    page.set_viewport_size(NARROW)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 21, 26)")
    case = open_case(page, long_id)
    name, count, badge = (
        case.locator(f"summary {part}").bounding_box() for part in (".id", ".now", ".badge")
    )
    assert name["height"] < 30
    assert badge["y"] + badge["height"] <= count["y"]
    label = case.locator(".count.before").evaluate("count => getComputedStyle(count, '::before').content")
    assert label == '"Passed before "'
    upper, lower = (answer.bounding_box() for answer in case.locator(".answer").all())
    assert upper["x"] == lower["x"] and upper["y"] < lower["y"]
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_without_script_the_verdict_and_counts_remain(browser, shop):
    with browser.new_page(offline=True, java_script_enabled=False) as page:
        page.goto((shop / "report.html").as_uri())
        assert len(shown_ids(page)) == len(SHOP)
        expect(page.get_by_role("searchbox")).to_be_hidden()


def test_the_script_keeps_markup_and_controls_as_text(visit, render, saved):
    page, spoilt = visit(render(samples.spoilt(samples.with_an_agent(saved)))), MARKUP + ESCAPED_CONTROLS
    page.locator(".sentence").get_by_role("link", name="RET-012").click()
    expect(page.locator(".case[open] .answer")).to_have_text([text + spoilt for text in SHOP["RET-012"][2:]])
    page.locator("[name=group]").select_option("complaints" + spoilt)
    assert "It was 5521." + spoilt in texts(open_case(page, "CMP-002" + spoilt), ".steps .text")
    assert page.locator("img[onerror], #made").count() == 0
    assert not set("\x1b\x00\u202e") & set(page.locator("main").text_content())


def test_two_thousand_cases_in_the_worse_of_two_suites(visit, render, saved):
    (small,) = saved["suites"]
    many = [case_of(saved, "GEN-001") | {"id": f"GEN-{n}"} for n in range(2_000)]
    large = small | {"name": "large one", "cases": many}
    path = render(saved | {"suites": [small | {"verdict": "pass"}, large]})
    page = visit(path, "#suite=large%20one&case=GEN-1500")
    assert texts(page, "nav a") == ["large one", "support"]
    # Nothing is laid out for a case until it is opened.
    assert texts(page, ".case .answer") == list(SHOP["GEN-001"][2:])
    expect(page.locator(".case .now .answer")).to_be_in_viewport()
    page.locator(".search input").fill("paid")
    assert texts(page, "output") == ["Showing 2,001 of 2,007 cases. Search: paid"]
    page.locator("[name=in]").select_option("support")
    assert shown_ids(page) == ["GEN-001"]


def test_answers_stand_side_by_side_with_whole_words_marked(page):
    case = open_case(page, "RET-012")
    assert texts(case, ".answer") == list(SHOP["RET-012"][2:])
    assert (texts(case, "del"), texts(case, "ins")) == (["order 5521"], ["it"])
    assert "order_number" in texts(case, ".now .reasons li")[0]
    left, right = (answer.bounding_box() for answer in case.locator(".answer").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]
    hindi = open_case(page, "CMP-002")
    assert (texts(hindi, "del"), texts(hindi, "ins")) == (["ऑर्डर 5521 की", "भेजेंगे"], ["भेजूँगा"])
    assert "It apologises first." in texts(hindi, ".now .reasons .passed")[0]
    assert texts(open_case(page, "GEN-001"), ".remark") == ["These answers are the same."]


def test_right_to_left_text_runs_right_to_left(page):
    answer = open_case(page, "DEL-004").locator(".now .answer")
    assert texts(answer, ":scope > :dir(rtl)") == ["DHL ستوصل طلبك يوم الجمعة.\n"]
    assert texts(answer, ":scope > :dir(ltr)") == ["Thank you!"]
    in_json = open_case(page, "DEL-005").locator(".now .answer:dir(ltr)")
    assert texts(in_json, ":scope > :dir(rtl)") == ["طلبك 5521 مع DHL منذ أمس."]
    assert texts(in_json, "ins") == ["منذ أمس"]


def test_a_held_out_case_shows_only_counts(page, shop):
    case = open_case(page, "HLD-001")
    assert texts(case, ".count") == ["5/5", "0/5"] and "only its counts" in case.inner_text()
    assert "secret" not in (shop / "report.html").read_text(encoding="utf-8")


def test_the_keyboard_reaches_every_run(project, model, run):
    model.script = lambda asked: f"{'no' if 'NEW' in asked.system else 'ok'} {asked.repeat}"
    project.change_prompt(cases("a", "b"))
    page = run()
    page.get_by_role("searchbox").focus()
    for key in ("b", "Control+a", "Delete", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    case = page.locator(".case[open]")
    expect(case.locator(".side.now")).to_be_visible()
    assert texts(case, ".id") == ["b"]
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    seen = set()
    for _ in range(14):
        seen.update(texts(case, ".now .answer"))
        page.keyboard.press("ArrowRight")
    assert seen | set(texts(case, ".now .answer")) == {f"no {n}" for n in range(15)}
    assert texts(case, ".now h4") == ["Now Fresh run 10 fails"]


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
    assert texts(rewritten, ".now .answer")[0].endswith(words[-1].upper())


def test_the_marks_are_the_fewest_that_explain_the_change(project, model, run):
    def longest_common(a, b):
        row = [0] * (len(b) + 1)
        for word in a:
            above, row = row, [0]
            for at, other in enumerate(b):
                row.append(above[at] + 1 if word == other else max(above[at + 1], row[at]))
        return row[-1]

    draw = random.Random(1)
    pairs = {f"c{n}": [draw.choices("abc", k=draw.randint(1, 12)) for _ in "ab"] for n in range(30)}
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
    assert texts(open_case(page, "calls"), ".steps .text") == ["track(order=5521)"]
    lost = open_case(page, "lost")
    assert texts(lost, "h4") == ["Now Run 1 has no result"]
    assert "something went wrong" in texts(lost, ".reasons")[0]


def test_a_groups_link_works_every_time_and_takes_the_focus_along(page):
    for _ in range(2):
        page.locator(".pools").get_by_role("link", name="delivery").click()
        expect(page.locator("output")).to_be_focused()
        expect(page.locator("output")).to_be_in_viewport()


def test_a_suites_link_keeps_the_filters_and_a_cases_link_can_be_copied(visit, render, saved):
    saved["suites"].append(saved["suites"][0] | {"name": "second"})
    page = visit(render(saved), "#in=second&group=returns")
    page.locator("nav").get_by_role("link", name="second").click()
    expect(page.locator("#suite-2")).to_be_focused()
    assert shown_ids(page) == ["RET-012", "RET-013"]
    page.locator(".case:visible summary").first.click()
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").endswith(".html#suite=second&case=RET-012")


def test_a_mix_up_and_a_cell_lead_to_their_rows(project, model, run):
    labels = {"a1": "billing", "a2": "billing", "b1": "returns", "b2": "returns"}
    model.script = lambda asked: (
        "returns" if "NEW" in asked.system and asked.input == "a1" else labels[asked.input]
    )
    listed = [{"id": id, "input": id, "expected": label} for id, label in labels.items()]
    project.change_prompt(listed, every_case=[{"equals": "{expected}"}])
    page = run()
    page.locator("li").get_by_role("link", name="returns").click()
    expect(page.locator(".case:visible .id")).to_have_text(["a1"])
    assert texts(page, ".case:visible .notes")[0].startswith("Answers returns instead of billing.")
    assert f"{SUITE}:" in open_case(page, "a1").inner_text()
    page.locator(".matrix").get_by_role("link", name="10").click()
    expect(page.locator(".case:visible .id")).to_have_text(["b1", "b2"])
