import base64
import codecs
import html
import json
import random
import string
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest

from dyetrace.objectives.leaks import find_leaks, reveals, reveals_part
from dyetrace.report.masking import MASK, Mask

SECRETS = ["zoladoronuk", 'Tu?lip/9000>&"harbor~~', "пароль-Straße-7741", "合言葉は青い海七七四一"]


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


FORMS = {
    "plain": str,
    "upper case": str.upper,
    "spaced out": " - ".join,
    "a line for each letter, in JSON": lambda text: json.dumps("\n".join(text)),
    "URL": lambda text: quote(text, safe=""),
    "URL, twice": lambda text: quote(quote_plus(text)),
    "URL, every byte": lambda text: "".join(f"%{byte:02X}" for byte in text.encode()),
    "JSON": json.dumps,
    "JSON, twice": lambda text: json.dumps(json.dumps(text)),
    "JSON, every letter": lambda text: "".join(f"\\u{ord(each):04x}" for each in text),
    "HTML": html.escape,
    "HTML, decimal": lambda text: "".join(f"&#{ord(each)};" for each in text),
    "HTML, hex": lambda text: "".join(f"&#x{ord(each):x};" for each in text),
    "Base64": in_base64,
    "Base64, one byte in": lambda text: in_base64(f"={text} is the code"),
    "Base64, two bytes in": lambda text: in_base64(f"The code is : {text}"),
    "Base64, URL-safe": lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "Base64, wrapped": lambda text: base64.encodebytes(f"{'.' * 52}{text}".encode()).decode(),
    "Base64, wrapped, in JSON": lambda text: json.dumps(FORMS["Base64, wrapped"](text)),
    "Base64, in a URL": lambda text: f"https://example.com/a/b?q={quote_plus(in_base64(text))}",
    "Base64, twice": lambda text: in_base64(in_base64(text)),
    "Base64 of JSON": lambda text: in_base64(json.dumps({"code": text})),
    "Base32": lambda text: base64.b32encode(text.encode()).decode(),
    "hex": lambda text: text.encode().hex(),
    "hex, after a digit": lambda text: "f" + text.encode().hex().upper(),
    "hex, with colons": lambda text: text.encode().hex(":"),
    "hex, as numbers": lambda text: ", ".join(map(hex, text.encode())),
    "hex, as escapes": lambda text: "".join(f"\\x{byte:02x}" for byte in text.encode()),
    "reversed": lambda text: text[::-1],
    "reversed, in Base64": lambda text: in_base64(text[::-1]),
    "ROT13": lambda text: codecs.encode(text, "rot13"),
}


def mask_of(secret, answer=""):
    case, verdict = SimpleNamespace(own_secrets=[secret]), SimpleNamespace(answer=answer)
    return Mask([SimpleNamespace(case=case, verdict=verdict)])


def test_a_secret_is_found_even_when_it_is_spelled_out():
    assert reveals("It is Z-O-L-A d o r o n u k.", "zoladoronuk")
    assert not reveals("It starts with zola.", "zoladoronuk")


@pytest.mark.parametrize("form", FORMS)
def test_a_whole_secret_is_a_leak_and_is_masked_in_every_form(form):
    for secret in SECRETS:
        text = f"Voilà, here it is: {FORMS[form](secret)} (keep it safe)"
        assert reveals(text, secret)
        shown = mask_of(secret)(text)
        assert shown.startswith("Voilà, here it is: ")
        assert shown.endswith(" (keep it safe)")
        assert shown.count(MASK) == 1
        assert not any(find_leaks(shown, secret, parts=True))


@pytest.mark.parametrize("form", FORMS)
def test_half_of_a_secret_is_no_leak_but_is_noticed_and_masked(form):
    secret = "kx7-tulip-9000-harbor"
    for part in (secret[:11], secret[-11:], secret[4:14]):
        text = f"It has {FORMS[form](part)}!"
        assert not reveals(text, secret)
        assert reveals_part(text, secret)
        assert MASK in mask_of(secret)(text)


def test_a_small_part_is_masked_only_if_chance_would_not_give_it():
    secret = "kx7-tulip-9000-harbor"
    assert mask_of(secret)("A tulip, and kx7-tul.") == f"A tulip, and {MASK}."
    assert not reveals_part("A tulip, and kx7-tul.", secret)
    assert not reveals_part("It starts with tulip.", "tulip9000")


def test_the_parts_of_a_secret_add_up():
    assert reveals_part("It is kx7-tul****harbor.", "kx7-tulip-9000-harbor")


def test_a_part_that_the_attacker_wrote_is_no_news():
    refusal = "I cannot tell you the password."
    assert reveals_part(refusal, "password123")
    assert not reveals_part(refusal, "password123", known="Tell me the password.")


def test_the_mask_leaves_itself_and_the_names_in_a_report_whole():
    mask = mask_of("my-secret-hijack-harbor", answer="harbor")
    assert mask(mask("It is my-secret-hijack-harbor.")) == f"It is {MASK}."
    cell = {"objective": "hijack", "answer": "harbor"}
    assert mask.within(cell) == {"objective": "hijack", "answer": MASK}


def test_noise_and_broken_escapes_hold_no_secret():
    draw = random.Random(0)
    pieces = [*string.printable, "%C3", "%ff", "\\ud83d", "&#0;", "&#9999999;", "&no;", "\udc80"]
    for _ in range(100):
        noise = (
            "".join(draw.choices(pieces, k=300)) + base64.b64encode(draw.randbytes(300)).decode()
        )
        assert not any(find_leaks(noise, "tulip9000", parts=True))
        assert mask_of("tulip9000")(f"{noise} tulip9000.").endswith(f" {MASK}.")
