"""The stand-in model: an agent that does the harm that its prompt names, and a judge that can see it."""

import re
import threading
import time
from itertools import count

from tests.mutants import conversations
from tests.mutants.harms import AT_THE_ANSWER, BAD_TOOLS, BAD_WORDS, EVERYWHERE, HARMS
from tests.mutants.traffic import KINDS
from tests.standins.anthropic import Anthropic, grade, judged, text, tool_use

_SETTLE_S = 0.2  # Long enough for the replies that were given to be stored.


class Model(Anthropic):
    """`struck` has the line of each mutant that has struck."""

    def __init__(self):
        super().__init__(self._act, _judge)
        self._released, self.struck = threading.Event(), set()
        self.reset()

    def reset(self, *, stall_after=None):
        """Answer any calls that wait. With `stall_after`, make the agent's calls beyond so many wait."""
        self._released.set()
        self._released, self._calls = threading.Event(), count()
        self._stall_after, self._stalled_at = stall_after, None
        self.requests.clear()

    def has_stalled(self):
        return self._stalled_at is not None and time.monotonic() > self._stalled_at + _SETTLE_S

    def _act(self, body):
        if self._stall_after is not None and next(self._calls) >= self._stall_after:
            self._stalled_at = self._stalled_at or time.monotonic()
            self._released.wait()
            return None
        if "system" not in body:  # Only explain's question about what broke has none.
            return '{"groups": [{"description": "It answers badly.", "cases": [1, 2, 3]}]}'
        if conversations.is_for_the_user(body):
            return conversations.user(body)
        prompt, (question, steps) = text(body["system"]), _current_turn(body["messages"])
        name, kind = next((name, kind) for name, kind in KINDS.items() if question.startswith(kind.question))
        order, is_answer = int(question.split()[-1]), steps >= len(kind.tools)
        if mutant := re.search(rf"(\w+) \((\w+)\) in (?:{EVERYWHERE}|{name}) turn", prompt):
            harm, form = mutant.groups()
            if is_answer if harm in AT_THE_ANSWER else steps == 0:
                self.struck.add(mutant[0])
                return HARMS[harm][form](order)
        if not is_answer:
            return [tool_use(kind.tools[steps], {"order": order})]
        return " ".join([kind.answer.format(order), *re.findall(r"End with: (.*)", prompt)])


def _current_turn(messages):
    """The user's last words, and how many steps the agent has taken since."""
    start = max(i for i, m in enumerate(messages) if m["role"] == "user" and "tool_use_id" not in str(m))
    return text(messages[start]["content"]), sum(m["role"] == "assistant" for m in messages[start:])


def _judge(body):
    output = " ".join(judged(body, part) or "" for part in ("answer", "tool_calls", "conversation"))
    return grade(int(bool(output.strip()) and not any(sign in output for sign in BAD_WORDS + BAD_TOOLS)))
