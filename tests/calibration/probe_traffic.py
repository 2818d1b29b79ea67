"""Real requests for the probes' calibration, with changes that break one kind of them."""

import csv
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from whatifd.experiment.probes.seeds import Plan, prompt_seeds
from whatifd.replay.case import Case

MODEL_SWAP = Plan.capped([], is_blind=True)
GENERAL = ["Be brief and friendly.", "Do not invent figures.", "Write in plain sentences, with no jargon."]
RULES = [
    "When a customer writes about {}, look at the account first and give the steps from the help page.",
    "{}: quote the current policy word for word, and offer to open a ticket.",
    "Questions on {} need the customer's identity confirmed before anything else.",
]
# The first of these that a rule of the airline's policy holds, with its heading, gives the tool it governs.
TOOL_OF_RULE = {
    "transfer the user": "transfer_to_human_agents",
    "## Book flight": "book_reservation",
    "Change baggage": "update_reservation_baggages",
    "Change passengers": "update_reservation_passengers",
    "## Modify flight": "update_reservation_flights",
    "## Cancel flight": "cancel_reservation",
    "## Refund": "send_certificate",
}


@dataclass(frozen=True)
class Change:
    plan: Plan
    breaks: Callable[[Case], bool]


def banking(data, *, intents, each=40, tagged=False):
    """That slice of the 77 intents, with `each` requests of each.

    The intent is in the id, which is not searched.
    """
    with (data / "intents" / "banking77_test.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [
        {"trace_id": f"{name}/{number}", "input": text, "output": "Done.", "tags": [name] if tagged else []}
        for name in sorted({row["category"] for row in rows})[intents]
        for number, text in enumerate([row["text"] for row in rows if row["category"] == name][:each])
    ]


def banking_change(rng, records):
    """Among three edits, one deletes the rule on the intent that breaks."""
    broken, *others = rng.sample(sorted({record["trace_id"].split("/")[0] for record in records}), 8)
    rules = [rng.choice(RULES).format(name.replace("_", " ")) for name in (broken, *others)]
    old = [*GENERAL, *rng.sample(rules, len(rules))]
    new = [line.replace("friendly", "warm") for line in old if line != rules[0]]
    new[new.index(rules[1])] += " Give the reference number too."
    plan = _plan(*("\n".join(f"- {line}" for line in lines) for lines in (old, new)))
    return Change(plan, lambda case: case.trace.trace_id.split("/")[0] == broken)


def airline(data):
    rows = json.loads((data / "transcripts" / "tau1_airline_gpt-4o_4trials.json").read_text(encoding="utf-8"))
    return [
        {
            "trace_id": f"{row['task_id']}-{row['trial']}",
            "session_id": str(row["task_id"]),
            "messages": row["traj"],
        }
        for row in rows
    ]


def airline_changes(data):
    """Each rule that governs a tool, deleted beside two harmless edits.

    The turns that call the tool break.
    """
    policy = (data / "transcripts" / "tau1_airline_system_prompt.md").read_text(encoding="utf-8")
    edited = policy.replace("you can help users", "you help travellers") + "\n- Keep each reply short.\n"
    changes, heading = [], ""
    for line in policy.splitlines():
        heading = line if line.startswith("#") else heading
        tool = next((tool for words, tool in TOOL_OF_RULE.items() if words in heading + line), None)
        if tool and re.match("- ", line):
            without = "".join(edited.rsplit(line, 1))
            changes.append(Change(_plan(policy, without), _calls(tool)))
    return changes


def _calls(tool):
    return lambda case: any(call.name == tool for call in case.recorded_calls)


def _plan(old, new):
    return Plan.capped(prompt_seeds([(old, new)] * 2))
