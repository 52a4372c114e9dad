"""A JavaScript regular expression, in RE2's syntax."""

import re

from prompttest.onboard.new_suite import Untranslatable, Written

# JavaScript's \s takes in the no-break spaces that models like to write; RE2's does not.
_SPACES = r"\s\v\pZ\x{feff}"
_PIECE = re.compile(
    r"\\u\{\w+\}|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\.|\(\?<?[=!]|\(\?<|\(\?[^:]|\[\^?\]?|.", re.DOTALL
)


def _refuse(what: str) -> Untranslatable:
    return Untranslatable(f"its pattern has {what}")


def _escape(piece: str, in_class: bool) -> str:
    letter = piece[1]
    if letter == "u" and len(piece) > 2 and piece[2] != "{":
        if re.fullmatch(r"[dD][89a-fA-F]..", piece[2:]):
            raise _refuse("half of a UTF-16 pair")
        return rf"\x{{{piece[2:]}}}"
    if letter == "s":
        return _SPACES if in_class else f"[{_SPACES}]"
    if letter == "S" and not in_class:
        return f"[^{_SPACES}]"
    if letter in "dDwWnrtfv" or (letter in "bB" and not in_class):
        return piece
    if letter == "x" and len(piece) == 4:
        return piece
    if letter.isascii() and letter.isalnum():
        raise _refuse(f"{piece[:2]}, which RE2 reads otherwise or not at all")
    return piece if letter.isascii() and letter not in "/ \n" else letter


def _translate(source: str) -> str:
    source = re.sub(r"(?<!\\)\[(?:\\s\\S|\\S\\s|\^)\]", "\0", source)
    pieces, in_class = _PIECE.findall(source), False
    translated: list[str] = []
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=False):
        if piece.startswith("\\") and len(piece) > 1:
            piece = _escape(piece, in_class)
        elif ord(piece[0]) > 0xFFFF and (in_class or following in ("*", "+", "?", "{")):
            raise _refuse("an emoji that JavaScript takes for two halves")
        elif in_class:
            in_class = not piece.endswith("]")
            piece = piece.replace("[", r"\[")
        elif piece.startswith("["):
            if piece.endswith("]"):
                raise _refuse("an empty class")
            in_class = True
        elif piece == "{" and not following.isdigit():
            # Or it would start a placeholder.
            piece = r"\{"
        elif piece == "(?<":
            piece = "(?P<"
        elif piece.startswith("(?"):
            raise _refuse(
                "a lookaround, which RE2 lacks" if piece[-1] in "=!" else "a flag that JavaScript refuses"
            )
        translated.append("(?s:.)" if piece == "\0" else piece)
    return "".join(translated)


def as_re2(pattern: str, flags: str) -> Written:
    """Writes a `regex` check. Raises Untranslatable where RE2 would match otherwise."""
    modes = "".join(flag for flag in "ms" if flag in flags)
    check: dict[str, object] = {"regex": (f"(?{modes})" if modes else "") + _translate(pattern)}
    if "i" in flags:
        check["ignore_case"] = True
    return check
