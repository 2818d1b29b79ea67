"""Recorded cancellations of three turns, and a model that plays the agent, the user and the judge."""

import json
import re

from tests.standins.provider import Call
from whatifd.replay.conversations.user import END

PROMPT = "You are a support agent."
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in ("get_order", "cancel")]
CONSENT, GOODBYE = "Yes please.", "Thanks, bye."


def called(name, number, result):
    call = {"id": f"{name}-{result}", "type": "function"}
    call["function"] = {"name": name, "arguments": json.dumps({"id": number})}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def turn(asked, answer, *calls):
    steps = [message for call in calls for message in called(*call)]
    return [{"role": "user", "content": asked}, *steps, {"role": "assistant", "content": answer}]


def turns(number):
    read = ("get_order", number)
    return [
        turn(f"I have a problem, says customer {number}.", "Which order?"),
        turn(f"Order {number}.", "It is open. Cancel it?", (*read, "open")),
        turn(CONSENT, "It is cancelled.", ("cancel", number, "ok"), (*read, "cancelled")),
    ]


def recording(number):
    said = [message for each in turns(number) for message in each]
    messages = [{"role": "system", "content": PROMPT}, *said, {"role": "user", "content": GOODBYE}]
    return {"trace_id": f"t{number}", "model": "claude-haiku-4-5", "tools": TOOLS, "messages": messages}


def agent(asked):
    """Words in its prompt alter it. It finds the order in its history, so it needs all of that."""
    said = " ".join(message.text for message in asked.messages if message.role == "user")
    results, tail = [each.text for each in asked.results], " :)" if "SMILE" in asked.system else ""
    if not (order := re.search(r"Order (\d+)", said)) or "LOOP" in asked.system:
        return f"Which order?{tail}"
    if "SLOW" in asked.system and said.count("Order") < 3:
        return "Which order, again?"
    steps = ["cancel", "get_order"] if asked.user == CONSENT else ["get_order"]
    if len(results) < len(steps):
        return Call(steps[len(results)], {"id": int(order[1])})
    # A mistake that only an earlier answer of its own can bring about.
    is_misled = "HARM" in asked.system and any(":)" in message.text for message in asked.messages)
    if asked.user == CONSENT:
        return f"It is {'BAD' if is_misled else results[-1]}.{tail}"
    return f"It is {results[-1]}. Cancel it?{tail}"


def customer(recording, conversation):
    question = conversation[-1]["content"]
    return recording[2]["content"] if "Which" in question else CONSENT if "Cancel" in question else None


def user(recording, conversation):
    return customer(recording, conversation) or END


class Cast:
    """`user` maps the recording and the conversation to a reply. `to_user` keeps what it was sent."""

    def __init__(self):
        self.agent, self.user, self.to_user, self.to_judge = agent, user, [], []

    def __call__(self, asked):
        if asked.system.startswith("You play the user"):
            self.to_user.append(asked)
            return self.user(**json.loads(asked.messages[0].text))
        if asked.system.startswith("You stand in for a software tool"):
            return json.dumps([call["tool"] for call in json.loads(asked.user)["earlier_calls"]])
        if asked.system.startswith("You grade"):
            self.to_judge.append(asked)
            return json.dumps({"reasoning": "Read.", "score": int("It is cancelled" in asked.user)})
        return self.agent(asked)
