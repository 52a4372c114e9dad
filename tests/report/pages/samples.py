"""Results for the pages to show."""

import base64
import copy
import json
import struct
import zlib

from prompttest.core.media import MediaStore
from prompttest.core.messages import tool_result
from prompttest.core.serialize import to_json
from prompttest.gate.labels import label_scores
from prompttest.gate.runs import Run
from tests.support.model import FakeModel
from tests.support.project import JUDGE, SUITE, Project, suite_text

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


def run_shop(directory):
    """Makes one run with every kind of case, which leaves report.html and result.json."""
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
        assert project.run("--html", directory / "report.html").verdict == "blocked"


def case_of(result, id):
    return next(case for case in result["suites"][0]["cases"] if case["id"] == id)


def png(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    pixels = b"".join(b"\0" + bytes((x + y) % 256 for x in range(width)) for y in range(height))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(pixels)) + chunk(b"IEND")


FILES = {"lid.png": png(400, 120), "invoice.pdf": b"%PDF-1.7 total", "logo.svg": b"<svg></svg>"}


def encoded(name):
    return base64.b64encode(FILES[name]).decode()


def with_an_agent(result):
    """Attaches files to every case, and makes CMP-002 a conversation whose candidate refunds too early."""

    def call(name, arguments):
        return {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": name, "name": name, "arguments": arguments}],
        }

    def set_runs(side, messages):
        for run in side["answers"]:
            run["messages"] = messages
            run["tool_calls"] = [each for message in messages for each in message.get("tool_calls", [])]

    result = copy.deepcopy(result)
    files = [MediaStore().add(content, name) for name, content in FILES.items()]
    (suite,) = result["suites"]
    suite["media"] = {file["sha256"]: encoded(file["name"]) for file in files}
    for each in suite["cases"]:
        for turn in each["turns"]:
            turn["media"] = files
    start = [{"role": "assistant", "content": "Which order?"}, {"role": "user", "content": "It was 5521."}]
    found = tool_result("find_customer", '{"name": "Asha"}')
    look_up = [call("look_up_order", '{"id": "5521"}'), tool_result("look_up_order", '{"status": "shipped"}')]
    refund = [call("issue_refund", '{"id": "5521"}'), tool_result("issue_refund", "Not looked up.", True)]
    case = case_of(result, "CMP-002")
    set_runs(case["baseline"], [*start, call("find_customer", '{"a": 1, "b": 2}'), found, *look_up])
    set_runs(case["candidate"], [*start, call("find_customer", '{"b":2,"a":1}'), found, *refund, *look_up])
    return result


def with_labels(result, classes):
    """Gives both versions label scores. The candidate takes the first class for the second."""
    result = copy.deepcopy(result)
    right = [Run(True, label=name, expected_label=name) for name in classes for _ in range(4)]
    wrong = [Run(False, label=classes[1], expected_label=classes[0])] * 3
    for side, runs in (("baseline", right), ("candidate", [*wrong, *right[3:]])):
        result["suites"][0][side]["labels"] = json.loads(to_json(label_scores(runs, classes)))
    return result


def with_a_change(result):
    result = copy.deepcopy(result)
    result["suites"][0]["changes"] = [
        {
            "description": "Answers no longer say when.",
            "baseline": 6,
            "candidate": 0,
            "check": {"contains": "by May"},
            "example": {"case": "RET-012", "baseline": "return it by May", "candidate": "return it"},
        }
    ]
    return result


def spoilt(value, key=None):
    """Adds markup and control characters to all text of a result."""
    fixed = {"verdict", "outcome", "kind", "conclusion", "test", "decide_by", "measure"}
    if isinstance(value, dict):
        is_named = key in ("failures", "judgements", "media")
        return {spoilt(name) if is_named else name: spoilt(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [spoilt(each) for each in value]
    return value + MARKUP + CONTROLS if isinstance(value, str) and key not in fixed else value
