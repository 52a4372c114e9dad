"""Regular expressions. RE2 takes linear time, so no pattern can hang the gate."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

from prompttest.checks.check import SCALAR, Context, Kind, Subject, Test, quoted
from prompttest.errors import input_error
from prompttest.nodes import Node, as_text, blaming, error_at

_REMEDIES = {
    r"\(\?<?[=!]": "RE2 has no lookaround; use not_regex or all_of beside a plain pattern",
    r"\\[1-9]": "RE2 has no backreferences; spell the alternatives out",
    r"\\u": r"write \x{e9} for \u00e9",
    r"\\Z": r"write \z for \Z",
}


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str, ignore_case: bool = False) -> Any:
    import re2

    options = re2.Options()
    options.log_errors, options.case_sensitive = False, not ignore_case
    try:
        return re2.compile(unicodedata.normalize("NFC", pattern), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        remedies = (remedy for sign, remedy in _REMEDIES.items() if re.search(sign, pattern))
        remedy = next(remedies, "patterns use RE2's syntax; put \\ before a literal ( [ * + or ?")
        raise input_error(f"bad pattern {quoted(pattern)}: {cause}", remedy) from None


def _search(wanted: bool, description: str) -> Kind:
    def read(node: Node, context: Context) -> Test:
        source = as_text(node, "a pattern")
        if not source:
            raise error_at(node, "the pattern is empty", "add it, in single quotes")
        if "\b" in source:
            raise error_at(node, "in double quotes, \\b is a backspace", "put the pattern in single quotes")
        with blaming(node):
            pattern = compile_pattern(str(source), context.ignore_case)

        def failure(subject: Subject) -> str | None:
            match = pattern.search(unicodedata.normalize("NFC", subject.answer.text))
            if wanted:
                return None if match else f"does not match {quoted(source)}"
            return f"{quoted(match.group())} matches {quoted(source)}" if match else None

        return Test(failure)

    return Kind(read, {**SCALAR, "description": description}, takes_ignore_case=True)


KINDS = {
    "regex": _search(True, "An RE2 pattern matches somewhere in the answer."),
    "not_regex": _search(False, "An RE2 pattern matches nowhere in the answer."),
}
