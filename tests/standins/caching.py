"""The Anthropic stand-in, billing prompt caching by the rules in Anthropic's documentation."""

import json
from hashlib import sha256

from tests.standins.anthropic import Anthropic, error
from tests.standins.server import Reply

MOST_MARKS, LOOKS_BACK, CHARACTERS_PER_TOKEN = 4, 20, 4
# For a token, as a multiple of the price of plain input.
WRITE, READ, OUTPUT = 1.25, 0.1, 5


def _blocks(body):
    """In the order in which a prefix is formed."""

    def of(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else content or []

    yield from body.get("tools") or ()
    yield from of(body.get("system"))
    for message in body["messages"]:
        yield from (block | {"role": message["role"]} for block in of(message["content"]))


class CachingAnthropic(Anthropic):
    """A prefix can be read once the request that wrote it is answered. `bills` has each call's usage."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.bills, self._cached = [], set()

    def cost(self, wanted=lambda body: True):
        """In tokens of plain input."""
        prices = {
            "input_tokens": 1,
            "cache_creation_input_tokens": WRITE,
            "cache_read_input_tokens": READ,
            "output_tokens": OUTPUT,
        }
        return sum(
            usage[kind] * prices[kind] for body, usage in self.bills if wanted(body) for kind in prices
        )

    def handle(self, request):
        body = request.json
        shortest = 4096 if "haiku" in body["model"] else 1024
        prefixes, marks, running, size = [], [], sha256(body["model"].encode()), 0
        for block in _blocks(body):
            plain = json.dumps({key: value for key, value in block.items() if key != "cache_control"})
            running.update(plain.encode())
            size += len(plain)
            prefixes.append((running.hexdigest(), size // CHARACTERS_PER_TOKEN))
            marks += [len(prefixes)] if block.get("cache_control") else []
        marks += [len(prefixes)] if body.get("cache_control") else []
        if len(marks) > MOST_MARKS:
            return error(400, message="A maximum of 4 blocks with cache_control may be provided.")
        reachable = [prefix for end in marks for prefix in prefixes[max(end - LOOKS_BACK, 0) : end]]
        read = max((tokens for key, tokens in reachable if key in self._cached), default=0)
        written = dict(prefixes[end - 1] for end in marks if prefixes[end - 1][1] >= shortest)
        reply = super().handle(request)
        if isinstance(reply, Reply) and reply.status == 200 and isinstance(reply.body, dict):
            self._cached.update(written)
            cached = max([read, *written.values()])
            reply.body["usage"] |= {
                "input_tokens": prefixes[-1][1] - cached,
                "cache_creation_input_tokens": cached - read,
                "cache_read_input_tokens": read,
            }
            self.bills.append((body, reply.body["usage"]))
        return reply
