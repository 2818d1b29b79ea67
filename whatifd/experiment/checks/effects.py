"""What the replays of both arms show of a code edit: the code that ran, and what came out differently."""

import re
from collections import Counter
from collections.abc import Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.edits.observed import Observed, words_of
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Attempt, Pair
from whatifd.replay.case import UNSEEN_CODE, Replay

# Times and ids, which an agent may write into each prompt.
_VOLATILE = re.compile(r"\d[\d:./TZ+-]{4,}|[\da-f-]{16,}")


def observe(arms: Arms, results: Sequence[Pair]) -> Observed:
    candidate, control = replays_of(results, "candidate"), replays_of(results, "control")
    known = {call.name for result in results for call in result.case.recorded_calls}
    offered, offered_before = _offered(candidate), _offered(control)
    new_tools = offered - offered_before - known if arms.choice.mode == "ref" and offered_before else set()
    return Observed(
        candidate=_marks(candidate) if any(r.code_ran is not None for r in candidate) else {UNSEEN_CODE},
        control=_marks(control) if arms.choice.mode == "ref" else set(),
        tools=(known | offered | offered_before) - new_tools,
        new_tools=new_tools,
        hides_tools=bool(relayed_tools(results)),
        requests_differ=any(_requests_differ(arms, result) for result in results),
        new_words=_new_words(results),
    )


def relayed_tools(results: Sequence[Pair]) -> list[str]:
    return sorted({name for replay in replays_of(results, "candidate") for name in replay.relayed_tools})


def _marks(replays: Sequence[Replay]) -> set[str]:
    return {mark for replay in replays for mark in replay.code_ran or ()}


def _offered(replays: Sequence[Replay]) -> set[str]:
    return {name for replay in replays for request in replay.requests for name in request.tools}


def _requests_differ(arms: Arms, result: Pair) -> bool:
    """Apart from what `change` does to them, and from what follows from a model's own wording."""
    keys = {key.removeprefix("overrides.") for key in arms.edits.keys}

    def asked(attempt: Attempt) -> list[str]:
        requests = attempt.replay.requests if attempt.replay else []
        views = [
            (
                "" if "system_prompt" in keys else request.instructions,
                "" if number else request.prompt,
                request.tools,
                {key: value for key, value in request.settings.items() if key not in keys},
            )
            for number, request in enumerate(requests)
        ]
        return list(dict.fromkeys(_VOLATILE.sub("", repr(view[:2])) + repr(view[2:]) for view in views))

    candidate, control = result.candidate[0], result.control[0]
    if arms.choice.mode == "ref":
        return bool(candidate.output and control.output) and asked(candidate) != asked(control)
    sent = [request.instructions for request in (candidate.replay.requests if candidate.replay else ())]
    recorded = None if "system_prompt" in keys else result.case.system_prompt
    return bool(recorded and sent) and _VOLATILE.sub("", recorded or "") not in (
        _VOLATILE.sub("", s) for s in sent
    )


def _new_words(results: Sequence[Pair]) -> set[str]:
    def said(attempt: Attempt) -> set[str]:
        return words_of(attempt.output.text) if attempt.output else set()

    counts = Counter(word for result in results for word in said(result.candidate[0]))
    usual = {word for result in results for word in said(result.control[0])}
    return {word for word, count in counts.items() if 2 * count > len(results)} - usual
