"""Set-ups that run `compare --all`, with every mutant as a rival of the harmless twin."""

from tests.mutants import agent, conversations

NOTE = "compared"
ARGUMENTS = ["compare", "--all", "--choose", "fastest"]
COMPARED = [
    ("builtin", "builtin", "warm", "clean", NOTE),
    ("builtin-step", "builtin", "cold", "clean", NOTE),
    ("builtin", "recorded", "cold", "clean", NOTE),
    ("builtin", "builtin", "cold", "clean", f"{NOTE}-conversation", conversations.CONFIG),
    ("function", "replay", "cold", "clean", NOTE),
    ("command", "replay", "cold", "clean", NOTE),
    ("python", "replay", "warm", "clean", NOTE),
    ("exec", "replay", "cold", "clean", NOTE),
]


def config_for(lines):
    """Each candidate is named after the line that it adds to the prompt."""
    candidates = {line: {"system_prompt": f"{agent.PROMPT} {line}"} for line in lines}
    return {"candidates": candidates, "budget": {"max_model_calls": 20_000}}


def flaw_of(report, row):
    if row["state"] != "settled":
        return f"it was {row['state']}"
    if (row["verdict_state"] == "ship") != (row["name"] == report["choice"]):
        return f"the choice was {report['choice']}"
    return None
