"""Telling an agent's main call, which the trace recorded, from its routers, guards and sub-agents."""

import re
from collections.abc import Collection, Mapping
from hashlib import blake2b

from whatifd.replay.case import without_numbers

_ALIKE = 0.5


class Roles:
    """What one variant's replays have shown of which system prompt is the main call's.

    A call must be placed before the later ones are known. So a replay guesses, and is made again where
    the whole of it shows that a guess was wrong.
    """

    def __init__(self) -> None:
        self._guesses: dict[bytes, bool] = {}
        self._minor: set[bytes] = set()

    def guess(self, prompt: str, recorded: str) -> bool:
        return self._guesses.get(_key(prompt, recorded), _likeness(prompt, recorded) >= _ALIKE)

    def is_minor(self, prompt: str, recorded: str) -> bool:
        """Whether it is known as a router's or a guard's, even in a replay that ends with it."""
        return _key(prompt, recorded) in self._minor

    def learn(
        self, replies: Mapping[str, str], recorded: str, answer: str, *, handing_off: Collection[str]
    ) -> dict[str, bool]:
        """Whether each prompt of a finished replay is the main one.

        `replies` has what the model said under each. One that hands off may answer another case itself.
        """
        if all(self.is_minor(prompt, recorded) for prompt in replies):
            return dict.fromkeys(replies, False)
        main: str | None = max(replies, key=lambda prompt: _likeness(prompt, recorded))
        if not recorded or _likeness(main or "", recorded) < _ALIKE:
            main = _source_of(answer, replies)  # The prompt was rewritten, or never recorded.
        for prompt in replies if main is not None else ():
            key = _key(prompt, recorded)
            self._guesses[key] = key == _key(main or "", recorded)
            self._minor.discard(key)
            if not (self._guesses[key] or prompt in handing_off):
                self._minor.add(key)
        return {prompt: self.guess(prompt, recorded) for prompt in replies}


def role_among(prompt: str, roles: Mapping[str, bool]) -> bool:
    """For a replay that is made again, whose prompts may hold other documents or times than at first."""
    nearest = prompt if prompt in roles else max(roles, key=lambda known: _likeness(prompt, known))
    return roles[nearest] and _likeness(prompt, nearest) >= _ALIKE


def _source_of(answer: str, replies: Mapping[str, str]) -> str | None:
    """The first prompt whose reply makes up the answer, or else is a part of it, since an agent may add."""
    said = _pairs(answer)
    shared = {prompt: len(said & _pairs(reply)) for prompt, reply in replies.items()}
    whole = (prompt for prompt in replies if shared[prompt] >= _ALIKE * max(len(said), 1))
    parts = [p for p, reply in replies.items() if shared[p] >= _ALIKE * max(len(_pairs(reply)), 3)]
    return next(whole, max(parts, key=shared.__getitem__, default=None))


def _key(prompt: str, recorded: str) -> bytes:
    """Dates and ids do not make another prompt."""
    text = without_numbers(f"{prompt}\0{recorded}")
    return blake2b(text.encode(errors="replace"), digest_size=16).digest()


def _likeness(one: str, other: str) -> float:
    a, b = _pairs(one), _pairs(other)
    return 2 * len(a & b) / (len(a) + len(b)) if a or b else 1


def _pairs(text: str) -> set[tuple[str, str]]:
    """Each word with the next. In scripts without spaces, a character counts as a word."""
    words = re.findall(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+", text.lower())
    return set(zip(words, words[1:] or [""], strict=False))
