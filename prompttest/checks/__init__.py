"""An answer passes or fails, with a reason."""

from prompttest.checks import (
    function,
    json_answer,
    json_schema,
    judge,
    language,
    logic,
    patterns,
    size,
    text,
    tools,
)

KINDS = {
    name: kind
    for module in (text, patterns, json_answer, json_schema, size, language, tools, judge, logic, function)
    for name, kind in module.KINDS.items()
}
# These take no value, so a suite may write just the name.
BARE_KINDS = ("valid_json", "json", "equals_expected")
