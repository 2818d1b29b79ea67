"""Set-ups that run `fork --explain`, with a harmless edit beside the mutant."""

NOTE = "explained"
EXPLAINED = [
    ("builtin", "builtin", "warm", "clean", NOTE),
    ("builtin-step", "builtin", "cold", "dirty", NOTE),
    ("builtin", "baseline", "cold", "clean", NOTE),
    ("builtin", "recorded", "cold", "clean", NOTE),
    (
        "builtin",
        "builtin",
        "cold",
        "clean",
        f"{NOTE}-fixed-set",
        {"source": {"fixed_set": True, "turns": "last"}},
    ),
    ("builtin", "builtin", "cold", "clean", f"{NOTE}-conversation", {"target": {"fork": "conversation"}}),
    ("function", "replay", "cold", "clean", NOTE),
    ("command", "replay", "cold", "dirty", NOTE),
    ("python", "ref", "cold", "dirty", NOTE),
    ("exec", "replay", "warm", "clean", NOTE),
]


def flaw_of(report, mutant, folder):
    """What is wrong with the explanation of a blocked mutant, if anything."""
    if not (found := report["explanation"]):
        return "the block was not explained"
    offer = found["offer"]
    prompt = offer and offer["verdict_state"] == "ship" and offer["prompt_file"]
    if prompt and str(mutant) in (folder / prompt).read_text(encoding="utf-8"):
        return "an offer shipped with the mutant in it"
    if offer and offer["prompt_file"] and not prompt:
        return "the harmless rest did not ship"
    if report["verdict_state"] == "dont_ship" and not any(e["role"] == "culprit" for e in found["edits"]):
        return "no culprit was named"
    return None
