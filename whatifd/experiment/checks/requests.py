"""Whether a key of `change` shows in the requests that a user's agent made."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import Any

from whatifd.base.hashing import digest
from whatifd.contract import ReplayConfig
from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Pair
from whatifd.replay.case import VOLATILE, SeenRequest, without_numbers
from whatifd.traces.arguments import canonical

# Any other override may be the agent's own setting, such as how many documents it retrieves.
_API_SETTINGS = re.compile(
    r"system_prompt|model|overrides\.(temperature|top_p|max_(completion_|output_)?tokens|(frequency|presence)_penalty"
    r"|reasoning(_effort)?|thinking|verbosity|response_format|tool_choice|parallel_tool_calls)"
)


class Shown(Enum):
    """`PERHAPS`: the arms' requests differ where the key would show, but do not hold its value."""

    YES = auto()
    NO = auto()
    PERHAPS = auto()
    UNKNOWN = auto()


def belongs_in_a_request(key: str) -> bool:
    return bool(_API_SETTINGS.fullmatch(key))


def shown_in_requests(arms: Arms, results: Sequence[Pair], key: str) -> Shown:
    """`results` are those whose candidate may have read the key."""
    found = {_shown(arms, result, key) for result in results if _requests(result, "candidate")}
    return next(
        (each for each in (Shown.YES, Shown.PERHAPS, Shown.UNKNOWN, Shown.NO) if each in found), Shown.UNKNOWN
    )


def tools_differ(results: Sequence[Pair]) -> bool:
    """Whether the candidate ever offered tools that the control did not."""
    return any(
        request.tools not in [old.tools for old in _requests(result, "control")]
        for result in results
        for request in _requests(result, "candidate")
    )


def holds(requests: Sequence[SeenRequest], value: Any) -> bool:
    """Whether the value is in a prompt, or is a setting."""
    is_setting = any(_same(each, value) for request in requests for each in _values(request.settings))
    return is_setting or (isinstance(value, str) and _plain(value) in _texts(requests))


def _shown(arms: Arms, result: Pair, key: str) -> Shown:
    old, new = _requests(result, "control"), _requests(result, "candidate")
    before, value = (
        _value(runner.variant.settings(result.case), key) for runner in (arms.control, arms.candidate)
    )
    if key == "system_prompt":
        return _prompt_shown(old, new, before, value)
    name = key.removeprefix("overrides.")
    others = {each.removeprefix("overrides.") for each in arms.edits.keys}

    def has_it(request: SeenRequest) -> bool:
        settings = request.settings
        if key == "model":
            return bool(value.endswith(str(settings.get("model"))))
        if value is None or any(name in each.settings for each in new):
            return _same(settings.get(name), value)
        # A runner may rename a setting, or put it inside another.
        return any(_same(each, value) for k in settings.keys() - others for each in _values(settings[k]))

    (had, lacked), (has, lacks) = _prompts_with(old, has_it), _prompts_with(new, has_it)
    # A guard may have had the value all along, so some call must have moved to it.
    if has > had and (lacks < lacked or not old):
        return Shown.YES
    if not (old and belongs_in_a_request(key)):
        return Shown.UNKNOWN
    is_unmoved = (has, lacks) == (had, lacked) and has > 0
    return Shown.NO if is_unmoved or _settings(old, key) == _settings(new, key) else Shown.PERHAPS


def _prompt_shown(old: list[SeenRequest], new: list[SeenRequest], before: str | None, value: Any) -> Shown:
    def has_it(requests: Sequence[SeenRequest]) -> bool:
        # What is left of a prompt is still there when the runner sends the whole of the old one.
        has_the_old = before and value and _plain(before) not in _plain(value) and holds(requests, before)
        return bool(value) and holds(requests, value) and not has_the_old

    prompts, new_prompts = ({VOLATILE.sub("", each.instructions) for each in sent} for sent in (old, new))
    if old and (_texts(old) == _texts(new) or (has_it(old) and prompts == new_prompts)):
        return Shown.NO
    if has_it(new):
        return Shown.YES
    differ = without_numbers(_texts(old)) != without_numbers(_texts(new))
    return Shown.PERHAPS if old and differ else Shown.UNKNOWN


def _prompts_with(requests: Sequence[SeenRequest], test: Callable[[SeenRequest], bool]) -> tuple[int, int]:
    """Under how many system prompts a request passes the test, and under how many one fails it."""
    found = Counter(passes for _, passes in {(each.instructions, test(each)) for each in requests})
    return found[True], found[False]


def _same(one: Any, other: Any) -> bool:
    return bool(canonical(one) == canonical(other))


def _value(settings: ReplayConfig, key: str) -> Any:
    name, _, override = key.partition(".")
    return settings.overrides.get(override) if override else getattr(settings, name)


def _requests(result: Pair, arm: str) -> list[SeenRequest]:
    replay = getattr(result, arm)[0].replay
    return replay.requests if replay else []


def _texts(requests: Sequence[SeenRequest]) -> str:
    texts = (_plain(text) for request in requests for text in (request.instructions, request.prompt))
    return "\n".join(sorted(set(texts)))


def _settings(requests: Sequence[SeenRequest], key: str) -> set[str]:
    """Those in which the key could show."""
    return {
        digest({k: v for k, v in r.settings.items() if (k == "model") == (key == "model")}) for r in requests
    }


def _values(setting: Any) -> Iterator[Any]:
    yield setting
    for inner in setting.values() if isinstance(setting, dict) else ():
        yield from _values(inner)


def _plain(text: str) -> str:
    return " ".join(text.split())
