"""Finds the keys that a run was given, and hides them in any text that is shown or stored."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

HIDDEN = "[key]"
MIN_KEY_CHARACTERS = 6
BLOCK_CHARACTERS = MIN_KEY_CHARACTERS
# A part of a key is hidden from this length on. Such a part always holds one whole block of the key.
MIN_PART_CHARACTERS = 2 * BLOCK_CHARACTERS
# The same, for a part that is only lower-case words.
MIN_PROSE_PART_CHARACTERS = 16

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|SIGNATURE|COOKIE|AUTHORIZATION)S?([\W_\d]|$)"
    r"|(^|[\W_])(AUTH|PASS|PAT|SIG)$",
    re.IGNORECASE,
)
# Such as TOKEN_FILE or SECRET_NAME, which only say where a secret is.
_POINTER_NAME = re.compile(r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|HEADER|TYPE)$", re.IGNORECASE)
_URL_LOGIN = re.compile(r"://([^\s/:@]*):([^\s/]+)@")
_URL_PARAMETER = re.compile(r"[?&]([\w-]+)=([^&#\s]+)")
_AUTHORIZATION_SCHEME = re.compile(r"^(Bearer|Basic|Token) +", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z\d]{12})\S{16,}")

# People give a server that needs no key one made of these words.
_STAND_IN = re.compile(
    r"((sk|no|not|none|null|needed|required|used|unused|api|key|token|secret|password|your|my|here|any"
    r"|anything|whatever|empty|dummy|fake|test|example|placeholder|changeme|local|ollama|vllm|lm|studio"
    r"|true|false|x)[ _-]?)+",
    re.IGNORECASE,
)
_WORDS_OR_NUMBER = re.compile(r"([A-Z]?[a-z]+|[A-Z]+)([ _-]([a-z]+|[A-Z]+))?|\d+")
MAX_ORDINARY_CHARACTERS = 13
_PLAIN_PROSE = re.compile(r"[a-z _-]*")
_ESCAPE = re.compile(r"(?:\\+(?:u00|x)|%(?:25)*)([2-7][0-9A-Fa-f])|\\+(/)|(&#?\w{2,6};)")


class Secrets:
    """The keys to hide. Safe to use from several threads."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._spellings: tuple[str, ...] = ()
        self._unmistakable_spellings: tuple[str, ...] = ()
        self.add(keys)

    def add(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key in self._spellings or is_stand_in(key):
                continue
            spellings = _spellings_of(key)
            self._spellings += spellings
            if len(key) > MAX_ORDINARY_CHARACTERS or not _WORDS_OR_NUMBER.fullmatch(key):
                self._unmistakable_spellings += spellings

    def hide(self, text: str) -> str:
        """Replaces each key in an error or a log line, also where it is escaped or cut short."""
        return _hide(text, self._spellings)

    def hide_in_answer(self, text: str) -> str:
        """Like `hide`, but leaves a key that is an ordinary word or number, which any answer may hold."""
        return _hide(text, self._unmistakable_spellings)


def is_stand_in(key: str) -> bool:
    """Whether it is empty, or the kind of key that people give a server which needs none."""
    return len(key) < MIN_KEY_CHARACTERS or bool(_STAND_IN.fullmatch(key)) or key == "undefined"


def keys_in_environment(env: Mapping[str, str]) -> Iterator[str]:
    """The values of variables that are named like secrets, and the secrets inside addresses."""
    for name, value in env.items():
        if _SECRET_NAME.search(name) and not _POINTER_NAME.search(name):
            yield _AUTHORIZATION_SCHEME.sub("", value.strip())
        if "://" in value:
            yield from _keys_in_address(value)


def keys_in_headers(headers: Mapping[str, str]) -> Iterator[str]:
    """The values that are named like secrets or look random. A mark such as `X-Source: ci` is none."""
    for name, value in headers.items():
        if _SECRET_NAME.search(name) or _AUTHORIZATION_SCHEME.match(value) or _RANDOM.fullmatch(value):
            yield _AUTHORIZATION_SCHEME.sub("", value)


def _keys_in_address(address: str) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(address):
        yield unquote(password)
        yield _base64(unquote(f"{user}:{password}"))
    parameters = {name: unquote_plus(value) for name, value in _URL_PARAMETER.findall(address)}
    yield from keys_in_headers(parameters)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="replace")).decode()


def _spellings_of(key: str) -> tuple[str, ...]:
    """The key, and the forms of it that `_unescape` does not lead back to it."""
    forms = (key, _unescape(key), key.replace(" ", "+"), json.dumps(key)[1:-1], _base64(key))
    return tuple(dict.fromkeys(forms))


def _unescape(text: str) -> str:
    """Undoes the escapes that JSON, URLs and HTML use for ASCII characters."""

    def character(match: re.Match[str]) -> str:
        code, slash, entity = match.groups()
        if code:
            return chr(int(code, 16))
        return slash or html.unescape(entity)

    return _ESCAPE.sub(character, text)


def _hide(text: str, keys: tuple[str, ...]) -> str:
    """Text without a key is given back as it is. Text with one also loses its escapes."""
    if not keys:
        return text
    plain = _unescape(text)
    spans: list[tuple[int, int]] = []
    for key, offset, block in _blocks_of(keys):
        if block in plain:
            spans += _spans_of(key, offset, plain)
    if not spans:
        return text
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [plain[position:start], HIDDEN]
        position = max(position, end)
    return "".join(pieces) + plain[position:]


@lru_cache(maxsize=8)
def _blocks_of(keys: tuple[str, ...]) -> list[tuple[str, int, str]]:
    """Cuts the keys into blocks, which are quick to search for. Gives each with its key and offset."""
    return [
        (key, offset, key[offset : offset + BLOCK_CHARACTERS])
        for key in keys
        for offset in range(0, len(key) - BLOCK_CHARACTERS + 1, BLOCK_CHARACTERS)
    ]


def _spans_of(key: str, offset: int, text: str) -> Iterator[tuple[int, int]]:
    """Finds one block of the key, widens each find as far as it matches, and gives those that tell."""
    block = key[offset : offset + BLOCK_CHARACTERS]
    found = text.find(block)
    while found >= 0:
        before = text[max(0, found - offset) : found]
        start = found - _shared_length(before[::-1], key[:offset][::-1])
        end = found + _shared_length(text[found : found + len(key)], key[offset:])
        if _gives_away(text[start:end], key, is_clipped=text.startswith("…", end)):
            yield start, end
        found = text.find(block, found + 1)


def _shared_length(one: str, other: str) -> int:
    """How many characters the two have in common at their start."""
    length = 0
    while length < min(len(one), len(other)) and one[length] == other[length]:
        length += 1
    return length


def _gives_away(part: str, key: str, is_clipped: bool) -> bool:
    if part == key or (is_clipped and key.startswith(part)):
        return True
    # One or two words of a passphrase may stand in any sentence.
    if _PLAIN_PROSE.fullmatch(part):
        return len(part) >= MIN_PROSE_PART_CHARACTERS
    return len(part) >= MIN_PART_CHARACTERS
