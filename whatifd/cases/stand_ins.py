"""Made-up values of the same form, to take the place of keys, e-mail addresses and long numbers."""

import re
from collections.abc import Collection, Iterator
from random import Random

from whatifd.report.masking import EMAIL, keys_in, replace_numbers

_LONGEST_COUNTRY_CODE = 3
_NO_SECRETS = ("null", "none", "true", "false")


def private_values(text: str) -> Iterator[str]:
    """Each in one spelling: an address in lower case, and a number as its digits without leading zeros."""
    yield from (key for key in keys_in(text) if key.lower() not in _NO_SECRETS)
    yield from map(_address, EMAIL.findall(text) if "@" in text or "%40" in text else ())
    numbers: list[str] = []

    def note(number: str) -> str:
        numbers.append(_digits(number))
        return number

    replace_numbers(text, note)
    yield from filter(None, numbers)


class StandIns:
    """Gives each value a stand-in of its own, which is not computed from it, however it is spelt."""

    def __init__(self, values: Collection[str], seed: str) -> None:
        self._random, self._numbers = Random(seed), dict[str, str]()
        for digits in sorted(filter(str.isdecimal, values), key=len):
            self._numbers[digits] = self._number_for(digits, values)
        others = [value for value in values if not value.isdecimal()]
        self._addresses = {v: f"user{n}@example.com" for n, v in enumerate(filter(_is_address, others), 1)}
        self._keys = {v: f"MASKED{n}" for n, v in enumerate(others, 1) if not _is_address(v)}
        # A short one, such as a PIN, is no number to the patterns.
        self._keys |= self._numbers
        words = "|".join(map(re.escape, sorted(self._keys, key=len, reverse=True))) or "(?!)"
        self._key = re.compile(rf"(?<![A-Za-z0-9])(?:{words})(?![A-Za-z0-9])")

    def put_into(self, text: str) -> str:
        if "@" in text or "%40" in text:
            text = EMAIL.sub(lambda found: self._address_for(found[0]), text)
        text = replace_numbers(text, self._in_the_form_of)
        return self._key.sub(lambda found: self._keys[found[0]], text)

    def _address_for(self, written: str) -> str:
        address = self._addresses.get(_address(written), written)
        quote = "'" if written.startswith("'") and address != written else ""
        return quote + (address if "@" in written else address.replace("@", "%40"))

    def _in_the_form_of(self, written: str) -> str:
        if not (digits := self._numbers.get(_digits(written))):
            return written
        made_up = iter(digits.zfill(sum(map(str.isdecimal, written))))
        return re.sub(r"\d", lambda _: next(made_up), written)

    def _number_for(self, digits: str, taken: Collection[str]) -> str:
        """An agent may add a country code to the number that it was given, so that code stays."""
        for size in range(1, _LONGEST_COUNTRY_CODE + 1):
            if digits[size:] in self._numbers:
                return digits[:size] + self._numbers[digits[size:]]
        for _ in range(100):
            number = str(self._random.randrange(10 ** (len(digits) - 1), 10 ** len(digits)))
            if number not in taken and number not in self._numbers.values():
                break
        return number


def _address(written: str) -> str:
    return written.lower().replace("%40", "@").lstrip("'")


def _is_address(value: str) -> bool:
    return bool(EMAIL.fullmatch(value)) and value == _address(value)


def _digits(written: str) -> str:
    return re.sub(r"\D", "", written).lstrip("0")
