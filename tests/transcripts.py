"""A model that repeats recorded conversations."""

import json

from tests.standins.anthropic import text, tool_use


def repeater(conversations):
    """A model that does what the recording did after the same user messages and number of steps."""
    actions = {}
    for messages in conversations:
        said, steps = (), 0
        for message in messages:
            if message["role"] == "user":
                said = (*said, message["content"].strip())
            elif message["role"] == "assistant":
                actions.setdefault((said, steps), []).append(message)
                steps += 1

    def agent(body):
        turns = body["messages"]
        said = tuple(
            text(m["content"]).strip() for m in turns if m["role"] == "user" and "tool_use_id" not in str(m)
        )
        action, *others = actions.get(
            (said, sum(m["role"] == "assistant" for m in turns)), [{"content": "Done."}]
        )
        calls = [c["function"] for c in action.get("tool_calls") or ()]
        if any([c["function"] for c in other.get("tool_calls") or ()] != calls for other in others):
            return "Trials that differ from here cannot be told apart."
        return [tool_use(call["name"], json.loads(call["arguments"])) for call in calls] or action["content"]

    return agent
