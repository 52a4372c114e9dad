"""Makes text inert in GitHub's markdown: no markup, no link, no mention."""

import re

from prompttest.core.text import clip, printable

# Letters and digits, joined in ways that start no link, emoji, reference or emphasis.
_PLAIN_WORD = re.compile(r"""[("]?[^\W_]+(?:[-/'][^\W_]+|[.,]\d[^\W_]*)*%?[)".,;:?]{0,3}|[→=–]""")
_LINK = re.compile(r"(?i)\bgh-\d|www\.")


def code(text: str, limit: int = 300) -> str:
    """One line of code, in which GitHub finds no mention and no link."""
    text = clip(" ".join(printable(text).split()), limit)
    ticks = "`" * (_longest_run(text) + 1)
    padding = " " if "`" in text or not text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def prose(text: str, limit: int = 500) -> str:
    """A sentence that holds user text: its plain words stay as they are, and the others become code."""
    words = clip(" ".join(printable(text).split()), limit).split(" ")
    written, risky = [], list[str]()
    for index, word in enumerate([*words, "end"]):
        starts_list = index == 0 and re.fullmatch(r"\d+[.)]", word)
        if _PLAIN_WORD.fullmatch(word) and not _LINK.search(word) and not starts_list:
            written += [*_wrapped(risky, limit), word]
            risky = []
        elif word:
            risky.append(word)
    return " ".join(written[:-1])


def _wrapped(words: list[str], limit: int) -> list[str]:
    """The sentence's own brackets and stops stay outside the code."""
    match = re.fullmatch(r"(\(?)(.+?)([).,;:]{0,2})", " ".join(words))
    return [f"{match[1]}{code(match[2], limit)}{match[3]}"] if match else []


def cell(markdown: str) -> str:
    """A bar splits a table's row even inside code."""
    # A backslash in front of it would be read as escaping ours.
    return markdown.replace("\\|", "\\\u200b|").replace("|", "\\|")


def block(text: str, language: str = "text", limit: int = 2_000) -> str:
    text = printable(text)
    if len(text) > limit:
        text = f"{text[:limit]}\n[… {len(text) - limit:,} more characters]"
    fence = "`" * max(3, _longest_run(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _longest_run(text: str) -> int:
    return max(map(len, re.findall(r"`+", text)), default=0)


def table(header: list[str], rows: list[list[str]]) -> str:
    """The cells are markdown already."""
    from tabulate import tabulate

    escaped = [[cell(text) for text in row] for row in rows]
    lines = tabulate(escaped, header, tablefmt="github", disable_numparse=True).split("\n")
    # Padding only spends the comment's limited size.
    return "\n".join(
        re.sub(r"-{4,}", "---", line) if n == 1 else re.sub(r" {2,}", " ", line)
        for n, line in enumerate(lines)
    )


def folded(summary: str, body: str) -> str:
    """`summary` is HTML, so it must be our own words."""
    return f"<details>\n<summary>{summary}</summary>\n\n{body}\n\n</details>"
