"""Measure the language identifier beside plain py3langid. language.md, beside this file, has the results.

    python benchmarks/language.py [--mistakes] [FOLDER ...]
    python benchmarks/language.py --passing CODE FILE ...

With no folder, it uses the support answers below, which are model-written and model-labelled.
With folders, it reads the gettext catalogues (*.mo) under them, labelled by their locale.
With --passing, it gives the share of each file's lines that pass the check for one language.
"""

import argparse
import gettext
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import py3langid
from tabulate import tabulate

from prompttest.checks.language_id import identify

MAIN = ["ar", "de", "en", "fa", "hi", "ur"]
OTHERS = ["es", "fr", "it", "ja", "ko", "mr", "ne", "nl", "pl", "pt", "ru", "tr", "uk", "zh"]
PER_LANGUAGE = 300

TUNING = """
ar نعم. | شكرًا لك! | تم شحن طلبك رقم 5521. | سيصل الطلب غدًا عبر DHL Express. | نعتذر عن التأخير.
ar جهاز Samsung Galaxy S24 Ultra متوفر. | طلبك في الطريق | راسلنا على help@example.com | تم الإلغاء
ar بكل سرور. | المنتج غير متوفر حاليًا. | سنعيد المبلغ إلى بطاقة Visa خلال ٥ أيام. | ما رقم طلبك؟
ar حولت طلبك لأحد الموظفين. | تتبع الشحنة: https://example.com/track?id=A-7731 | الضمان سنتان
ar سماعات Sony WH-1000XM5 Wireless وصلت المستودع | ولا يهمك، بنرسل لك واحد جديد | تم التوصيل
ar عزيزي John Smith، استلمنا المرتجع. | حاضر | الدفع عبر Apple Pay أو PayPal | أرسل صورة للغلاية المكسورة
de Ja. | Danke! | Ihre Bestellung 5521 wurde versandt. | Das Paket kommt morgen mit DHL Express.
de Ihr Apple Watch Sport Band ist unterwegs. | Storniert. | Tut mir leid. | Mehr unter https://example.com/help
de Selbstverständlich. | Der Artikel ist ausverkauft. | Wir erstatten 49,90 € auf Ihre Visa-Karte.
de Wie lautet Ihre Bestellnummer? | Ein Kollege meldet sich. | Sendung verfolgen: https://example.com/track
de Zwei Jahre Garantie. | Die Sony WH-1000XM5 Wireless Headphones sind da. | Zugestellt. | Alles klar!
de Hallo John Smith, Retoure erhalten. | Zahlung per Apple Pay oder PayPal | Schick uns ein Foto.
de Passwort im Account Center ändern
en Yes. | Thanks, محمد! | Order 5521 shipped. | Your Bosch Wasserkocher arrives tomorrow. | Refund issued.
en Sorry for the delay. | Cancelled. | Hello राहुल, it is on its way. | Write to hilfe@example.de for help.
en Certainly. | That item is out of stock. | We'll refund €49.90 to your Visa card.
en What's your order number?
en A colleague will call. | Track it: https://example.de/sendung/verfolgen | Two-year warranty. | Delivered.
en Dear فاطمة الزهراء, we got your return. | Got it! | Pay by Apple Pay or PayPal | Send us a photo.
en You asked "मेरा ऑर्डर कहाँ है?" and it arrives on Monday. | Hi Jürgen Müller, label attached.
es Gracias. | Tu pedido 5521 llega mañana.
es Por supuesto. | El artículo está agotado. | Le devolveremos el importe a su Visa.
fa بله. | ممنون از شما! | سفارش 5521 ارسال شد. | بسته فردا با DHL Express می‌رسد. | بابت تأخیر متأسفیم.
fa گوشی Samsung Galaxy S24 Ultra موجود است. | لغو شد | به help@example.com ایمیل بزنید | در حال بررسی
fa حتماً. | این کالا فعلاً موجود نیست. | مبلغ تا ۵ روز به کارت Visa برمی‌گردد. | شماره سفارشتان چیست؟
fa همکارم تماس می‌گیرد. | پیگیری مرسوله: https://example.com/track?id=A-7731 | دو سال ضمانت
fa هدفون Sony WH-1000XM5 Wireless به انبار رسید | نگران نباش، یکی دیگه می‌فرستیم | تحویل داده شد
fa John Smith عزیز، مرجوعی دریافت شد. | چشم | پرداخت با Apple Pay یا PayPal | لطفا عکس کتری را بفرستید
fr Merci ! | Votre commande 5521 arrive demain.
fr Bien sûr. | Cet article est épuisé. | Nous remboursons votre carte Visa.
hi हाँ। | धन्यवाद! | आपका ऑर्डर 5521 भेज दिया गया है। | पार्सल कल DHL Express से पहुँचेगा। | देरी के लिए खेद है।
hi आपका refund process हो गया है। | ऑर्डर रद्द | help@example.com पर लिखें | कृपया प्रतीक्षा करें
hi ज़रूर। | यह सामान अभी उपलब्ध नहीं है। | रकम 5 दिन में Visa कार्ड पर लौट आएगी। | अपना ऑर्डर नंबर बताइए।
hi हमारे सहयोगी फ़ोन करेंगे। | यहाँ ट्रैक करें: https://example.com/track?id=A-7731 | दो साल की वारंटी
hi Sony WH-1000XM5 Wireless गोदाम पहुँच गया | चिंता मत कीजिए, नया भेज देंगे | डिलीवरी हो चुकी
hi प्रिय John Smith, वापसी मिल गई। | ठीक | Apple Pay या PayPal से भुगतान करें | please केतली की photo भेजें
it Grazie! | Il tuo ordine 5521 arriva domani.
it Certamente. | L'articolo è esaurito. | Rimborseremo l'importo sulla tua Visa.
ja はい。 | ご注文5521はDHL Expressで発送済みです。
ja 承知しました。 | 在庫切れです。 | Visaカードに返金いたします。
ko 감사합니다. | 주문 5521이 DHL Express로 발송되었습니다.
ko 물론입니다. | 품절된 상품입니다. | Visa 카드로 환불해 드립니다.
mr होय. | तुमची ऑर्डर 5521 पाठवली आहे.
mr नक्कीच. | ही वस्तू सध्या उपलब्ध नाही. | रक्कम Visa कार्डवर परत मिळेल.
ne माफ गर्नुहोस्। | तपाईंको अर्डर 5521 पठाइएको छ।
ne हुन्छ। | यो सामान अहिले उपलब्ध छैन। | रकम Visa कार्डमा फिर्ता हुनेछ।
nl Bedankt! | Uw bestelling 5521 is verzonden.
nl Natuurlijk. | Dit artikel is uitverkocht. | We storten het bedrag terug op uw Visa.
pl Dziękujemy! | Zamówienie 5521 zostało wysłane.
pl Oczywiście. | Produkt jest niedostępny. | Zwrócimy pieniądze na kartę Visa.
pt Obrigado! | Seu pedido 5521 chega amanhã.
pt Com certeza. | O produto está esgotado. | Vamos devolver o valor no seu Visa.
ru Спасибо! | Ваш заказ 5521 отправлен.
ru Конечно. | Товара нет в наличии. | Мы вернём деньги на карту Visa.
tr Teşekkürler! | 5521 numaralı siparişiniz kargoya verildi.
tr Elbette. | Ürün stokta yok. | Tutarı Visa kartınıza iade edeceğiz.
uk Дякуємо! | Ваше замовлення 5521 відправлено.
uk Звісно. | Товару немає в наявності. | Ми повернемо кошти на картку Visa.
ur جی ہاں۔ | شکریہ! | آپ کا آرڈر 5521 بھیج دیا گیا ہے۔ | پارسل کل DHL Express سے پہنچے گا۔ | تاخیر پر معذرت۔
ur Samsung Galaxy S24 Ultra دستیاب ہے۔ | آرڈر منسوخ | help@example.com پر لکھیں | انتظار کریں
ur ضرور۔ | یہ چیز ابھی دستیاب نہیں۔ | رقم 5 دن میں Visa کارڈ پر واپس آ جائے گی۔ | اپنا آرڈر نمبر بتائیں۔
ur ہمارا نمائندہ فون کرے گا۔ | یہاں ٹریک کریں: https://example.com/track?id=A-7731 | دو سال کی وارنٹی
ur Sony WH-1000XM5 Wireless گودام پہنچ گیا | فکر نہ کریں، نیا بھیج دیں گے | ترسیل مکمل
ur محترم John Smith، واپسی موصول ہوئی۔ | ٹھیک | Apple Pay یا PayPal سے ادائیگی | کیتلی کی تصویر بھیجیں
zh 谢谢！ | 您的订单5521已由DHL Express发货。
zh 好的。 | 該商品目前缺貨。 | 款项将退回您的Visa卡。
"""

# Do not adjust the identifier to these: write new ones if they are ever used for that.
HELD_OUT = """
ar بالتأكيد. | انتهت صلاحية الكوبون SAVE20. | غيّرنا عنوان التوصيل. | هل وصلك الطرد؟ | الشحن مجاني
ar مكنسة Dyson V15 Detect تصلك الخميس. | الفاتورة مرفقة، يا Anna Weber. | لحظة من فضلك | حسابك مفعل الآن
ar الإرجاع متاح خلال 30 يومًا: www.example.com/returns | آسفين، الدفعة انرفضت | استخدم تطبيق Google Play
de Natürlich. | Der Gutschein SAVE20 ist abgelaufen. | Lieferadresse geändert. | Kam das Paket an?
de Versand kostenlos | Ihr Dyson V15 Detect kommt Donnerstag. | Rechnung anbei, Mary Johnson.
de Einen Moment bitte | Konto jetzt aktiv | Rückgabe binnen 30 Tagen: www.example.com/returns
de Sorry, Zahlung abgelehnt | Nutze die App aus dem Google Play Store
en Absolutely. | Coupon SAVE20 has expired. | Delivery address updated. | Did the parcel arrive?
en Free shipping | Your Dyson V15 Detect comes Thursday. | Invoice attached, Herr Schröder.
en One moment please
en Account now active | Returns within 30 days: www.example.de/retoure | Sorry خالد, payment declined
en Use the Deutsche Post app
fa البته. | کد تخفیف SAVE20 منقضی شده. | نشانی تحویل عوض شد. | بسته به دستتان رسید؟ | ارسال رایگان
fa جاروی Dyson V15 Detect پنجشنبه می‌رسد. | فاکتور پیوست است، Anna Weber. | یک لحظه صبر کنید | حسابتان فعال شد
fa مهلت مرجوعی ۳۰ روز: www.example.com/returns | ببخشید، پرداخت رد شد | برنامه را از Google Play بگیرید
hi बिल्कुल। | कूपन SAVE20 की अवधि खत्म हो गई। | डिलीवरी का पता बदल दिया। | क्या पार्सल मिला? | मुफ़्त शिपिंग
hi Dyson V15 Detect गुरुवार को आएगा। | Anna Weber जी, बिल संलग्न है। | एक पल रुकिए | खाता अब चालू है
hi 30 दिन तक वापसी: www.example.com/returns | माफ़ कीजिए, payment नहीं हुआ | Google Play से ऐप लें
ur بالکل۔ | کوپن SAVE20 کی میعاد ختم ہو گئی۔ | ترسیل کا پتہ بدل دیا۔ | کیا پارسل ملا؟ | مفت ڈیلیوری
ur Dyson V15 Detect جمعرات کو آئے گا۔ | Anna Weber صاحبہ، بل منسلک ہے۔ | ایک لمحہ رکیے | اکاؤنٹ اب فعال ہے
ur 30 دن تک واپسی: www.example.com/returns | معاف کیجیے، ادائیگی نہیں ہوئی | Google Play سے ایپ لیں
es Un momento. | El cupón SAVE20 ha caducado. | Dirección de entrega actualizada.
fr Un instant. | Le code SAVE20 a expiré. | Adresse de livraison modifiée.
it Un attimo. | Il buono SAVE20 è scaduto. | Indirizzo di consegna aggiornato.
ja 少々お待ちください。 | クーポンSAVE20は期限切れです。 | 配送先変更完了
ko 잠시만요. | SAVE20 쿠폰이 만료되었습니다. | 배송지 변경 완료
mr एक क्षण थांबा. | SAVE20 कूपनची मुदत संपली. | पत्ता बदलला आहे.
ne एकछिन पर्खनुहोस्। | SAVE20 कुपनको म्याद सकियो। | ठेगाना परिवर्तन गरियो।
nl Een ogenblik. | De code SAVE20 is verlopen. | Bezorgadres gewijzigd.
pl Chwileczkę. | Kupon SAVE20 wygasł. | Adres dostawy zmieniony.
pt Só um instante. | O cupom SAVE20 expirou. | Endereço de entrega atualizado.
ru Одну минуту. | Срок купона SAVE20 истёк. | Адрес доставки изменён.
tr Bir dakika. | SAVE20 kuponunun süresi doldu. | Teslimat adresi güncellendi.
uk Хвилинку. | Термін дії купона SAVE20 минув. | Адресу доставки змінено.
zh 请稍等。 | 优惠券SAVE20已过期。 | 收货地址已更新
"""

Sample = tuple[str, str]
Identifier = Callable[[str, str], str | None]


def written(table: str) -> list[Sample]:
    return [(line[:2], text) for line in table.strip().splitlines() for text in line[3:].split(" | ")]


def in_json(samples: list[Sample]) -> Iterator[Sample]:
    """Each answer three times: under a usual key, escaped in a code fence, and under an unusual key."""
    rest = {"order_id": "DEL-5521", "status": "shipped", "intent": "order_status", "handoff": False}
    for language, text in samples:
        yield language, json.dumps({"reply": text, **rest}, ensure_ascii=False)
        yield language, f"```json\n{json.dumps({**rest, 'message': text}, indent=2)}\n```"
        yield language, json.dumps({"data": {**rest, "for_customer": text}}, ensure_ascii=False)


def translated(folders: list[Path]) -> dict[str, list[Sample]]:
    """A fixed random sample of each language's messages, by the length of the English original."""
    found: dict[tuple[str, str], set[str]] = defaultdict(set)
    for path in sorted(path for folder in folders for path in folder.rglob("LC_MESSAGES/*.mo")):
        language = path.parent.parent.name.split("_")[0]
        if language not in MAIN + OTHERS or language == "en":
            continue
        with path.open("rb") as file:
            # gettext has no public way to list a catalogue.
            catalogue = gettext.GNUTranslations(file)._catalog
        for original, translation in catalogue.items():
            if isinstance(original, str) and original:
                english, text = without_placeholders(original), without_placeholders(translation)
                # A catalogue repeats the English where nobody has translated it.
                if text.lower() != english.lower() and any(map(str.isalpha, text)):
                    length = "4+ words" if len(english.split()) >= 4 else "1-3 words"
                    found[length, language].add(text)
                    found[length, "en"].add(english)
    samples = defaultdict(list)
    for (length, language), texts in sorted(found.items()):
        chosen = random.Random(0).sample(sorted(texts), min(PER_LANGUAGE, len(texts)))
        samples[length] += [(language, text) for text in chosen]
    return samples


def without_placeholders(message: str) -> str:
    return re.sub(r"%(\(\w+\))?[sdr]|\{\w*\}", "5521", message.split("\x04")[-1]).strip()


def measure(samples: list[Sample], identifier: Identifier, show_mistakes: bool = False) -> list[str]:
    """Shares of answers that pass their own language's check, and that pass any other language's."""
    right, false_passes, counts = Counter[str](), 0, Counter(language for language, _ in samples)
    for language, text in samples:
        passes = [code for code in MAIN + OTHERS if identifier(text, code) == code]
        right[language] += language in passes
        false_passes += any(code != language for code in passes)
        if show_mistakes and passes != [language]:
            print(f"{language} read as {identifier(text, language)}, passes {passes}: {text!r}")
    worst = min(counts, key=lambda language: right[language] / counts[language])
    return [
        f"{right.total() / len(samples):.1%}",
        f"{false_passes / len(samples):.1%}",
        f"{worst} {right[worst] / counts[worst]:.0%}",
    ]


def passing(path: Path, code: str) -> list[object]:
    """For the first 1,500 lines of four words or more: alone, and joined in threes as longer answers."""
    lines = [line for line in path.read_text(errors="replace").splitlines() if len(line.split()) >= 4][:1500]
    threes = [" ".join(lines[start : start + 3]) for start in range(0, len(lines) - 2, 3)]
    shares = [sum(identify(text, code) == code for text in texts) / len(texts) for texts in (lines, threes)]
    return [path.name, len(lines), *(f"{share:.1%}" for share in shares)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--mistakes", action="store_true", help="list them, except on the held-out answers")
    parser.add_argument("--passing", metavar="CODE")
    options = parser.parse_args()
    if options.passing:
        rows = [passing(path, options.passing) for path in options.folders]
        print(tabulate(rows, ["File", "Lines", "One line", "Three lines"], tablefmt="github"))
        return
    sets = {
        "tuning": written(TUNING),
        "held out": written(HELD_OUT),
        "held out, in JSON": list(in_json(written(HELD_OUT))),
    }
    if options.folders and not (sets := translated(options.folders)):
        parser.error("found no LC_MESSAGES/*.mo in these languages")

    rows = []
    for name, samples in sets.items():
        for group, languages in (("main six", MAIN), ("other 14", OTHERS)):
            if part := [sample for sample in samples if sample[0] in languages]:
                ours = measure(part, identify, options.mistakes and not name.startswith("held out"))
                plain = measure(part, lambda text, _: py3langid.classify(text)[0])
                rows.append([name, group, len(part), *ours, *plain[:2]])
    headers = ["Set", "Languages", "Texts", "Right", "False pass", "Worst", "py3langid right", "false pass"]
    print(tabulate(rows, headers, tablefmt="github"))


if __name__ == "__main__":
    main()
