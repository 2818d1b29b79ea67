"""Telling an agent's main call, which the trace recorded, from its routers, guards and sub-agents."""

import re
from collections.abc import Mapping

from whatifd.base.hashing import digest

_ALIKE = 0.5


class Roles:
    """What one variant's replays have shown of which system prompt is the main call's.

    A call must be placed before the later ones are known. So a replay guesses, and is made again where
    the whole of it shows that a guess was wrong.
    """

    def __init__(self) -> None:
        self._known: dict[str, bool] = {}

    def is_main(self, prompt: str, recorded: str) -> bool:
        return self._known.get(_key(prompt, recorded), _likeness(prompt, recorded) >= _ALIKE)

    def learn(self, replies: Mapping[str, str], recorded: str, answer: str) -> set[str]:
        """The main prompts of a finished replay. `replies` has what the model said under each prompt."""
        open_to_it = [prompt for prompt in replies if self._known.get(_key(prompt, recorded), True)]
        main = max(open_to_it, key=lambda prompt: _likeness(prompt, recorded), default=None)
        if main is None or _likeness(main, recorded) < _ALIKE:
            # The prompt was rewritten or never recorded, so go by the first reply that became the answer.
            main = next((p for p in open_to_it if _share_in(answer, replies[p]) >= _ALIKE), None)
        for prompt in replies if main is not None else ():
            self._known.setdefault(_key(prompt, recorded), _key(prompt, recorded) == _key(main, recorded))
        return {prompt for prompt in replies if self.is_main(prompt, recorded)}


def _key(prompt: str | None, recorded: str) -> str:
    """Dates and ids do not make another prompt."""
    return digest([re.sub(r"\w*\d\w*", "0", text or "") for text in (prompt, recorded)])


def _likeness(one: str, other: str) -> float:
    a, b = _pairs(one), _pairs(other)
    return 2 * len(a & b) / (len(a) + len(b)) if a or b else 1


def _share_in(part: str, whole: str) -> float:
    """The lesser text's share in the other, since an agent may add to a reply or take one field of it."""
    a, b = _pairs(part), _pairs(whole)
    return len(a & b) / max(min(len(a), len(b)), min(len(a), 3), 1)


def _pairs(text: str) -> set[tuple[str, str]]:
    """Each word with the next. In scripts without spaces, a character counts as a word."""
    words = re.findall(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+", text.lower())
    return set(zip(words, words[1:] or [""], strict=False))
