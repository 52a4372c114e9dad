"""Splits text into words, with or without spaces between them, and leaves out the stop words."""

import re
from functools import lru_cache
from itertools import pairwise

# Words that carry grammar rather than meaning, and so are never a finding.
_STOP_WORDS_BY_LANGUAGE = {
    "en": "a about after again all also am an and any are as at be because been before being both but by "
    "can can't cannot could did do does doesn't don't each either even for from get had has hasn't "
    "have he her here him his how however i i'd i'll i'm i've if in into is isn't it it's its just "
    "let may me might more most much must my no nor not now of off on once one only or other our "
    "out over own same shall she should since so some still such than that that's the their them "
    "then there there's therefore these they this those though through thus to too under until up "
    "upon us very was wasn't we we'll we're we've were what when where whether which while who why "
    "will with within without won't would yet you you'd you'll you're you've your actually "
    "basically really quite rather",
    "de": "aber alle als also am an auch auf aus bei beim bereits bin bis da dabei damit dann das dass "
    "dem den denn der des die dies diese diesem diesen dieser dieses doch durch eben ein eine einem "
    "einen einer eines er es etwas falls für habe haben hat ich ihm ihn im in ist ja jedoch jetzt "
    "kann kein keine können mal man mein meine mich mir mit muss nach nicht noch nun nur ob oder "
    "schon sehr sein seine sich sind so sobald sowie um und uns unser unsere unter vom von vor war "
    "was weil wenn werde werden wie wir wird wurde wurden zu zum zur über sie ihr ihre ihrem ihren "
    "ihrer ihnen eigentlich",
    "fr": "a au aussi aux avec avez avons c'est ce ces cette dans de des donc du elle en est et il je "
    "j'ai la le les leur mais ne nos notre nous on ou par pas plus pour que qui sa se sera ses si "
    "son sont sur très un une vos votre vous y à été être",
    "es": "a al como con cuando de del el ella en es esta este esto está están fue ha han hay la las le "
    "lo los me mi muy más no nos nuestro o para pero por que se ser será si sin sobre su sus "
    "también te tu un una usted y ya",
    "pt": "a ao as com como da das de do dos e ele em essa esse esta este está foi isso já mais mas muito "
    "na no nosso não o os ou para pela pelo por que se ser será seu sua são também um uma você é",
    "it": "a abbiamo al alla anche che ci come con da dal dei del della di e gli ha i il in la le lo ma "
    "nel non o per più questa questo sarà se si sono stata stato su sua suo ti tua tuo un una è",
    "ca": "a al amb aquest aquesta de del el els en està ha i la les no per però que seu seva un una "
    "vostra és",
    "nl": "aan al als bij dan dat de deze die dit door een en er hebben heeft het ik in is je kan kunt "
    "maar met naar niet nog of om ons onze ook op te u uw van voor was we wij wordt zal zijn",
    "sv": "att av de den det din ditt du en ett från för har i inte jag kan med men och om på som till vi är",
    "da": "af at de den der det din dit du en er et for fra har i ikke jeg kan med men og på som til vi",
    "no": "at av de den det din ditt du en er et for fra har i ikke jeg kan med men og på som til vi å",
    "fi": "ei että ja jos kanssa kuin kun me mutta myös niin olen oli on ovat se sinun tai tämä voit",
    "pl": "a aby ale bardzo będzie czy dla do i jak jest jeśli już lub na nie o od oraz po przez się są "
    "to w z że",
    "cs": "a aby ale bude byl byla do jako je jsem jsme jsou k na nebo o pro s se to už v vaše vám z že",
    "tr": "ama ancak ben bir biz bu da daha de değil en gibi ile için kadar mi mı olan olarak siz ve veya "
    "çok şu",
    "id": "ada adalah akan anda atau dalam dan dari dengan di ini itu jika juga kami ke pada saya sudah "
    "telah tidak untuk yang",
    "vi": "bạn cho chúng các có của không khi là một này sẽ trong tôi và với đã được để",
    "ru": "а бы будет был была в вам вас ваш ваша вы да для до его если же за и из или к как мы на не но "
    "о он от очень по с так также то у уже что чтобы это я",
    "uk": "а або але буде в вам вас ваш ваше ви вже від для до дуже з за ми на не також та у це що я як "
    "якщо є і",
    "ar": "أن أنا أنت أو أي إذا إلى إن التي الذي الى ان او بعد به بها بين تم ثم جدا حتى ذلك سوف سيتم على "
    "عن عند غير فقط في قبل قد كان كل كما لا لقد لك لكن لم لن له ما مع من نحن هذا هذه هل هناك هو هي "
    "و وقد يتم أيضا",
    "fa": "آن از است اگر اما این با برای به تا در را شد شده شما ما من می که هم و یا یک",
    "ur": "آپ اور اس ایک بھی سے میں نہیں نے پر کا کو کی کے گا گی گیا ہم ہو ہے ہیں یہ",
    "hi": "अगर अपना अपनी अपने अब आप आपका आपकी आपके आपको इस इसे उस एक और कर करने करें का कि किया की कुछ के "
    "को गई गए गया जब जा जाएगा जाएगी जो तक तो था थी थे दिया नहीं ने पर बहुत भी मुझे में मैं यदि यह "
    "या रहा रही रहे लिए लेकिन वह सकता सकते साथ से हम हमारे हमें ही हुआ हूँ हूं है हैं हो होगा",
    "mr": "आणि आम्ही आहे आहेत करा तुमचा तुमची तुमच्या तुम्ही नाही पण मी या हा ही हे होईल",
    "ko": "것 것을 그 그리고 그러나 더 등 또는 및 수 이 있는 있습니다 저희 하지만 합니다",
}
# These are words with a meaning in English or German.
_HOMONYMS = frozenset({"dos", "men", "pro", "son", "till", "van"})
_STOP_WORDS = frozenset(" ".join(_STOP_WORDS_BY_LANGUAGE.values()).split()) - _HOMONYMS

_NEGATIONS = frozenset(
    {"no", "not", "cannot", "can't", "can’t", "won't", "won’t", "nicht", "kein", "keine", "pas", "não", "non"}
    | {"niet", "nie", "не", "नहीं", "لا", "لن", "لم", "غير"}
)

# Chinese particles and pronouns. Japanese writes its grammar in hiragana.
_STOP_CHARACTERS = frozenset(
    "的了是在和与及或也就都而我你您他她它们这那个吗呢吧啊把被将很于之其为会已有們這個嗎將為會與"
)
_THAI_STOP_WORDS = (
    "และ",
    "ของ",
    "ที่",
    "ได้",
    "ให้",
    "ครับ",
    "ค่ะ",
    "คะ",
    "จะ",
    "ใน",
    "เป็น",
    "แล้ว",
    "การ",
    "คุณ",
    "เรา",
    "นะ",
)

_IDEOGRAPHS = "\u3005\u3041-\u30fa\u30fc\u3400-\u9fff"
# Thai, Lao, Myanmar and Khmer.
_UNSPACED_ALPHABETS = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3"
_UNSPACED = _IDEOGRAPHS + _UNSPACED_ALPHABETS
# \w leaves out the vowel marks of Hebrew, Arabic and the Indic scripts.
_MARKS = "\u0300-\u036f\u05b0-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u200c"
_LETTER = rf"(?:[^\W{_UNSPACED}]|[{_MARKS}])"
_LETTERS = rf"(?:[^\W{_UNSPACED}]++|[{_MARKS}]++)++"
_WORD = rf"{_LETTERS}(?:['’-]{_LETTERS})*+"

LETTER = re.compile(_LETTER)
UNSPACED = re.compile(f"[{_UNSPACED}]")
# A word, or one character of a script without spaces.
TOKEN = re.compile(rf"{_WORD}|[{_UNSPACED}]")
_WORD_OR_BREAK = re.compile(rf"{_WORD}|[^\w ]|[{_UNSPACED}]+")
_IDEOGRAPH_RUN = re.compile(f"[{_IDEOGRAPHS}]{{2,}}")
_ALPHABET_RUN = re.compile(f"[{_UNSPACED_ALPHABETS}]{{5,}}")
_THAI_STOP_WORD = re.compile("|".join(_THAI_STOP_WORDS))
SENTENCE_END = re.compile(r"[.!?]\s+|[\n。！？।؟]\s*")


def is_stop_word(word: str) -> bool:
    """Whether a lower-case word says too little to be a finding."""
    if word.replace("’", "'") in _STOP_WORDS or word.isdigit():
        return True
    # In an alphabet with capitals, two letters are hardly ever a word with a meaning of its own.
    return len(word) == 1 or (len(word) == 2 and word.islower())


def terms_in(text: str) -> set[str]:
    """Gives a lower-case text's words and pairs of words, without the stop words.

    Where no spaces show the words, two ideographs or five letters in a row stand in for one.
    """
    tokens = _WORD_OR_BREAK.findall(text)
    content = {token for token in set(tokens) if _has_meaning(token)}
    # "30 days" and "not eligible" say something of their own, and "the parcel" does not.
    paired = content | {token for token in set(tokens) if token.isdigit() or token in _NEGATIONS}
    terms = content | {
        f"{first} {second}"
        for first, second in pairwise(tokens)
        if first in paired and second in paired and (first in content or second in content)
    }
    if not text.isascii():
        for run in _IDEOGRAPH_RUN.findall(text):
            terms.update(filter(_ideographs_have_meaning, _slices(run, 2)))
        for run in _ALPHABET_RUN.findall(_THAI_STOP_WORD.sub(" ", text)):
            terms.update(_slices(run, 5))
    return terms


def position_of(phrase: str, text: str) -> int:
    """Finds where the phrase first stands as whole words, or gives -1."""
    start = text.find(phrase)
    while start >= 0:
        if not _splits_word(text, start) and not _splits_word(text, start + len(phrase)):
            break
        start = text.find(phrase, start + 1)
    return start


def _splits_word(text: str, position: int) -> bool:
    return bool(position and LETTER.match(text, position - 1) and LETTER.match(text, position))


def _slices(run: str, length: int) -> set[str]:
    return {run[start : start + length] for start in range(len(run) - length + 1)}


@lru_cache(maxsize=65_536)
def _has_meaning(token: str) -> bool:
    return bool(LETTER.match(token)) and not is_stop_word(token)


@lru_cache(maxsize=65_536)
def _ideographs_have_meaning(pair: str) -> bool:
    is_hiragana = all("\u3041" <= character <= "\u309f" for character in pair)
    return not is_hiragana and _STOP_CHARACTERS.isdisjoint(pair)
