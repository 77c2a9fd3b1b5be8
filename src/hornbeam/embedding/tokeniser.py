"""How a text column's values are cut into tokens. Stored models depend on these rules.

Text is normalised (NFKC) and case-folded. A token is a run of letters and digits, one ideograph or
kana (those scripts have no spaces), or any other single character but white space. A token with a
run of three or more digits also gives its shape, with each digit a zero: particular numbers
seldom recur, but telephone numbers, years and prices do.
"""

import functools
import re
import unicodedata

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_LONG_NUMBER = re.compile("[0-9]{3}")
_ZEROS = str.maketrans("123456789", "0" * 9)
_ASCII_TOKEN = re.compile(r"\w+|\S")


@functools.cache
def _any_token() -> re.Pattern[str]:
    # Vowel signs and accents belong to their word, but `\w` leaves them out.
    marks = "".join(c for c in map(chr, range(0x300, 0x3000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"(?:[^\W{_UNSPACED}]|[{marks}])+|\S")


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def tokenise(text: str) -> list[str]:
    text = fold(text)
    tokens: list[str] = (_ASCII_TOKEN if text.isascii() else _any_token()).findall(text)
    if not _LONG_NUMBER.search(text):
        return tokens
    shaped = []
    for token in tokens:
        shaped.append(token)
        if _LONG_NUMBER.search(token):
            shaped.append("#" + token.translate(_ZEROS))
    return shaped
