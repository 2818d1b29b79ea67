"""Taking credentials and personal data out of text."""

import re
from collections.abc import Callable, Iterator

from whatifd.base.credentials import URL_PASSWORD

# Every match of _KEY holds one of these, and most prose holds none.
_KEY_HINT = re.compile(r"[-_]|\d[A-Za-z+/]|[A-Za-z+/]\d|AIza|A[KS]IA|eyJ|Bearer|Basic")
_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?"
    r"|(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:[spr]k[-_]|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|hf_|gsk_|lsv2_|npm_"
    r"|AIza|A[KS]IA|eyJ)[\w.-]{8,}"
    r"|(?:(?<=Bearer )|(?<=Basic ))(?=[A-Za-z]*[^A-Za-z\s])[\w.~+/=-]{12,}"
    r"|(?<![\w+/-])(?=[\w+/-]*[a-z])(?=[\w+/-]*[A-Z])(?=[\w+/-]*\d)[A-Za-z0-9+/]{32,}={0,2}"
)
_NAMED_KEY = re.compile(
    r"""((?:api[ _-]?key|access[ _-]?key|secret(?:[ _-]?key)?|token|passw(?:or)?d)"""
    r"""\\?["']?\s?[:=]\s?\\?["']?)[^\s"'\\,;&]{4,}""",
    re.IGNORECASE,
)
EMAIL = re.compile(r"(?<![\w.+'%-])[\w.+'%-]+(?:@|%40)[\w-]+(?:\.[\w-]+)+")
_NUMBER = re.compile(r"(?:(?<![A-Za-z\d_.])|(?<=\\[nt]))\+?\(?\d(?:[ .()/-]{0,2}\d){6,18}(?!\d)")
_DATE_OR_AMOUNT = re.compile(r"\d{4}[-/]\d\d[-/]\d\d(?: \d\d)?|\d\d[./-]\d\d[./-]\d{4}(?: \d\d)?|\d+\.\d+")


def mask_keys(text: str) -> str:
    """The text without what looks like a key or a password."""
    text = URL_PASSWORD.sub("[key]", text) if "@" in text else text
    text = _KEY.sub("[key]", text) if _KEY_HINT.search(text) else text
    return _NAMED_KEY.sub(r"\1[key]", text) if ":" in text or "=" in text else text


def mask(text: str) -> str:
    """The text without keys, e-mail addresses and phone numbers. Other long numbers go too."""
    text = mask_keys(text)
    text = EMAIL.sub("[email]", text) if "@" in text or "%40" in text else text
    return replace_numbers(text, lambda _: "[number]")


def keys_in(text: str) -> Iterator[str]:
    """What `mask_keys` takes out."""
    yield from URL_PASSWORD.findall(text) if "@" in text else ()
    yield from _KEY.findall(text) if _KEY_HINT.search(text) else ()
    yield from (found[0].removeprefix(found[1]) for found in _NAMED_KEY.finditer(text))


def replace_numbers(text: str, change: Callable[[str], str]) -> str:
    """The text with each phone number or other long number changed. Dates and amounts stay."""
    return _NUMBER.sub(lambda m: m[0] if _DATE_OR_AMOUNT.fullmatch(m[0]) else change(m[0]), text)
