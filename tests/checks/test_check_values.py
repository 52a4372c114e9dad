"""What checks make of variables, typography, parts of an answer and numbers."""

import pytest

from prompttest.core.answer import Answer, ToolCall
from prompttest.core.documents import parse_yaml
from tests.support.checks import mistakes, read, reader, subject


def call(arguments, name="find"):
    return Answer("", (ToolCall(name, arguments),))


LOOSELY = "ignore_formatting: true"
# The check, the case's variables, answers that pass and answers that fail.
TABLE = [
    # Typography and formatting
    ('{contains: "can\'t"}', "", ["I can’t", "I canʼt"], ["I cant"]),
    ("{contains: can’t}", "", ["I can't"], ["I can"]),
    ('{not_contains: "can\'t"}', "", ["I can"], ["I can’t"]),
    (
        "{contains: A-4476 in 30 days}",
        "",
        ["A\u20114476 in 30\u202fdays", "Ａ－４４７６ in 30 days"],
        ["A4476"],
    ),
    ("{equals: '102'}", "", ["１０２", "\u200b102"], ["10²"]),
    ("{equals: ガス}", "", ["ｶﾞｽ"], ["カス"]),
    ("{not_contains: —}", "", ["a - b", "a – b"], ["a — b"]),
    ("{not_contains: ’}", "", ["can't"], ["can’t"]),
    ('{equals_exactly: "can\'t"}', "", ["can't"], ["can’t"]),
    ('{regex: "can\'t"}', "", ["can't"], ["can’t"]),
    (f"{{contains: 'ANSWER: B', {LOOSELY}}}", "", ["**ANSWER:** B", "ANSWER: `B`"], ["ANSWER: **C**"]),
    (f"{{equals: 'yes', {LOOSELY}}}", "", ["yes.", "***yes***!", "_yes._ ", "__yes__。"], ["Yes", "yes, no"]),
    (f"{{equals: A, {LOOSELY}}}", "", ["*A*"], ["A*", "A+", "~~A~~"]),
    (f"{{equals: a_b_c, {LOOSELY}}}", "", ["_a_b_c_"], ["abc"]),
    (f"{{ends_with: regards, {LOOSELY}}}", "", ["Kind *regards*,\n"], ["regards, Sam"]),
    (f"{{json_value: {{path: a, equals: 'yes'}}, {LOOSELY}}}", "", ['{"a": "yes."}'], ['{"a": "no."}']),
    # `expected` as a list or a mapping
    ("equals_expected", "expected: [billing, 5]", ["billing", " 5"], ["bugs", "billing, 5"]),
    ("equals_expected", "expected: [[a, b]]", ['["a","b"]'], ["a", '["b", "a"]']),
    ("{contains: 'Team: {expected}'}", "expected: [a, b]", ["Team: b."], ["Team: c", "a"]),
    ("{regex: '^{expected}$'}", "expected: [a, b]", ["a", "b"], ["ab"]),
    (
        "equals_expected",
        "expected: {team: billing, total: 4183.50}",
        ['{"total":4183.5,"team":"billing"}'],
        ['{"total":4183.5,"team":"bugs"}', '{"team":"billing"}', "billing"],
    ),
    ("equals_expected", "expected: {n: '5'}", ['{"n": "5"}'], ['{"n": 5}']),
    ("equals_expected", """expected: '{"a": 1, "b": 2}'""", ['{"b":2,"a":1}'], ['{"a":true,"b":2}']),
    ("{json_value: {path: a, equals: '{expected}'}}", "expected: [x, 1]", ['{"a":"x"}', '{"a":1}'], ["{}"]),
    (
        "{json_value: {path: a, equals: '{expected}'}}",
        "expected: [x, y]",
        ['{"a":["x","y"]}'],
        ['{"a":["x"]}'],
    ),
    # Variables at any depth
    ("{not_contains: '{banned}'}", "banned: [refund, 10%]", ["sorry"], ["a refund", "10% off"]),
    ("{not_regex: '\\b{banned}\\b'}", "banned: [a.c, x]", ["abc", "xy"], ["a.c", "y x"]),
    ("{not_contains: '{{ policy.word }}'}", "policy: {word: refund}", ["no"], ["a refund"]),
    ("{contains: '{order-id} {items.1.id}'}", "order-id: 7, items: [{id: a}, {id: b}]", ["7 b"], ["7 a"]),
    ("{contains: '{order.id}'}", "order.id: 7", ["7"], ["8"]),
    ("{not_contains: '{word}'}", 'word: "refund\\n"', ["no"], ["a refund today"]),
    ("{contains: '{a}'}", "a: '{b}', b: x", ["{b}"], ["x"]),
    ("{regex: '^{a}+\\d{2}\\p{L}\\x{e9}\\{a}[{a}]$'}", "a: (.", ["(.(.12xé{a}}"], ["(x12xé{a}}"]),
    ("{max_words: '{limit}'}", "limit: 2", ["a b"], ["a b c"]),
    ("{language: '{lang}'}", "lang: de", ["Ihre Bestellung ist unterwegs."], ["Your order is on its way."]),
    (
        "{json_value: {path: a, equals: {ids: ['{n}'], '{key}': 'no. {n}'}}}",
        "n: 7, key: k",
        ['{"a": {"k": "no. 7", "ids": [7]}}', '{"a": {"k": "no. 7", "ids": ["7"]}}'],
        ['{"a": {"k": "no. 7", "ids": [8]}}'],
    ),
    (
        """{json_value: {path: "[?name == '{name}'] | [0].ok", equals: true}}""",
        'name: "O\'Neil"',
        ['[{"name": "O\'Neil", "ok": true}]'],
        ['[{"name": "Neil", "ok": true}]'],
    ),
    (
        "{json_schema: {description: '{unused}', required: ['{key}'], properties: "
        "{id: {const: '{n}'}, to: {maximum: '{n}'}, team: {enum: '{teams}'}, ref: {pattern: '^#{n}$'}}}}",
        "n: 7, key: id, teams: [a, b]",
        ['{"id": 7, "to": 7, "team": "b", "ref": "#7"}'],
        ["{}", '{"id": 8}', '{"id": 7, "to": 8}', '{"id": 7, "team": "c"}', '{"id": 7, "ref": "#77"}'],
    ),
    (
        "{calls_tool: {name: '{tool}', arguments: {order: {ids: ['{n}']}}}}",
        "tool: find, n: A-1",
        [call('{"order": {"ids": ["A-1"]}}')],
        [call('{"order": {"ids": ["{n}"]}}'), call('{"order": {"ids": ["A\u20111"]}}'), call("null")],
    ),
    ("{calls_tool: find}", "", [call("null"), call(" "), call("{}")], [call("[]"), call("{}", "other")]),
    # Parts of an answer
    (
        "{equals: '{expected}', ignore_case: true, within: {regex: '\\[(\\w+)\\]'}}",
        "expected: billing",
        ["Not bugs: [Billing]"],
        ["billing", "[bugs] or [billing]"],
    ),
    ("{equals: B, ignore_case: true, within: {regex: '\\b([A-D])\\b'}}", "", ["a guess: B", "b"], ["A or B"]),
    (f"{{equals: B, {LOOSELY}, within: {{regex: 'ANSWER: (.)'}}}}", "", ["**ANSWER:** B"], ["**ANSWER:** C"]),
    ("{number: 5, within: {regex: '\\d+$'}}", "", ["2 + 3 = 5"], ["5 + 1 = 6"]),
    ("{not_contains: x, within: {json: a}}", "", ['{"a": "", "b": "x"}'], ['{"a": "x"}', "{}", "no JSON"]),
    ("{not: {contains: x, within: {json: a}}}", "", ['{"a": "y"}'], ['{"a": "x"}', "{}"]),
    ("{any_of: [{equals: a}, {max_words: 0}], within: {json: a}}", "", ['{"a": "a"}'], ['{"a": "b"}', "a"]),
    ("{equals_expected: true, within: {json: a}}", "expected: ''", ['{"a": ""}'], ['{"a": "x"}']),
    ("{json_schema: {enum: [x]}, within: {json: a}}", "", ['{"a": "x"}'], ['{"a": "y"}']),
    ("{json_schema: {type: object}, within: {json: a}}", "", ['{"a": {}}'], ['{"a": "{}"}']),
    ("{regex: '.*', within: {json: a}}", "", ['{"a": 0}'], ['{"a": null}']),
    # Numbers
    (
        "{number: 5}",
        "",
        [
            "It is 5.",
            "5.0",
            "**5**kg",
            "3-5",
            "٥",
            "是5个",
            "[4,5]",
            "4, 5, 6",
            "3,4,5",
            "USD5",
            "Rs5",
            "$5,00",
        ],
        [
            "25",
            "5.5",
            "2,5",
            "0.5",
            ".5",
            "-5",
            "−5",
            "-$5",
            "5,000",
            "B5",
            "1.2.5",
            "2026-01-05",
            "10:05",
            "5e3",
        ],
    ),
    ("{number: 5}", "", ["It is 5.000 exactly."], ["Total: 5,000", "Das sind 5.000 Euro."]),
    ("{number: 2}", "", ["2. That is all."], ["1. Add.\n2. The sum is 3.", "two"]),
    (
        "{number: 4183}",
        "",
        ["4,183", "4\u202f183", "4 183", "4'183", "٤٬١٨٣", "4{,}183", "Das sind 4.183 Euro.", "4,183.00"],
        ["14,183", "4,183,000", "4,1830", "4,183.5", "It is 4.183 miles."],
    ),
    ("{number: 183}", "", ["In 2024 183 came."], ["4,183", "4 183"]),
    ("{number: 3.142}", "", ["3.142", "Es ist ungefähr 3,142."], ["It is about 3,142."]),
    (
        "{number: 1234567.5}",
        "",
        ["12,34,567.50", "1.234.567,5", "1 234 567,50", "1.2345675e6"],
        ["1,234,567"],
    ),
    ("{number: -0.5}", "", ["-.5", "x = −0,5"], ["0.5", "1-0.5"]),
    ("{number: 1, tolerance: 0.1}", "", ["1.1", "0.9"], ["1.11", "no idea"]),
    (
        "{number: '{expected}', tolerance: '{off}'}",
        "expected: ['$4,183.50', 7], off: 1",
        ["4184", "8"],
        ["9"],
    ),
    # Words without spaces
    (
        "{max_words: 10}",
        "",
        ["承知しました。", "好的，谢谢。"],
        ["ありがとうございます。" * 3, "ขอบคุณครับ" * 9],
    ),
    ("{min_words: 3}", "", ["您的订单已经发货。"], ["好。"]),
    ("{max_words: 3}", "", ["Thanks, 田中 !", "안녕하세요 주문이 발송되었습니다"], ["a b c 田"]),
    # Schemas
    (
        "{json_schema: {type: json_schema, json_schema: {name: r, strict: true, schema: {required: [a]}}}}",
        "",
        ['{"a": 1}'],
        ["{}"],
    ),
    (
        "{json_schema: {format: date-time}}",
        "",
        ['"2026-01-05T10:00:00Z"', '"2026-01-05t10:00:00.5+01:00"', "5"],
        ['"next Tuesday"', '"2026-02-30T10:00:00Z"', '"2026-01-05"', '"2026-01-05T10:00:00"'],
    ),
    ("{json_schema: {format: time}}", "", ['"10:00:00Z"'], ['"25:00:00Z"']),
    ("{json_schema: {format: duration}}", "", ['"P1DT2H"', '"P2W"'], ['"P"', '"P1DT"', '"2 days"']),
    ("{json_schema: {format: hostname}}", "", ['"a-b.example"'], ['"-a.example"', '""']),
    ("{json_schema: {format: uri}}", "", ['"https://example.com/a?b=%20"'], ['"example.com"', '"see: this"']),
]


@pytest.mark.parametrize(("check", "variables", "passing", "failing"), TABLE, ids=[row[0] for row in TABLE])
def test_a_check_passes_just_these_answers(check, variables, passing, failing):
    assert mistakes(check, variables) == ""
    test = read(check).evaluator
    assert [
        answer for answer in passing + failing if test.failure(subject(answer, variables)) is None
    ] == passing


@pytest.mark.parametrize(
    ("check", "variables", "reads_any"),
    [
        ("{not: {contains: '{policy.word} {order-id}'}}", {"policy", "order-id"}, False),
        ("{regex: '{a}\\d{4}\\p{Greek}', within: {json: \"[?id == '{b}']\"}}", {"a", "b"}, False),
        ("{calls_tool: {name: f, arguments: {a: [{b: '{c}'}]}}}", {"c"}, False),
        ("{any_of: [equals_expected, {judge: 'Names {a}.'}]}", {"expected", "a"}, True),
        ("{javascript: \"output === '{a}'\"}", set(), True),
        ("{python: 'c.py:f'}", set(), True),
        ("{json_schema: '{a}.json'}", set(), False),
    ],
)
def test_a_check_says_which_variables_it_reads(check, variables, reads_any):
    test = read(check, {"c.py": "def f(): ...", "{a}.json": "{}"}).evaluator
    assert (test.variables, test.reads_any_variable) == (variables, reads_any)


FIELD = "{json_value: {path: a, equals: '{expected}'}, ignore_case: true}"
BRACKETS = "{equals: '{expected}', within: {regex: '\\[(.*)\\]'}}"


@pytest.mark.parametrize(
    ("check", "expected", "answer", "labels"),
    [
        ("equals_expected", "billing", " bugs\n", ("bugs", "billing")),
        (f"{{equals_expected: true, ignore_case: true, {LOOSELY}}}", "'Yes'", "**YES.**", ("yes", "yes")),
        ("equals_expected", "[a, b]", "b", ("b", "b")),
        ("equals_expected", "[a, b]", "c", ("c", "a")),
        ("{all_of: [equals_expected, {max_words: 3}]}", "a", "b", ("b", "a")),
        (BRACKETS, "a", "It is [b].", ("b", "a")),
        (BRACKETS, "a", "It is b.", (None, "a")),
        (FIELD, "Bugs", '{"a": "BILLING"}', ("billing", "bugs")),
        (FIELD, "1", '{"a": 1.0}', ("1", "1")),
        (FIELD, "true", '{"a": false}', ("false", "true")),
        (FIELD, "a", "no JSON", (None, "a")),
        ("equals_expected", "{a: b}", '{"a": "b"}', (None, None)),
        ("{equals: a}", "a", "a", (None, None)),
        ("{not: equals_expected}", "a", "a", (None, None)),
    ],
)
def test_a_check_gives_the_label_that_it_read_and_the_one_it_expected(check, expected, answer, labels):
    test, given = read(check).evaluator, subject(answer, f"expected: {expected}")
    assert (test.label(given), test.expected_label(given)) == labels


@pytest.mark.parametrize(
    ("check", "name"),
    [
        ("{contains: 5521, ignore_case: true}", "contains: 5521 (any case)"),
        ("{equals_expected: true, within: {json: team}}", "equals_expected (within: team)"),
        ("{number: 1.5, tolerance: 0.01}", "number: 1.5 (tolerance: 0.01)"),
        ("{json_value: {path: handoff, equals: true}}", "json_value: handoff is true"),
        ("{json_schema: {properties: {reply: {}, handoff: {}}}}", "json_schema: {reply, handoff}"),
        ("{not: {calls_tool: {name: refund, arguments: {id: 7}}}}", 'not: calls_tool: refund with {"id": 7}'),
        ("{any_of: [{contains: sorry}, json]}", "any_of: [contains: sorry; json]"),
        ('{judge: "It is polite,\\n  and short.\\n"}', "judge: It is polite, and short."),
    ],
)
def test_a_check_has_a_readable_name(check, name):
    assert read(check).name == name


def test_different_checks_never_share_a_name():
    checks = reader()
    written = [f"{{json_schema: {{properties: {{a: {{type: {kind}}}}}}}}}" for kind in ("string", "number")]
    assert len({checks.read(parse_yaml(each, "s.yaml")).name for each in written}) == 2


def test_a_renamed_check_knows_its_name_in_old_records():
    assert read("{not: {contains: a}}").format_1_name == 'not: {"contains": "a"}'
    assert read("{contains: a}").format_1_name is None
