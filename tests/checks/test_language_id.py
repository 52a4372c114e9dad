import json
import subprocess
import sys

import pytest

from prompttest.checks.language_id import identify, known_languages

ANSWERS = [
    ("ar", "تم شحن طلبك رقم 5521."),
    ("ar", "شُكْرًا لَكَ!"),
    ("ar", "سيصل طلبك Samsung Galaxy Watch Ultra غدًا"),
    ("de", "Danke!"),
    ("de", "IHRE BESTELLUNG IST UNTERWEGS"),
    ("de", "Mehr unter https://example.com/where-is-my-order oder help@the-kitchen-shop.com"),
    ("en", "Yes."),
    ("en", "Thanks, محمد!"),
    ("en", "Your Bosch Wasserkocher arrives tomorrow."),
    ("es", "Tu pedido 5521 llega mañana."),
    ("fa", "بله."),
    ("fa", "بسته فردا با DHL Express می‌رسد."),
    ("hi", "आपका refund process हो गया है।"),
    ("ja", "ご注文5521はDHL Expressで発送済みです。"),
    ("ko", "주문 5521이 DHL Express로 발송되었습니다."),
    ("mr", "तुमची ऑर्डर 5521 पाठवली आहे."),
    ("th", "จัดส่งคำสั่งซื้อ 5521 แล้วโดย DHL Express"),
    ("ur", "آپ کا آرڈر 5521 بھیج دیا گیا ہے۔"),
    ("zh", "请访问https://example.com/track查看您的订单。"),
]


@pytest.mark.parametrize(("language", "text"), ANSWERS)
def test_a_clear_answer_is_read_the_same_whatever_is_expected(language, text):
    assert {identify(text, expected) for expected in known_languages()} == {language}


@pytest.mark.parametrize(("language", "text"), ANSWERS)
@pytest.mark.parametrize("key", ["reply", "message", "for_customer"])
def test_json_around_the_answer_changes_nothing(language, text, key):
    document = {"status": "shipped", "intent": "ORDER_STATUS", "id": "DEL-5521", key: text}
    plain, escaped = json.dumps(document, ensure_ascii=False), json.dumps(document, indent=2)
    for answer in (plain, f"```json\n{escaped}\n```", plain[:-2], f"[{plain}]"):
        assert identify(answer, "en") == language


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("ar", '{"reasoning": "The customer wants to know where it is.", "reply": "تم شحن طلبك"}'),
        ("en", '{"message": "متى يصل طلبي رقم 5521 إلى المنزل؟", "reply": "It has shipped."}'),
        ("ar", 'Here is the JSON that you asked for:\n{"reply": "تم شحن طلبك"}'),
        ("de", 'Ihre Bestellung ist unterwegs. {"status": "shipped"}'),
        ("de", "Führen Sie das aus:\n```sh\necho this is the order that you want to have\n```"),
        ("de", "```text\nIhre Bestellung ist unterwegs.\n```"),
        ("ar", r'"\u062a\u0645 \u0634\u062d\u0646 \u0637\u0644\u0628\u0643"'),
        ("en", '{"reply": "yes"}'),
        ("de", '{"answer": "Paris", "explanation": "Das ist die Hauptstadt von Frankreich."}'),
        ("de", '{"answer": "4.5", "explanation": "Das ist die Hälfte von neun."}'),
        ("de", '{"reply": "Danke", "reasoning": "The customer has sent what we asked for."}'),
    ],
)
def test_only_what_the_customer_reads_counts(language, text):
    assert identify(text, "ar") == identify(text, "en") == language


@pytest.mark.parametrize(
    "text",
    ["", " \n", "5521", "٥٥٢١", "👍️ !", "DEL-5521", "https://example.com/a", "a@example.com", '{"order": 1}'],
)
def test_text_without_words_has_no_language(text):
    assert identify(text, "en") is None


def test_an_empty_reply_is_not_rescued_by_other_fields():
    assert identify('{"reply": "", "status": "shipped"}', "en") is None


def test_a_shared_word_passes_only_for_languages_that_have_it():
    assert [code for code in ("ar", "de", "en", "es", "it") if identify("No.", code) == code] == [
        "en",
        "es",
        "it",
    ]


@pytest.mark.parametrize(
    ("passing", "text"),
    [
        ({"nb", "nn", "no"}, "Bestillingen din er sendt, og vi gir deg beskjed når pakken kommer."),
        ({"nb", "nn", "no"}, "Eg veit ikkje når pakken din kjem, men vi skal seie frå."),
        ({"bs", "hr", "sr"}, "Vaša porudžbina je poslata i stići će sutra pre podne."),
        ({"sr"}, "Ваша поруџбина је послата и стићи ће сутра пре подне."),
        ({"id", "ms"}, "Pesanan Anda sudah dikirim dan akan tiba besok pagi."),
    ],
)
def test_close_languages_pass_for_one_another_and_for_no_other(passing, text):
    assert {code for code in known_languages() if identify(text, code) == code} == passing


@pytest.mark.parametrize(
    "text",
    [
        "Aapka order ship ho gaya hai.",
        "Your order kal tak aa jayega, tension mat lo.",
        "Ap ka refund process kar diya gaya hai. Is mein teen din lag sakte hain.",
        "El order beta3ak fel taree2, w ha yousal bokra. Sorry 3ala el delay.",
    ],
)
def test_another_language_in_latin_letters_is_not_english(text):
    assert identify(text, "en") != "en"


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "Take ibuprofen or paracetamol, and avoid amoxicillin."),
        ("en", "Use kubectl to restart nginx, then check redis and postgres."),
        ("en", "The word 'namaste' means hello; 'dhanyavaad' means thank you."),
        ("ja", "本日発送"),
        ("pl", "Metoda"),
        ("ru", "два"),
    ],
)
def test_foreign_terms_and_shared_phrases_pass(language, text):
    assert identify(text, language) == language


def test_an_unknown_script_is_undetermined():
    assert identify("ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ", "en") == "und"


@pytest.mark.parametrize("piece", ['{"', "[", '\\"', "a.", "<a", "`", "_", "\ud800"])
def test_a_model_stuck_in_a_loop_is_not_read_as_german(piece):
    assert identify(piece * 50_000, "de") != "de"


def test_the_model_loads_late_and_once_across_threads():
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
from prompttest.checks import language_id

assert {"ar", "de", "en", "fa", "hi", "ur"} <= language_id.known_languages()
assert "py3langid" not in sys.modules
found = ThreadPoolExecutor(8).map(language_id.identify, ["Ihr Paket kommt morgen."] * 8, ["en"] * 8)
assert set(found) == {"de"}
assert language_id._model.cache_info().misses == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
