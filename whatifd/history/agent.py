"""What a run's record says of the agent that it tested."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from whatifd.base.hashing import digest
from whatifd.experiment.features import Ending
from whatifd.experiment.use import mean_cost, use_of


class Agent(NamedTuple):
    models: Sequence[str] = ()
    prompt: str | None = None
    cost_per_1000_usd: float | None = None


def agent_of(ending: Ending) -> Agent:
    cost = mean_cost(use_of(ending.pairs, "candidate").costs, None)
    models = [model for model, _ in Counter(_models(ending)).most_common()]
    return Agent(models, _prompt(ending), cost and round(1000 * cost, 6))


def _models(ending: Ending) -> Iterator[str]:
    """Those that the agent was seen to call, or else the one that it was given."""
    for pair in ending.pairs:
        replay = pair.candidate[0].replay
        seen = [request.settings.get("model") for request in replay.requests] if replay else []
        yield from map(str, filter(None, seen or [ending.arms.candidate.job(pair.case).model]))


def _prompt(ending: Ending) -> str:
    change, edits = ending.arms.config.change, ending.arms.edits
    if "system_prompt" not in edits.keys:
        return "the agent's own" if ending.arms.config.target.runs_users_code else "as recorded"
    file, managed = change.system_prompt_file, change.langfuse_prompt
    source = file.name if file else managed.name if managed else "edits" if edits.prompt_edits else "inline"
    return f"{source} {digest(edits.system_prompt, edits.prompt_edits)[:6]}"
