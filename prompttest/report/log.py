"""Text for a console. GitHub's runner obeys commands anywhere in a job's output, so those are broken up."""

import re

from prompttest.report.wording import printable

_RUNNER_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(##)(?=\[)", re.MULTILINE)


def inert(text: str) -> str:
    return _RUNNER_COMMAND.sub(lambda match: f"{match.group()} ", printable(text))
