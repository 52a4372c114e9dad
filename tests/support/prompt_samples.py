"""Prompt files that several test modules read."""

GITHUB = """model: openai/gpt-6-luna
modelParameters: {maxTokens: 50, topP: 0.9, max_tokens: 7}
responseFormat: json_schema
jsonSchema: '{"name": "r", "strict": true, "schema": {"type": "object"}}'
messages:
  - {role: system, content: 'Keep {braces}.'}
  - {role: user, content: 'Say: {{input}}'}
testData: [{input: a}]
"""

OLDER = """---
model:
  api: chat
  configuration: {type: azure_openai, azure_deployment: '${env:NAME:shop}', azure_endpoint: '${env:URL}'}
  parameters: {max_tokens: 9, seed: '${env:HOME}', tools: '${file:tools.json}'}
inputs: {tone: {type: string, default: calm}, history: {type: list}}
sample: ${file:absent.json}
---
Be {{ tone }}.
{% for turn in history %}
{{ turn.role }}:
{{ turn.content }}
{% endfor %}
# User[name="x"]:
Note: {{ input }}
"""

NEWER = """---
model: {id: claude-haiku-5-5, provider: anthropic, options: {maxOutputTokens: 9, stopSequences: [END]}}
inputs: [{name: city, kind: string, default: Oslo}]
outputs: [{name: degrees, kind: float, required: true}]
tools: [{name: look, kind: function, parameters: [{name: city, kind: string}]}]
---
system:
Weather in {{city}}?
"""

DOTPROMPT = """# A comment
---
model: googleai/gemini-3.8-flash
config: {maxOutputTokens: 9}
input: {schema: {name: string, 'age?': number}, default: {name: Sam}}
output:
  schema:
    title: string, what it is, in short
    'size?(enum, how big)': [S, M]
    tags(array): string
    'by?(object)': {id: integer, (*): any}
---
{{role "system"}}Rules:
  {{> rules}}
{{role "user"}}I am {{name}}{{age}}.{{role "model"}}Hello.
"""

VALUES = {
    "a": "x",
    "yes": True,
    "no": "FALSE",
    "price": "1.10",
    "n": 2,
    "user": {"name": "Sam"},
    "l": [1, "b"],
    "none": None,
    "first-name": "Al",
    "namespace": "shop",
    "cell": '["one", "two"]',
    "pandas": "['a', 'b']",
}

JINJA_FILES = {
    "t/mail/p.j2": "{% extends 'base.j2' %}{% block b %}"
    "{% from 'm.j2' import hi %}{{ hi(name) }}{% endblock %}",
    "t/mail/m.j2": "{% macro hi(n) %}Hi {{ n }}{% endmacro %}",
    "t/base.j2": "{% include ['no.j2', 'parts/tone.md'] %} {% block b %}{% endblock %}"
    "{% include 'x' ignore missing %}",
    "t/parts/tone.md": "Be kind, {{ name }}.\n",
}

# An engine, a template, and what it gives with VALUES.
FILLED = [
    ("default", '{a} {{ a }} {{a}} {"k": {}} { a } {1}', 'x x x {"k": {}} { a } {1}'),
    ("default", "{yes} {no} {price} {l}", 'true FALSE 1.10 [1, "b"]'),
    ("default", "{user.name} {{ user.name }} {l.1} {{$a}} {{.a}} {{ first-name }}", "Sam Sam b x x Al"),
    ("default", "{YYYY-MM-DD} {a.txt} ${{ github.ref }} ${n}", "{YYYY-MM-DD} {a.txt} ${{ github.ref }} $2"),
    ("dollar", "${a} $a ${user.name} $$5 $${n} $5 $schema {a}", "x x Sam $5 $2 $5 $schema {a}"),
    ("format", "{none} {l} {user} {first-name}", "None [1, 'b'] {'name': 'Sam'} Al"),
    ("jinja", "{{ none_ is defined }} {{ user }} {{ price | round(1) }}", "False {'name': 'Sam'} 1.1"),
    ("jinja", "{{ '{}!'.format(a) }} {{ namespace }}", "x! shop"),
    ("jinja", "{% for d in cell %}<{{ d }}>{% endfor %}{{ pandas | join }}", "<one><two>ab"),
    ("nunjucks", "{{ yes }} {{ l }} {{ l | dump }}", 'true 1,b [1,"b"]'),
    ("handlebars", "{{#each cell as |d|}}{{d}}&{{/each}}{{#with user}}{{name}}{{/with}}\n", "one&two&Sam\n"),
    ("handlebars", "{{#yes}}{{a}}{{/yes}} {{{first-name}}} {{lookup this 'n'}}", "x Al 2"),
    (
        "mustache",
        "{{#l}}{{.}}{{a}},{{/l}}{{^no}}N{{/no}}{{#gone}}G{{/gone}} {{yes}} {{user.name}}",
        "1x,bx,N true Sam",
    ),
    (
        "mustache",
        "{{#cell}}{{.}}{{/cell}} {{price}}{{#price.__class__}}!{{/price.__class__}}{{! note }}",
        "onetwo 1.10",
    ),
    ("none", "{a} {{a}}", "{a} {{a}}"),
    ("github", "{{a}} {{ a }} {a}", "x {{ a }} {a}"),
    ("format", "{a} {{a}} {yes} {price} {a!r} {a:>{n}}", "x {a} True 1.10 'x'  x"),
    ("format", "{user[name]} {user.name} {l[1]} {price:.3f} {n:03d}", "Sam Sam b 1.100 002"),
    ("jinja", "{{ yes }} {{ no }} {{ price }} {{ l }} {{ a ~ yes }}", "True FALSE 1.10 [1, 'b'] xTrue"),
    ("jinja", "{% if no %}A{% endif %}{% if no == false and yes %}B{% endif %}", "B"),
    ("jinja", "{{ price > 1 }} {{ price * 2 }} {{ price == '1.10' }} {{ n + 1 }}", "True 2.2 True 3"),
    (
        "jinja",
        "{% if gone %}A{% endif %}{{ gone | default('B') }}{{ gone or 'C' }}{{ 'D' if gone }}",
        "BC",
    ),
    ("jinja", "{{ gone is defined }} {% if user.age %}A{% endif %}{{ user.get('age', 0) }}", "False 0"),
    (
        "jinja",
        "{% for k, v in user.items() %}{{ loop.index }}{{ k.upper() }}{{ v }}{% endfor %}",
        "1NAMESam",
    ),
    (
        "jinja",
        "{{ [yes, a] | join(', ') }} {{ '-'.join([a, a]) }} {{ '%s!' | format(a) }}",
        "True, x x-x x!",
    ),
    (
        "jinja",
        "{% for i in l %}{{ '-'.join([a, a]) }}{{ a.replace('x', 'y') }}{% break %}{% endfor %}",
        "x-xy",
    ),
    ("jinja", "{{ user | dump }} {{ user | tojson }} <{{ '&' }}>", '{"name":"Sam"} {"name": "Sam"} <&>'),
    (
        "jinja",
        "{% set s = namespace(n=0) %}{% for i in l %}{% set s.n = s.n + 1 %}{% endfor %}{{ s.n }}",
        "2",
    ),
    ("jinja", "{% macro m(v) %}[{{ v }}]{% endmacro %}{{ m(a) }}{{ l[1:] | first }}", "[x]b"),
    ("jinja", "{{ [user] | map(attribute='name') | select('string') | sort | join }}", "Sam"),
    ("jinja", "{% raw %}{{ a }}{% endraw %}{% filter upper %}{{ a }}{% endfilter %}", "{{ a }}X"),
    (
        "dotprompt",
        "{{a}} {{yes}} {{price}} {{user.name}} {{json l}} \\{{a}}",
        'x true 1.10 Sam [1,"b"] {{a}}',
    ),
    ("dotprompt", "{{#if no}}A{{else}}B{{/if}}{{#if gone}}C{{/if}}{{#ifEquals n 2}}D{{/ifEquals}}", "BD"),
    ("dotprompt", "{{#each l}}{{@index}}{{this}}{{../a}}{{/each}}{{log a}}", "01x1bx"),
]
