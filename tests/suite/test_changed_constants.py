"""A constant gives the text that the running file would have, or is refused."""

import random

import pytest

from prompttest.core.errors import InputError
from prompttest.core.nodes import typed
from prompttest.prompts.formats.python_constant import read_constant
from prompttest.prompts.templates.template import MARK
from prompttest.repo.files import Files
from tests.support.suites import MODEL, ONE_CASE, MemoryTree, load, refusal, sent

KIND = [("system", "Be kind."), ("user", "Hi")]
PY_TEXT = 'P = "Be kind."\n'
PY_LIST = 'P = [{"role": "system", "content": "Be kind."}]\n'
PY_DICT = 'P = {"a": "Be kind.", "b": "x"}\n'
PY_CLASS = 'class Bot:\n    P = "Be kind."\n'
JS_TEXT = 'let P = "Be kind.";\n'
JS_LIST = 'const P = [{ role: "system", content: "Be kind." }];\n'
JS_OBJECT = 'const P = { a: "Be kind.", b: [] };\n'

PY_REBINDINGS = [
    "from v2 import P",
    "from v2 import Q as P",
    "from v2 import *",
    "import v2 as P",
    "import P.sub",
    "try:\n    from v2 import P\nexcept ImportError:\n    pass",
    "def P(): pass",
    "class P: pass",
    "if x:\n    def P(): return 'a'",
    "for P in x: pass",
    "with x as P: pass",
    "try: pass\nexcept E as P: pass",
    "print(P := x)",
    "[(P := a) for a in x]",
    "def f(a=(P := x)): pass",
    "a, *P = x",
    "match x:\n    case P: pass",
    "match x:\n    case [*P]: pass",
    "match x:\n    case {**P}: pass",
    "del P",
    "P += x",
    "P %= x",
    "def f():\n    global P\n    P = 'a'\nf()",
    "def f():\n    global P\n    from v2 import P\nf()",
    "class C:\n    global P\n    P = 'a'",
    "globals()['P'] = 'a'",
    "globals().update(x)",
    "setattr(sys.modules[__name__], 'P', 'a')",
    "exec(open('local.py').read())",
]
PY_MUTATIONS = [
    "P.append(x)",
    "P += x",
    "del P[0]",
    "P[:] = x",
    "P[0]['content'] = 'a'",
    "P[-1]['content'] += 'a'",
    "P[0].update(content='a')",
    "P[0].pop('content')",
    "P.messages.append(x)",
    "def f():\n    P.insert(0, x)",
    "f = lambda: P.clear()",
]
JS_REBINDINGS = [
    "P = 'a';",
    "P += 'a';",
    "P ||= 'a';",
    "(P as any) = 'a';",
    "[P] = x;",
    "({ P } = x);",
    "({ a: [P = 1] } = x);",
    "for (P of x) {}",
    "function f() { P = 'a'; }",
    "const f = () => { { const P = 1; } P = 'a'; };",
    "if (x) { var P = 'a'; }",
    "for (var P in x) {}",
]
JS_MUTATIONS = [
    "P.push(x);",
    "P?.unshift(x);",
    "P.reverse();",
    "P.length = 0;",
    "P[0].content += 'a';",
    "(<any>P)[0]!.content = 'a';",
    "delete P[0];",
    "Object.assign(P[0], x);",
    "Reflect.set(P, 0, x);",
]
CHANGED = [
    *(("p.py:P", PY_TEXT + line) for line in PY_REBINDINGS),
    *(("p.py:Q", f"{PY_TEXT}{line}\nQ = P + '!'") for line in PY_REBINDINGS),
    *(("p.py:ask", f"{PY_TEXT}def ask(): return f'{{P}}!'\n{line}") for line in PY_REBINDINGS),
    *(("p.py:P", PY_LIST + line) for line in PY_MUTATIONS),
    ("p.py:P", "def f():\n    global P\n    P = 'a'\n" + PY_TEXT + "f()"),
    ("p.py:P", "S = {'system': 'a'}\nP = [S]\nS['system'] = 'b'"),
    ("p.py:P", "P = PromptTemplate.from_template('a')\nP.template = 'b'"),
    ("p.py:P", "def dedent(a): return 'b'\nP = dedent('a')"),
    ("p.py:P.a", "P = {'a': 'a'}\nP |= x"),
    *(
        ("p.py:P.a", f"{PY_DICT}P.{call}")
        for call in ("pop('a')", "pop(x)", "update(b=1, a=x)", "update(**x)")
    ),
    *(("p.py:P.a", f"{PY_DICT}P.update({each})") for each in ("x, b=1", "{'a': x}", "{x: 1}", "{**x}")),
    ("p.py:P.1", "P = ['a', 'b', 'c']\nP.pop(0)"),
    *(
        ("p.ts:P.a", f"{JS_OBJECT}Object.assign(P, {{ c: 1 }}, {{ {each} }});")
        for each in ("a", "...x", "[x]: 1")
    ),
    ("p.py:P.a", "P = {}\nP['a'] = 'a'"),
    ("p.py:ask", "def ask(): return 'a'\nask = wrap(ask)"),
    ("p.py:ask", "def wrap(f): return g\n@wrap\ndef ask(): return 'a'"),
    (
        "p.py:ask",
        "def ask():\n    a = 'a'\n    def f():\n        nonlocal a\n        a = 'b'\n    f()\n    return a",
    ),
    ("p.py:Bot.P", PY_CLASS + "Bot.P = 'a'"),
    ("p.py:Bot.P", PY_CLASS + "setattr(Bot, 'P', 'a')"),
    ("p.py:Bot.P", PY_CLASS + "from v2 import Bot"),
    ("p.py:Bot.P", PY_CLASS + "    @classmethod\n    def f(cls): cls.P = 'a'"),
    ("p.py:Bot.P", PY_CLASS + "    def f(self): type(self).P = 'a'"),
    ("p.py:Bot.P", f"class Bot:\n    {PY_LIST}    def f(self): self.P.append(x)"),
    *(("p.ts:P", JS_TEXT + line) for line in JS_REBINDINGS),
    *(("p.ts:Q", f"{JS_TEXT}{line}\nconst Q = `${{P}}!`;") for line in JS_REBINDINGS),
    *(("p.ts:P", JS_LIST + line) for line in JS_MUTATIONS),
    ("p.ts:P.a", JS_OBJECT + "P.a = 'a';"),
    ("p.ts:P.a", JS_OBJECT + "P[key] = 'a';"),
    ("p.ts:P.a", JS_OBJECT + "Object.assign(P, x);"),
    ("p.ts:P.a", JS_OBJECT + "Object.defineProperty(P, 'a', x);"),
    ("p.ts:P.a", "const P = { a: 'a', ...x };"),
    ("p.ts:P.a", "const P = { a: 'a', set() { this.a = 'b'; } };"),
    ("p.ts:P.a", "const P = { a: 'a', ...(x ? {} : { a: 'b' }) };"),
    ("p.ts:P.1", "const P = [...x, 'a'];"),
    ("p.ts:P", "const L = ['a']; L.push('b'); const P = L.join(' ');"),
    ("p.ts:P", "const P = 'a'; export { P } from './v2';"),
    ("p.ts:P", "export { Q as P }; const P = 'a', Q = 'b';"),
    ("p.ts:Bot.P", "class Bot { static P = 'a'; static { this.P = 'b'; } }"),
    ("p.ts:Bot.P", "class Bot { P = 'a'; constructor(o) { this.P = o.P; } }"),
    ("p.js:P", "function P() { return 'a'; } P = wrap(P);"),
    ("p.js:P", "exports.P = 'a'; exports.P += 'b';"),
    ("p.js:P", "exports.P = 'a'; if (x) module.exports.P = 'b';"),
    ("p.js:P", "exports.P = 'a'; module.exports = x;"),
    ("p.js:P", "exports.P = 'a'; Object.assign(exports, x);"),
    ("p.js:P", "const P = 'a'; exports.P = Q;"),
    ("p.js:default.P", "module.exports = { P: 'a' }; if (x) module.exports.P = 'b';"),
]
UNCHANGED = [
    ("p.py:P", "from v2 import *\nfrom v2 import P\nglobals().update(x)\n" + PY_TEXT),
    ("p.py:P", "def P(): return 'a'\n" + PY_TEXT),
    ("p.py:P", "Q = " + PY_TEXT + "P: str"),
    ("p.py:P", "A = 'Be'\nP = A + ' kind.'\ndel A"),
    ("p.py:P", "A = 'Be'\nP = A + ' kind.'\ndef f():\n    global A\n    A = 'a'"),
    ("p.py:P", PY_TEXT + "def f(P): P += 'a'\ndef g():\n    P = 'a'\nclass C:\n    P = 'a'"),
    ("p.py:P", PY_TEXT + "if x:\n    def f():\n        P = 'a'\n    class C:\n        P = 'a'"),
    ("p.py:P", PY_TEXT + "x = [P for P in y]\ndef f():\n    global P\n    return P"),
    ("p.py:P", PY_TEXT + "def f():\n    P = 1\n    def g():\n        nonlocal P\n        P = 2"),
    ("p.py:P", PY_TEXT + "Q = P\nQ += 'a'\nm = [{'content': P}]\nm[0]['content'] += 'a'\nm.append(x)"),
    ("p.py:P", PY_TEXT + "exec(x, {})\nglobals()['Q'] = 1\ndef f():\n    from v2 import P"),
    ("p.py:P", PY_LIST + "create(messages=P)\nprint(P.count(x), P[0].get('role'))"),
    ("p.py:P", PY_LIST + "m = P.copy()\nm.append(x)\nn = P + [x]\nn[-1]['content'] = 'a'\nlist(P).pop()"),
    ("p.py:P", PY_LIST + "def f():\n    P = []\n    P.append(x)"),
    ("p.py:P", PY_LIST + "def f(m):\n    m = list(m)\n    m.append(x)\nf(P)"),
    ("p.py:P", "P = []\nP.append(x)\n" + PY_LIST),
    ("p.py:P.a", "P = {'a': 'Be kind.', 'b': []}\nP['c'] = x\nP['b'].append(x)\nfor k, v in P.items(): pass"),
    ("p.py:Bot.P", PY_CLASS + "    def f(cls): cls.n = 1\n    def g(self): self.log.append(x)\nBot.n = 2"),
    ("p.py:Bot.P", PY_TEXT + "class Bot:\n    P = P"),
    ("p.py:Bot.ask", "P = 'a'\nclass Bot:\n    @staticmethod\n    def ask(): return P\n" + PY_TEXT),
    ("p.py:ask", "from functools import cache\n@cache\ndef ask(): return 'Be kind.'"),
    ("p.ts:P", JS_TEXT + "function f(P) { P += 'a'; } function g() { let P; P = 'a'; }"),
    ("p.ts:P", JS_TEXT + "function f() { if (x) { var P; } P = 'a'; } { let P = 1; P++; }"),
    ("p.ts:P", JS_TEXT + "for (let P of x) P += 1; try {} catch (P) { P = 1; } x.P = 'a';"),
    (
        "p.ts:P",
        JS_TEXT + "let Q = P; Q += 'a'; const m = [{ content: P }]; m[0].content += 'a'; export { P };",
    ),
    ("p.ts:P", JS_LIST + "const m = [...P]; m.push(x); P.slice().reverse(); Object.assign({}, P); f(P);"),
    ("p.ts:P", JS_LIST + "function f(m) { m = [...m]; m.push(x); } f(P);"),
    ("p.ts:P.a", JS_OBJECT + "P.c = 1; P.b.push(x); const { b } = P; b.pop();"),
    ("p.ts:P.a", "const P = { ...x, a: 'Be kind.' };"),
    ("p.ts:Bot.P", "class Bot { static P = 'Be kind.'; f() { this.n = 1; this.log.push(x); } }"),
    ("p.js:P", "module.exports = {}; exports.P = 'a'; exports.P = 'Be kind.'; exports.Q = x;"),
    ("p.ts:Bot.P", "class Bot { static P = 'Be kind.'; constructor(o) { Object.assign(this, o); } }"),
    ("p.js:P", JS_TEXT + "exports.P = P; module.exports = { P };"),
    ("p.py:P", PY_LIST + "def f(m):\n    out = [dict(m) for m in P]\n    m.pop('id')"),
    ("p.py:P", PY_LIST + "out = [dict(m) for m in P]\nfor m in x: m.pop('id')"),
    ("p.py:P", PY_LIST + "def f():\n    for m in x: m.pop('id')\n    for m in P: print(m)"),
    ("p.py:P", PY_LIST + "def f():\n    m = P\n    m = m + x\n    m.append(x)"),
    ("p.py:P", PY_LIST + "m = P\nif x:\n    m = m + x\n    def f(): m.append(x)"),
    ("p.py:P", PY_LIST + "m = P + x\nm[len(m) - 1]['content'] += 'a'"),
    ("p.py:P", PY_LIST + "m = P.copy()\nm.append(x)\nm[-1]['content'] += 'a'"),
    ("p.py:P", PY_LIST + "m = []\nm.extend(P)\nfor a in x: m.append(a)\nm[-1]['content'] += 'a'"),
    ("p.py:P", PY_LIST + "m, log = P, []\nlog.append(x)"),
    ("p.py:P", "P = ChatPromptTemplate.from_messages([('system', 'Be kind.')])\nP.metadata = x"),
    ("p.ts:P.a", "const P = { a: 'Be kind.', ...(x ? { b: 1 } : {}), ...(x && { c: 1 }) };"),
    ("p.py:P.a", PY_DICT + "P.update(c=1)\nP.update({'c': 1})\nP.pop('b')\nP.setdefault('c', x)"),
    ("p.ts:P", JS_LIST + "const m = [...P, ...x]; m.at(-1).content += x; m[m.length - 1].content += x;"),
    ("p.ts:P", JS_LIST + "const m = P.concat(x); const last = m.at(-1); last.content += x;"),
    ("p.ts:P", JS_LIST + "const m = [...P]; m.push(x); m.at(-1).content += x;"),
    (
        "p.ts:P",
        JS_LIST + "function f() { let m = P; m = m.concat(x); m.push(x); x.forEach((a) => m.push(a)); }",
    ),
    ("p.ts:P.a", JS_OBJECT + "Object.assign(P, { c: 1 }, { 'b': x }); Object.defineProperty(P, 'c', x);"),
]


def suite_of(reference, text, more="", **files):
    return load(f"prompt: {reference}\n{more}{MODEL}{ONE_CASE}", {reference.partition(":")[0]: text, **files})


@pytest.mark.parametrize(("reference", "text"), CHANGED)
def test_a_constant_that_may_change_is_refused(reference, text):
    assert "cannot be read without running the file" in refusal(suite_of, reference, text)


@pytest.mark.parametrize(("reference", "text"), UNCHANGED)
def test_what_does_not_change_it_is_harmless(reference, text):
    assert sent(suite_of(reference, text)) == KIND


def test_the_refusal_names_the_line_of_the_change():
    message = refusal(suite_of, "p.py:Q", PY_TEXT + "\nfrom v2 import P\nQ = P + '!'")
    assert "p.py:3: Q cannot be read without running the file, because this line may change P" in message
    parts = {"parts.ts": "export const L = ['a'];"}
    text = "import { L } from './parts';\nL.push('b');\nconst P = L.join('');"
    assert "p.ts:2: P cannot be read" in refusal(suite_of, "p.ts:P", text, **parts)


@pytest.mark.parametrize(
    ("reference", "text"),
    [
        ("p.py:ask", "how = ''\ndef f(a):\n    global how\n    how = a\ndef ask(): return f'Be {how}.'"),
        ("p.py:ask", "def ask(x):\n    how = 'a'\n    if x: how = x\n    return f'Be {how}.'"),
        ("p.py:ask", "how = 'a'\ndef ask():\n    from v2 import how\n    return f'Be {how}.'"),
        ("p.ts:ask", "let how = ''; function f(a) { how = a; } const ask = () => `Be ${how}.`;"),
        ("p.ts:ask", "function ask(x) { let how = 'a'; how += x; return `Be ${how}.`; }"),
        ("p.ts:ask", "const how = 'a'; function ask(x) { const { how } = x; return `Be ${how}.`; }"),
    ],
)
def test_a_value_that_the_application_fills_in_is_a_variable(reference, text):
    assert sent(suite_of(reference, text, "vars: {how: kind}\n")) == KIND


def test_what_is_read_is_what_python_gives():
    statements = [
        *("{a} = 'x'", "{a} = ['y']", "{a} = {b} + 'z'", "{a} = {b} + {a}", "{a} = f'<{{{b}}}>'"),
        *(
            "{a} += {b}",
            "del {a}",
            "{a}, {b} = {b}, {a}",
            "{a} = {b}[:]",
            "{a} = {b}[0]",
            "{a} = '-'.join({b})",
        ),
        *(
            "{a}.append('w')",
            "{a}[0] = 'v'",
            "for {a} in {b}: pass",
            "[{a} for {a} in {b}]",
            "({a} := {b}[:])",
        ),
        "def f():\n    global {a}\n    {a} = {b}[:]\nf()",
        "def g({a}):\n    {a} = 's'\ng({b})",
        "if len({b}) > 1: {a} = {b}[:]",
    ]
    rng, read = random.Random(1), 0
    for _ in range(1500):
        lines = [rng.choice(statements).format(a=rng.choice("AB"), b=rng.choice("AB")) for _ in range(3)]
        source, names = "\n".join(["A = 'a'", "B = ['b']", *lines]), {}
        try:
            exec(source, names)
        except (TypeError, AttributeError, NameError, LookupError):
            continue
        try:
            value = typed(read_constant(Files(MemoryTree({"p.py": source})), "p.py", "A")[0])
        except InputError:
            continue
        # A value with a variable in it is the suite's to give.
        if MARK not in str(value) and repr(MARK)[1:-1] not in str(value):
            assert value == names.get("A"), source
            read += 1
    assert read > 100
