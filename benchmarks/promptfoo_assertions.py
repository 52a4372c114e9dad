"""promptfoo assertions, each with answers that pass and answers that fail. The variable `word` is "tea"."""


def js(code, **more):
    return {"type": "javascript", "value": code, **more}


CARRIED = [
    ({"type": "contains", "value": "{{word}}!"}, ["tea!"], ["Tea!"]),
    ({"type": "contains", "value": "{word}"}, ["{word}"], ["tea"]),
    ({"type": "contains", "value": "{{word | upper}}"}, ["TEA"], ["tea"]),
    ({"type": "contains", "value": 42}, ["420"], ["4"]),
    ({"type": "icontains", "value": "Masse"}, ["MASSE"], ["Maße"]),
    ({"type": "not-icontains", "value": "no"}, ["yes"], ["NO"]),
    ({"type": "contains-any", "value": 'a, "b,c"'}, ["a", "b,c"], ["b"]),
    ({"type": "not-icontains-all", "value": ["a", "{{word}}"]}, ["a"], ["TEA"]),
    ({"type": "equals", "value": "1e3"}, ["1e3"], ["1e3\n", "1000"]),
    (
        {"type": "equals", "value": {"a": [1, "2"]}},
        ['{"a":[1,"2"]}'],
        ['{"a":[1,2]}', '```\n{"a":[1,"2"]}\n```'],
    ),
    ({"type": "starts-with", "value": "Hi"}, ["Hi!"], [" Hi"]),
    ({"type": "regex", "value": r"^(?<n>\d+)\s\u00e9[\s\S]$"}, ["12\u202fé\n"], ["12 éx\n", "١٢ éx"]),
    ({"type": "not-regex", "value": r"[[a]\/"}, ["b/"], ["[/"]),
    ({"type": "is-json"}, ["{}"], ["```json\n{}\n```"]),
    (
        {"type": "is-json", "value": {"type": "object", "required": ["a"]}},
        ['{"a":0}'],
        ["{}", '```\n{"a":0}\n```'],
    ),
    ({"type": "word-count", "value": {"min": 2, "max": 3}}, [" a b "], ["a", "a b c d"]),
    ({"type": "word-count", "value": 1}, ["a"], ["a b"]),
    (
        js("output.includes('a') && !(output.includes(\"b\") || output.endsWith(`c`))"),
        ["a"],
        ["ab", "ac", "x"],
    ),
    (js("output.toLowerCase().includes(context.vars.word)"), ["TEA"], ["te"]),
    (js("output.trim().toUpperCase() === 'YES'"), [" yes\n"], ["yes."]),
    (js("output.trim().startsWith('{')"), ["\n{"], ["a{"]),
    (js("output.length < 3 && 1 <= output.length"), ["ab"], ["abc"]),
    (js("output.split(' ').length <= 2"), ["a b", "a\nb c"], ["a  b"]),
    (js(r"output.split(/\s+/).length > 2"), ["a b c", " a b"], ["a   b"]),
    (js(r"output.trim().split(/\s+/).length <= 2"), [" a b "], ["a b c"]),
    (js("!output.match(/^b/im)"), ["ab"], ["a\nB"]),
    (js("const bad = [/x/i, /y/];\nreturn bad.every((p) => !p.test(output));"), ["Y"], ["X", "y"]),
    (js("['a', 'b'].some(w => output.includes(w))"), ["b"], ["c"]),
    (
        js("JSON.parse(output).a === 1"),
        ['{"a":1.0}'],
        ['{"a":"1"}', '{"a":true}', '```\n{"a":1}\n```', "null"],
    ),
    (js("JSON.parse(output).a['b-c'] !== 'x'"), ['{"a":{}}'], ['{"a":{"b-c":"x"}}', "{}", "no JSON"]),
    (js("const d = JSON.parse(output); ['x', 'y'].includes(d.a[0])"), ['{"a":["y"]}'], ['{"a":[]}', "{}"]),
    (
        js("typeof JSON.parse(output).a === 'string' && Array.isArray(JSON.parse(output).b)"),
        ['{"a":"","b":[]}'],
        ['{"a":"","b":{}}'],
    ),
    (js("JSON.parse(output).hasOwnProperty('a')"), ['{"a":null}'], ["{}", "[]", "null"]),
    ({"type": "not-javascript", "value": "JSON.parse(output).a === 1"}, ["{}"], ['{"a":1}', "no JSON"]),
    (
        {
            "type": "assert-set",
            "threshold": 0.5,
            "assert": [
                {"type": "contains", "value": v, "weight": w} for v, w in (("a", 2), ("b", 1), ("c", 1))
            ],
        },
        ["a", "bc"],
        ["b", "c"],
    ),
    # Code that takes the answer apart, loops, or gives a score.
    (js("output.length"), ["a"], []),
    (js("1 / (output.length + 1)", threshold=0.25), ["abc"], ["abcd"]),
    (js("output.length <= 2 ? 1 : 0"), ["ab"], ["abc"]),
    (js("output.length === 2"), ["😀"], ["é"]),
    (js("JSON.parse(output).a >= 0.5"), ['{"a":0.5}', '{"a":"1"}'], ['{"a":0.4}', "{}", "no JSON"]),
    (js("output.includes('a') || JSON.parse(output).b === 1"), ["a", '{"b":1}'], ["b"]),
    (js("output.includes('{{word}}')"), ["tea"], ["word"]),
    (js(r"(output.match(/\d+/g) || []).map(Number).reduce((a, b) => a + b, 0) === 5"), ["2 3"], ["2 4"]),
    (js(r"output.split(/[.!?]+/).filter((s) => s.trim()).length <= 2"), ["A. B."], ["A. B! C?"]),
    (js(r"/(?<!not )good(?! enough)/.test(output)"), ["good"], ["not good", "good enough"]),
    (js(r"/^\p{Lu}/u.test(output)"), ["Élan"], ["élan"]),
    (js(r"new Set(output.split(/\s/)).size === output.split(/\s/).length"), ["a b"], ["a a"]),
    (js("Math.abs(parseFloat(output) - 1000) < 0.01"), ["1e3", "1000"], ["12", "a"]),
    (js("!Number.isNaN(Date.parse(output)) && /^\\d{4}-/.test(output)"), ["2026-01-31"], ["2026-13-01"]),
    (js("output.normalize('NFD').replace(/[\\u0300-\\u036f]/g, '') === 'Elan'"), ["Élan"], ["élan"]),
    (js("JSON.parse(output)?.a?.[0] === 'y'"), ['{"a":["y"]}'], ["null", "{}"]),
    (js("Object.keys(JSON.parse(output)).sort().join() === 'a,b'"), ['{"a":"","b":[]}'], ["{}"]),
    (js("(() => { try { JSON.parse(output); return true; } catch { return false; } })()"), ["{}"], ["{"]),
    (js("Promise.resolve(output.startsWith('a'))"), ["ab"], ["b"]),
    (
        js("let n = 0;\nfor (const c of output) if (c === 'a') n++;\nreturn n / 2;", threshold=1),
        ["a a"],
        ["a"],
    ),
    (
        js("const ok = output.includes('a');\nreturn {pass: ok, score: +ok, reason: `got ${output}`};"),
        ["a"],
        ["b"],
    ),
    (
        js("const {a = []} = JSON.parse(output);\nif (!a.length) throw new Error('none');\nreturn true;"),
        ['{"a":["y"]}'],
        ["{}"],
    ),
    (js("output.length <= context.config.most", config={"most": 2}), ["ab"], ["abc"]),
    (js("output.length / 4", type="not-javascript", threshold=0.5), ["a"], ["ab"]),
    # Transforms.
    (js("output.a === 1", transform="JSON.parse(output)"), ['{"a":1}'], ["{}", "no JSON"]),
    (
        js("output === 'b'", transform="const parts = output.split(' ');\nreturn parts.at(-1);"),
        ["a b"],
        ["a"],
    ),
    (
        {"type": "equals", "value": "yes", "transform": "output.trim().toLowerCase()"},
        [" yes\n", "YES"],
        ["yes."],
    ),
    ({"type": "icontains", "value": "TEA", "transform": "output.trim()"}, ["tea"], ["te"]),
    (
        {"type": "not-contains-any", "value": ["x", "y"], "transform": "JSON.parse(output).a"},
        ['{"a":1}'],
        ['{"a":["y"]}'],
    ),
    ({"type": "starts-with", "value": "Hi", "transform": "output.trim()"}, [" Hi"], ["hi"]),
    ({"type": "is-json", "transform": "output.replace(/```(json)?/g, '')"}, ["```json\n{}\n```"], ["{"]),
    # What only JavaScript can say.
    ({"type": "regex", "value": r"(a) \1(?!b)"}, ["a a"], ["a ab"]),
    ({"type": "contains-json"}, ['So: {"a": {"b": "}"}}.'], ["[]", "no JSON"]),
    (
        {"type": "contains-json", "value": {"type": "object", "required": ["a"]}},
        ['So: {"a": 1}.'],
        ["{}", "a"],
    ),
]

# Assertions on which the two differ by design. docs/import.md gives the reasons.
DIFFERENT = [
    (js("const data = JSON.parse(output);\ndata.a === 1;"), ['{"a":1}'], ["{}"]),
    (js("(output) => output.includes('a')"), ["a"], ["b"]),
    (js("return output.includes('a')"), ["a"], ["b"]),
    (js("({pass: output.includes('a')})"), ["a"], ["b"]),
    ({"type": "regex", "value": "(?i)yes"}, ["YES"], ["no"]),
    ({"type": "contains", "value": "it's"}, ["it’s"], ["its"]),
    ({"type": "contains-json"}, ["{}"], ["{a: 1}"]),
]
