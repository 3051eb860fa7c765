"""Converts English text to the symbol IDs that Grad-TTS was trained on."""

from __future__ import annotations

import re
import string
from collections.abc import Mapping
from pathlib import Path

import inflect
from anyascii import anyascii

from earmarkbench.errors import InputError

VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW"
CONSONANTS = "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH"
STRESSES = ("", "0", "1", "2")
PHONES = sorted([v + s for v in VOWELS.split() for s in STRESSES] + CONSONANTS.split())
CHARACTERS = "-!'(),.:;? " + string.ascii_uppercase + string.ascii_lowercase

# ID 0 is padding. The last ID is the blank, which is interleaved with all other symbols.
CHARACTER_IDS = {character: index for index, character in enumerate(CHARACTERS, 1)}
PHONE_IDS = {phone: index for index, phone in enumerate(PHONES, 1 + len(CHARACTERS))}
BLANK = 1 + len(CHARACTERS) + len(PHONES)

MAX_TEXT_LENGTH = 2000  # characters, because the encoder's attention is quadratic
MAX_NUMBER_DIGITS = 30  # inflect cannot name much larger numbers

ABBREVIATIONS = {
    "capt": "captain",
    "co": "company",
    "col": "colonel",
    "dr": "doctor",
    "drs": "doctors",
    "esq": "esquire",
    "ft": "fort",
    "gen": "general",
    "hon": "honorable",
    "jr": "junior",
    "lt": "lieutenant",
    "ltd": "limited",
    "maj": "major",
    "mr": "mister",
    "mrs": "misess",  # the spelling in the training data
    "rev": "reverend",
    "sgt": "sergeant",
    "st": "saint",
}

_INFLECT = inflect.engine()


def read_dictionary(path: Path) -> dict[str, str]:
    """Return a map from each lower-case CMUdict word to the phones of its first pronunciation."""
    entries = re.findall(r"^([A-Z']\S*)  (.+)$", path.read_text("latin-1"), re.MULTILINE)
    return {
        word.lower(): phones.strip()
        for word, phones in entries
        # Skip numbered alternative pronunciations, and the one entry with an invalid phone.
        if not word.endswith(")") and PHONE_IDS.keys() >= set(phones.split())
    }


def encode_text(text: str, dictionary: Mapping[str, str]) -> list[int]:
    """Return phone IDs for words in `dictionary` and letter IDs for others, with blanks between.

    As in training, a word adjacent to punctuation is not looked up.
    """
    normalized = normalize_text(text)
    if not re.search("[a-z]", normalized):
        raise InputError(f"text contains nothing pronounceable: {text!r}.")
    if len(normalized) > MAX_TEXT_LENGTH:
        raise InputError(
            f"text must have at most {MAX_TEXT_LENGTH} characters after normalisation, "
            f"got {len(normalized)}. Split it into shorter prompts."
        )
    symbols = []
    for word in re.split("( )", normalized):
        if word in dictionary:
            symbols += [PHONE_IDS[phone] for phone in dictionary[word].split()]
        else:
            symbols += [CHARACTER_IDS[letter] for letter in word if letter in CHARACTER_IDS]
    return [BLANK, *(symbol_id for symbol in symbols for symbol_id in (symbol, BLANK))]


def normalize_text(text: str) -> str:
    """Return `text` in lower-case ASCII, with numbers and abbreviations expanded to words."""
    text = anyascii(re.sub(r"£([\d,]*\d)", r"\1 pounds", text)).lower()
    text = re.sub(r"(?<=\d),+(?=\d)", "", text)
    text = re.sub(r"\$(?=\.?\d)(\d*)(?:\.(\d+))?", _expand_dollars, text)
    text = re.sub(r"(\d+)\.(\d+)", r"\1 point \2", text)
    text = re.sub(r"(\d+)(st|nd|rd|th)?", _expand_number, text)
    text = re.sub(r"\b([a-z]+)\.", lambda match: ABBREVIATIONS.get(match[1], match[0]), text)
    return " ".join(text.split())


def _expand_dollars(match: re.Match[str]) -> str:
    amounts = {"dollar": int(match[1] or 0), "cent": int(match[2] or 0)}
    parts = [f"{count} {unit}{'s' * (count > 1)}" for unit, count in amounts.items() if count]
    return ", ".join(parts) or "zero dollars"


def _expand_number(match: re.Match[str]) -> str:
    if len(match[1]) > MAX_NUMBER_DIGITS:
        raise InputError(
            f"A number in text must have at most {MAX_NUMBER_DIGITS} digits, got {len(match[1])}."
        )
    if match[2]:
        return str(_INFLECT.number_to_words(match[0]))
    number = int(match[1])
    if not 1000 < number < 3000 or 2000 <= number < 2010:
        return str(_INFLECT.number_to_words(str(number), andword=""))
    century, year = (str(_INFLECT.number_to_words(str(part))) for part in divmod(number, 100))
    if year == "zero":
        return f"{century} hundred"
    return f"{century} oh {year}" if number % 100 < 10 else f"{century} {year}"
