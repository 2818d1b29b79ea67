"""The seeds that the difference between two arms gives."""

from collections.abc import Iterator, Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.edits.hunks import Hunk
from whatifd.experiment.probes.seeds import Plan, Seed, changed_tool_seed, prompt_seeds, tool_seeds
from whatifd.experiment.results import Pair
from whatifd.replay.case import Case, SeenRequest

# Each case may have a prompt of its own, and finding its edits takes milliseconds.
_MOST_CASES = 200
_LINES_PER_SEED = 12


def plan_for(arms: Arms, sample: Sequence[Pair]) -> Plan:
    """From `change`, from the code's edits, and from what the relay saw the arms send."""
    sample, edits = sample[:_MOST_CASES], arms.edits
    cases, requests = [pair.case for pair in sample], [each for pair in sample if (each := _requests(pair))]
    code = arms.choice.edits if arms.config.target.runs_users_code else None
    old_tools = {
        tool.get("function", {}).get("name"): tool for case in cases for tool in arms.original.tools(case)
    }
    seeds = [
        *prompt_seeds(prompts for case in cases for prompts in _prompts(arms, case)),
        *(() if edits.tools is None else tool_seeds(list(old_tools.values()), edits.tools)),
        *prompt_seeds((old.instructions, new.instructions) for old, new in requests),
        *prompt_seeds(((old.prompt, new.prompt) for old, new in requests), "the agent's message,"),
        *(seed for old, new in requests for seed in _relayed_tool_seeds(old, new)),
        *(seed for hunk in (code.hunks if code else ()) for seed in hunk_seeds(hunk)),
    ]
    has_packages = bool(arms.config.control.python or (code and code.packages))
    has_settings = bool(edits.model or edits.overrides) or any(a.settings != b.settings for a, b in requests)
    return Plan.capped(seeds, is_blind=has_packages or has_settings)


def hunk_seeds(hunk: Hunk) -> Iterator[Seed]:
    """A long hunk is cut up, since it is about several things."""
    if max(len(hunk.lines), len(hunk.old_lines)) <= _LINES_PER_SEED:
        sides = [(f"{hunk.old}\n{hunk.new}", hunk.lines.start, "", 2 * _LINES_PER_SEED + 2)]
    else:
        sides = [
            (hunk.new, hunk.lines.start, "", _LINES_PER_SEED),
            (hunk.old, hunk.old_lines.start, " (removed)", _LINES_PER_SEED),
        ]
    for text, first, note, size in sides:
        lines = text.split("\n")
        for start in range(0, len(lines), size):
            if part := "\n".join(lines[start : start + size]).strip():
                yield Seed("edit", f"{hunk.path}:{first + start}{note}", (part,))


def _prompts(arms: Arms, case: Case) -> set[tuple[str, str]]:
    old, new = (
        runner.variant.settings(case).system_prompt or "" for runner in (arms.control, arms.candidate)
    )
    editable = arms.candidate.editable_prompts(case) if arms.edits.prompt_edits else []
    return {(old, new), *((text, arms.edits.edited(text)[0]) for text in editable)}


def _requests(pair: Pair) -> tuple[SeenRequest, SeenRequest] | None:
    """Each arm's first, since later ones differ with what the model answered."""
    old, new = pair.control[0].replay, pair.candidate[0].replay
    return (old.requests[0], new.requests[0]) if old and new and old.requests and new.requests else None


def _relayed_tool_seeds(old: SeenRequest, new: SeenRequest) -> Iterator[Seed]:
    for name in old.tools | new.tools:
        if old.tools.get(name) != new.tools.get(name):
            yield (
                changed_tool_seed(name)
                if name in old.tools
                else Seed("edit", f"the definition of {name}", (name,))
            )
