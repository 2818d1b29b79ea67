"""Whether an unmodified agent was tested on what was meant: its own edits, and the user's whole message."""

from collections.abc import Iterator, Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Pair
from whatifd.replay.case import AMOUNTS, Replay


def overwritten_keys(arms: Arms, results: Sequence[Pair]) -> Iterator[str]:
    """Those in which the branch's code differs from the base's, and for which the config sent its own."""
    if arms.choice.mode != "ref" or not arms.choice.changed:
        return
    pairs = [(r.control[0].replay, r.candidate[0].replay) for r in results]
    both = [(old, new) for old, new in pairs if old and new and old.own_values and new.own_values]
    edits = arms.edits
    changed = [key for key in edits.keys if key != "system_prompt" or not edits.prompt_edits]
    changed += [] if edits.tools is None else ["tools"]

    def is_lost(key: str, part: str) -> bool:
        before, after = ({pair[arm].own_values.get(part) for pair in both} for arm in (0, 1))
        if part == AMOUNTS and (len(before), len(after)) != (1, 1):
            return False  # They vary from turn to turn, so they need not be the code's.
        return before != after and not (key in changed and all(_sent_its_own(new, part) for _, new in both))

    for key in dict.fromkeys([*changed, *_of_the_control(arms)]):
        if is_lost(key, key) or (key == "system_prompt" and is_lost(key, AMOUNTS)):
            yield key


def reads_one_line(arms: Arms, results: Sequence[Pair]) -> bool:
    """Whether a command never got past the first line of a message, in enough cases to hide harm."""
    read_on: list[bool] = []
    for result in results if arms.config.target.kind == "command" else ():
        lines = [line.strip() for line in result.case.input.user_message.splitlines() if line.strip()]
        if len(lines) > 1 and (replay := result.candidate[0].replay):
            sent = [text for each in replay.requests for text in (each.prompt, each.instructions)]
            if with_first := [text for text in sent if lines[0] in text]:
                read_on.append(any(lines[1] in text.partition(lines[0])[2] for text in with_first))
    return not any(read_on) and len(read_on) > len(results) * arms.config.decision.max_mean_drop


def _of_the_control(arms: Arms) -> list[str]:
    """The candidate gets these too, unless `change` has its own."""
    original = arms.original
    given = {"system_prompt": original.system_prompt, "model": original.model}
    return [
        *(key for key in given if given[key] is not None),
        *(f"overrides.{k}" for k in original.overrides),
    ]


def _sent_its_own(replay: Replay, key: str) -> bool:
    return any(request.value(key) == replay.own_values.get(key) for request in replay.requests)
