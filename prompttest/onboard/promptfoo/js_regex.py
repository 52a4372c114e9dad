"""A JavaScript regular expression, in RE2's syntax."""

import re

from prompttest.onboard.new_suite import Untranslatable, Written

# JavaScript's \s takes in the no-break spaces that models like to write; RE2's does not.
_SPACES = r"\s\v\pZ\x{feff}"
SPACE, NOT_SPACE = f"[{_SPACES}]", f"[^{_SPACES}]"
_PIECE = re.compile(
    r"\\u\{\w+\}|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\.|\(\?<?[=!]|\(\?<|\(\?[^:]|\[\^?\]?|.", re.DOTALL
)


def _refuse(what: str) -> Untranslatable:
    return Untranslatable(f"its pattern has {what}", "rewrite it as regex, not_regex or a python check")


def _escape(piece: str, in_class: bool, is_unicode: bool) -> str:
    letter = piece[1]
    if letter == "u" and len(piece) > 2 and (is_unicode or piece[2] != "{"):
        if re.fullmatch(r"[dD][89a-fA-F]..", piece[2:]):
            raise _refuse("half of a UTF-16 pair")
        return rf"\x{{{piece[2:].strip('{}')}}}"
    if letter == "s":
        return _SPACES if in_class else SPACE
    if letter == "S" and not in_class:
        return NOT_SPACE
    if letter in "dDwWnrtfv" or (letter in "bB" and not in_class) or (letter in "pP" and is_unicode):
        return piece
    if letter == "x" and len(piece) == 4:
        return piece
    if letter.isascii() and letter.isalnum():
        raise _refuse(f"{piece[:2]}, which RE2 reads otherwise or not at all")
    return piece if letter.isascii() and letter not in "/ \n" else letter


def _translate(source: str, is_unicode: bool) -> str:
    source = re.sub(r"(?<!\\)\[(?:\\s\\S|\\S\\s|\^)\]", "\0", source)
    pieces, in_class = _PIECE.findall(source), False
    translated: list[str] = []
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=False):
        if piece.startswith("\\") and len(piece) > 1:
            piece = _escape(piece, in_class, is_unicode)
        elif ord(piece[0]) > 0xFFFF and not is_unicode and (in_class or following in ("*", "+", "?", "{")):
            raise _refuse("an emoji that JavaScript takes for two halves")
        elif in_class:
            in_class = not piece.endswith("]")
            piece = piece.replace("[", r"\[")
        elif piece.startswith("["):
            if piece.endswith("]"):
                raise _refuse("an empty class")
            in_class = True
        elif piece == "{" and not following.isdigit() and translated[-1:] not in ([r"\p"], [r"\P"]):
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


def regex_check(source: str, flags: str) -> Written:
    if set(flags) - set("gimsu"):
        raise _refuse(f"the flags {flags}")
    modes = "".join(flag for flag in "ms" if flag in flags)
    pattern = (f"(?{modes})" if modes else "") + _translate(source, "u" in flags)
    return {"regex": pattern, **({"ignore_case": True} if "i" in flags else {})}
