"""Set-ups that replay whole conversations, and the user that the stand-in model plays in them."""

import json

from tests.standins.anthropic import text
from whatifd.replay.conversations.user import END

CONFIG = {"target": {"fork": "conversation"}}
AXES = [
    ("builtin", "builtin", "cold", "clean"),
    ("builtin", "builtin", "resumed", "dirty"),
    ("function", "ref", "cold", "clean"),
    ("command", "replay", "cold", "dirty"),
    ("python", "ref", "warm", "dirty"),
    ("exec", "replay", "resumed", "clean"),
]


def is_for_the_user(body):
    return text(body["system"]).startswith("You play the user")


def user(body):
    """Goes through the recorded questions, whatever the answers."""
    given = json.loads(text(body["messages"][0]["content"]))
    recorded, asked = ([m["content"] for m in given[key] if m["role"] == "user"] for key in given)
    return [*recorded, END][len(asked)]
