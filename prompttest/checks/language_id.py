"""Which language an answer is written in, and the `language` check. benchmarks/language.md has its accuracy.

py3langid alone misreads short answers, and reads JSON keys and brand names as English. So we strip the
answer to its prose, settle the script by counting words, and let py3langid choose only within that script.
The nearest language must then also fit the words, since the text may be in none that py3langid knows.
"""

import json
import math
import re
import threading
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from typing import Any, Self

from prompttest.checks.check import TEXT, CheckKind, Context, Subject, Variables, described
from prompttest.checks.values import filled
from prompttest.core import placeholders
from prompttest.core.nodes import Node, Text, as_text, error_at

# Rough averages. CJK is Chinese and Japanese.
LETTERS_PER_WORD = {"CJK": 1.5, "KHMER": 4, "LAO": 4, "MYANMAR": 4, "THAI": 4, "TIBETAN": 4}
# Scripts go by the first word of their letters' Unicode names. The first language of each wins ties.
_SCRIPTS = {
    script: languages.split()
    for script, languages in {
        "LATIN": "en af an az br bs ca cs cy da de eo es et eu ff fi fo fr fy ga gd gl gn ha hr ht hu id ig "
        "is it jv ki ku la lb lg ln lt lv mg ms mt nl nn no oc om pl pt qu ro rw se sk sl sn so sq sr st sv "
        "sw tk tl tr uz vi vo wa xh yo zu",
        "CYRILLIC": "ru ba be bg kk ky mk mn sr tg tt uk uz",
        "ARABIC": "ar fa ku ps ug ur",
        "DEVANAGARI": "hi mr ne sa",
        "BENGALI": "bn as",
        "CJK": "zh ja",
        "ARMENIAN": "hy",
        "ETHIOPIC": "am",
        "GEORGIAN": "ka",
        "GREEK": "el",
        "GUJARATI": "gu",
        "GURMUKHI": "pa",
        "HANGUL": "ko",
        "HEBREW": "he",
        "KANNADA": "kn",
        "KHMER": "km",
        "LAO": "lo",
        "MALAYALAM": "ml",
        "MYANMAR": "my",
        "ORIYA": "or",
        "SINHALA": "si",
        "TAMIL": "ta",
        "TELUGU": "te",
        "THAI": "th",
        "TIBETAN": "dz",
    }.items()
}
_KNOWN = frozenset({"nb"}.union(*_SCRIPTS.values()))
# Too alike to tell apart in a short answer, so each passes for the others. py3langid's "no" is Bokmål.
_CLOSE_LANGUAGES = ({"bs", "hr", "sr"}, {"id", "ms"}, {"nb", "nn", "no"}, {"xh", "zu"})
# py3langid's labels that have no ISO 639-1 code of their own but fall under one.
_VARIETIES = {"ary": "ar", "arz": "ar", "fuv": "ff", "gug": "gn", "kik": "ki", "wuu": "zh", "yue": "zh"}
# py3langid has too few features to read an answer of one or two words. A word that these languages
# share is listed under each, so that it favours none of them.
_EVERYDAY_WORDS = {
    language: frozenset(words.split())
    for language, words in {
        "en": "yes no ok okay hi hello thanks thank please sorry sure done welcome goodbye the your you is "
        "are was has have will it we not and of to for with this order a an by on be at in or our can from",
        "de": "ja nein ok okay hallo danke bitte gern gerne leider erledigt entschuldigung der die das ist "
        "sind wird wurde wir sie ich ihr ihre nicht kein keine und mit für es du was an er in im am oder "
        "ein eine den dem zu zum zur auf bei von aus noch ihnen dein deine",
        "fr": "oui non ok bonjour merci désolé votre vous nous le la les est pas et de du un une "
        "pour je a on en",
        "es": "sí no ok hola gracias listo su tu el la los las es está y de un una para por a en",
        "pt": "sim não ok olá obrigado obrigada seu sua você o os está foi no de um uma para por das a",
        "it": "sì no non ok ciao grazie prego tuo il la le è di un una per che a in",
        "nl": "in en er ja nee ok hallo bedankt dank uw je de het een is was we die niet van voor wordt",
        "da": "ja nej ok hej tak er en og ikke din det på for at",
        "no": "ja nei ok hei takk er en og ikke din det på for at",
        "sv": "ja nej ok hej tack är en och inte din det på för att",
        "pl": "tak nie ok dziękuję dziękujemy jest się to",
        "tr": "evet hayır tamam merhaba teşekkürler bir ve bu için",
        "bg": "да не благодаря здравейте е ще",
        "ru": "не да нет спасибо здравствуйте пожалуйста извините что это заказ",
        "uk": "не так ні дякую дякуємо вітаю вибачте що це",
        "ar": "نعم لا شكرا مرحبا أهلا عفوا تم في على إلى هذا من عن مع أو هل قد",
        "fa": "بله نه خیر سلام ممنون متشکرم است شد شما را از در به من با برای این حتما لطفا",
        "ur": "جی ہاں نہیں سلام شکریہ آپ ہے کا کی کو پر اور گا گی گیا ضرور",
        "hi": "जी हाँ हां नहीं नमस्ते धन्यवाद शुक्रिया है हैं आपका आपकी में",
        "mr": "होय नाही नमस्कार धन्यवाद आहे आहेत तुमचा तुमची",
        "ne": "छ छैन नमस्ते धन्यवाद तपाईंको",
    }.items()
}
# Letters that count against a language, since it spells the sound another way or lacks it.
_FOREIGN_LETTERS = {
    "ar": frozenset("پچژگکیٹڈڑںھہے"),
    "fa": frozenset("ةىيكإٹڈڑںھہے"),
    "ur": frozenset("ةىيكإأه"),
    "ru": frozenset("іїєґўјљњћђџ"),
}
_TOP_LANGUAGES = frozenset({"ar", "de", "en", "es", "fr", "hi", "pt", "ru"})
_WIDELY_USED = _TOP_LANGUAGES.union(
    ["bg", "bn", "cs", "da", "fa", "fi", "hr", "hu", "id", "it", "ja", "mr"],
    ["ne", "nl", "no", "pl", "ro", "sk", "sv", "tr", "uk", "ur", "vi", "zh"],
)
# Added to py3langid's log-likelihoods, whose gaps grow with the text: so they settle only short answers.
_EVERYDAY_WORD_BONUS = 7.0
_FOREIGN_LETTER_PENALTY = 5.0
_WIDELY_USED_BONUS = 5.0
_TOP_LANGUAGES_BONUS = 1.5
_EXPECTED_BONUS = 1.0
_SHORT_ANSWER_BONUS = 2.0
_SHORT_ANSWER_WORDS = 3
# An answer's words must reach this fit on average, with some slack for the whole answer.
_MEAN_FIT = 0.8
_FIT_SLACK = 3.0
_EVERYDAY_FIT = 3.0
_WORST_FIT = -8.0
_MAX_SHORT_WORD_LETTERS = 4
_MAX_FITTED_WORDS = 300
# What a Latin word counts for against one in another script. A capitalised word is probably a name,
# and an everyday word is surely not, which decides "Thanks, محمد!".
_EVERYDAY_WEIGHT = 1.1
_NAME_WEIGHT = 0.15
_JSON_START = re.compile(r'\{\s*"|\[\s*["{]')
_JSON_TOKEN = re.compile(r'"((?:[^"\\]|\\.)*+)"?(\s*:)?|[][{}]', re.DOTALL)
_ENUM = re.compile(r"[a-z][\w/-]*|[A-Z0-9_/-]+", re.ASCII)
_REPLY_KEYS = frozenset({"reply", "answer", "response"})
_TEXT_KEYS = frozenset({"message", "text", "content", "body"})
_FENCE_LINE = re.compile(r"```[\w+-]*(?=\s)|```", re.ASCII)
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
# ASCII only, so that a match ends where Chinese or Thai text resumes without a space.
_MARKUP = re.compile(r"(?:https?://|www\.)[!-~]+|</?[A-Za-z][^<>]*>|&#?\w+;|\{\{? ?\w+ ?\}\}?", re.ASCII)
_ASCII_RUN = re.compile(r"[\w@.+-]+", re.ASCII)
_IDENTIFIER = re.compile(r"[\d@]|[^_]_+[^_]|[a-z]{2}\.[a-z]{2}")
_loading = threading.Lock()


@cache
def script_of(character: str) -> str | None:
    """The first word of a letter's Unicode name, such as LATIN. None for what is not a letter."""
    # Marks count because Indic vowels are marks, which `\w` and `isalpha` leave out.
    if unicodedata.category(character)[0] not in "LM":
        return None
    name = unicodedata.name(character, "UNKNOWN").removeprefix("HALFWIDTH ").split()[0]
    return "CJK" if name.startswith(("HIRAGANA", "KATAKANA", "IDEOGRAPHIC")) else name


def count_words(text: str) -> int:
    """Counts what stands between white space. In scripts without spaces, it goes by the letters."""
    return round(sum(map(_words_in, text.split())))


def _words_in(piece: str) -> float:
    if piece.isascii() or not any(script_of(character) in LETTERS_PER_WORD for character in piece):
        return 1
    words = 0.0
    for script, letters in groupby(piece, script_of):
        if script in LETTERS_PER_WORD:
            words += len(list(letters)) / LETTERS_PER_WORD[script]
        elif any(map(str.isalnum, letters)):
            words += 1
    return max(words, 1)


def known_languages() -> frozenset[str]:
    """The ISO 639-1 codes that `identify` can return. Loads no model."""
    return _KNOWN


def identify(text: str, expected: str) -> str | None:
    """The ISO 639-1 code of the language that most of the answer is in, or None if it holds no words.

    `expected` only tips a near tie between languages of one script. "und", the ISO code for undetermined,
    stands for an unknown script, and for words that are nearest to `expected` but do not fit it.
    """
    prose = unicodedata.normalize("NFKC", _prose(text))
    words = _words_by_script(prose)
    if not words:
        return None
    script = max(words, key=lambda script: (_amount(script, words[script]), script != "LATIN"))
    languages = _SCRIPTS.get(script, ["und"])
    if len(languages) == 1:
        return languages[0]
    if script == "CJK" and _is_japanese("".join(words[script]), expected):
        return "ja"
    accepted = next((group for group in _CLOSE_LANGUAGES if expected in group), {expected})
    if expected not in languages and expected != "nb":
        # Serbian in Cyrillic is no Croatian.
        accepted = {expected}
    found = _likeliest(words[script], languages, accepted)
    if found not in accepted:
        return found
    # Any language may be typed in Latin letters, as Hindi and Arabic often are.
    return "und" if script == "LATIN" and not _fits(words[script], found) else expected


def _prose(text: str) -> str:
    """What a person would read: no JSON syntax, code, addresses or order numbers."""
    outside, values = _split_json(text)
    if values:
        spoken = [(key, value) for key, value in values if not _ENUM.fullmatch(value)]
        # Other fields may quote the customer, or hold notes for staff in another language.
        replies = [value for key, value in spoken if key in _REPLY_KEYS]
        if not all(map(_is_name_or_number, replies)):
            return _strip_noise("\n".join(replies))
        choices = [
            "\n".join(value for key, value in spoken if key in _TEXT_KEYS),
            "\n".join([outside, *(value for _, value in spoken)]),
            "\n".join(value.replace("_", " ") for _, value in values),
        ]
    else:
        choices = [_CODE.sub(" ", outside), outside]
    return next((prose for prose in map(_strip_noise, choices) if any(map(str.isalpha, prose))), "")


def _is_name_or_number(value: str) -> bool:
    """Whether a field such as `"answer": "Paris"` says nothing about the language."""
    if not any(map(str.isalpha, value)):
        return any(map(str.isdigit, value))
    words = value.split()
    is_name = len(words) <= 3 and value[-1].isalnum() and not any(word.islower() for word in words)
    is_latin = all(script_of(letter) == "LATIN" for letter in value if letter.isalpha())
    return is_name and is_latin and not value.isupper() and not any(map(_is_everyday, words))


def _is_everyday(word: str) -> bool:
    return any(word.lower() in words for words in _EVERYDAY_WORDS.values())


def _split_json(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The text around any JSON, and the JSON's strings, each with the key before it.

    This scans rather than parses, since JSON that is malformed or cut off still has a language.
    """
    outside, values, position = [], [], 0
    while start := _JSON_START.search(text, position):
        outside.append(text[position : start.start()])
        depth, key, position = 0, "", len(text)
        for token in _JSON_TOKEN.finditer(text, start.start()):
            if token[2]:
                key = token[1].lower()
            elif token[1] is not None:
                values.append((key, _unescape(token[1])))
            else:
                depth += 1 if token[0] in "[{" else -1
                if depth == 0:
                    position = token.end()
                    break
    return " ".join([*outside, text[position:]]), values


def _unescape(literal: str) -> str:
    try:
        return str(json.loads(f'"{literal}"', strict=False))
    except ValueError:
        return literal


def _strip_noise(text: str) -> str:
    text = _ESCAPES.sub(lambda run: _unescape(run[0]), text)
    text = _MARKUP.sub(" ", _FENCE_LINE.sub(" ", text))
    return _ASCII_RUN.sub(lambda run: " " if _IDENTIFIER.search(run[0]) else run[0], text)


def _words_by_script(text: str) -> dict[str, list[str]]:
    words = defaultdict(list)
    # Vowel marks and the stretching stroke are optional in Arabic script, and rare in py3langid's data.
    for script, letters in groupby(re.sub("[\u0640\u064b-\u0652]", "", text), script_of):
        word = "".join(letters)
        if script and any(map(str.isalpha, word)):
            words[script].append(word)
    return words


def _amount(script: str, words: list[str]) -> float:
    """How much of the answer is in this script, in words."""
    if script in LETTERS_PER_WORD:
        return sum(map(len, words)) / LETTERS_PER_WORD[script]
    if script != "LATIN":
        return len(words)
    return sum(map(_latin_weight, words))


def _latin_weight(word: str) -> float:
    if _is_everyday(word):
        return _EVERYDAY_WEIGHT
    return 1 if word.islower() else _NAME_WEIGHT


def _is_japanese(letters: str, expected: str) -> bool:
    """A sentence has kana. A short phrase may have only kanji, which Shift JIS lists."""
    if sum("\u3040" <= letter <= "\u30ff" for letter in letters) > 0.1 * len(letters):
        return True
    is_short = _amount("CJK", [letters]) <= _SHORT_ANSWER_WORDS
    return expected == "ja" and is_short and b"?" not in letters.encode("shift_jis", "replace")


def _without_names(words: list[str]) -> list[str]:
    """A capitalised word after the first is a name or a German noun."""
    return [words[0], *(word for word in words[1:] if not word.istitle())]


def _likeliest(words: list[str], languages: list[str], accepted: set[str]) -> str:
    sample = " ".join(words).lower()
    vocabulary, letters = set(sample.split()), Counter(sample)
    # "No." is as good Italian as it is English.
    for language in accepted:
        if vocabulary.issubset(_EVERYDAY_WORDS.get(language, ())):
            return language
    readings = [_likelihoods(reading) for reading in {sample, " ".join(_without_names(words)).lower()}]

    def score(language: str) -> float:
        everyday = len(vocabulary.intersection(_EVERYDAY_WORDS.get(language, ())))
        foreign = sum(letters[letter] for letter in _FOREIGN_LETTERS.get(language, ()))
        return (
            sum(reading[language] for reading in readings) / len(readings)
            + _EVERYDAY_WORD_BONUS * math.log2(1 + everyday)
            - _FOREIGN_LETTER_PENALTY * math.log2(1 + foreign)
            + _WIDELY_USED_BONUS * (language in _WIDELY_USED or language in accepted)
            + _TOP_LANGUAGES_BONUS * (language in _TOP_LANGUAGES)
            + _EXPECTED_BONUS * (language in accepted)
        )

    scores = {language: score(language) for language in languages}
    if len(words) <= _SHORT_ANSWER_WORDS:
        # Related languages share many short phrases. But English is what a model slips into, so it must
        # be well behind.
        for language in accepted & scores.keys():
            if scores[language] - scores.get("en", -math.inf) > _SHORT_ANSWER_BONUS:
                scores[language] += _SHORT_ANSWER_BONUS
    return max(scores, key=scores.__getitem__)


def _fits(words: list[str], language: str) -> bool:
    """Whether the words are clearly likelier in this language than if each came from any at all."""
    counts = Counter(word.lower() for word in _without_names(words)).most_common(_MAX_FITTED_WORDS)
    return sum(count * (_fit(word, language) - _MEAN_FIT) for word, count in counts) > -_FIT_SLACK


@lru_cache(maxsize=16_384)
def _fit(word: str, language: str) -> float:
    """The word's log-likelihood in this language, less that in the average language."""
    likelihoods, languages = _likelihoods(word), _SCRIPTS["LATIN"]
    best = max(likelihoods[each] for each in languages)
    average = sum(math.exp(likelihoods[each] - best) for each in languages) / len(languages)
    fit = likelihoods[language] - best - math.log(average)
    if word in _EVERYDAY_WORDS.get(language, ()):
        return max(fit, _EVERYDAY_FIT)
    # Another language shows in its short words. A long foreign word is often a term, as for a drug or a dish.
    return max(fit, _WORST_FIT if len(word) <= _MAX_SHORT_WORD_LETTERS else 0)


def _likelihoods(sample: str) -> dict[str, float]:
    with _loading:
        model = _model()
    ranking = model.rank(f" {sample} ")
    # Relative to the best, since text with no features scores -3e38, which would swallow the bonuses.
    best = ranking[0][1]
    return {_VARIETIES.get(label, label): score - best for label, score in reversed(ranking)}


@cache
def _model() -> Any:
    """Our own instance, since an application may have narrowed the languages of py3langid's shared one."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@dataclass(frozen=True)
class InLanguage(CheckKind):
    template: Text

    schema = described("The answer is in this ISO 639-1 language.", TEXT)
    is_about_form = True

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        return cls(as_text(node, "the language"))

    def failure(self, subject: Subject) -> str | None:
        wanted = self._code(subject.variables)
        found = identify(subject.answer.text, wanted)
        if found == "und":
            return f"is in an unknown or mixed language, not {wanted}"
        return None if found == wanted else f"is in {found or 'no language'}, not {wanted}"

    def normalised_label(self, label: str) -> str:
        return _without_region(label)

    def validate(self, variables: Variables) -> None:
        self._code(variables)

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.template)

    def _code(self, variables: Variables) -> str:
        written = filled(self.template, variables)
        code = _without_region(written)
        if code not in known_languages():
            remedy = "use a two-letter code, such as ar, de, en or hi"
            raise error_at(written, f'unknown language "{written}"', remedy)
        return code


def _without_region(code: str) -> str:
    """A region, as in pt-BR, cannot be told from a short answer."""
    return code.strip().lower().replace("_", "-").partition("-")[0]


KINDS = {"language": InLanguage}
