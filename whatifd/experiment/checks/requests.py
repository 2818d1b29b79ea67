"""Whether a key of `change` shows in the requests that a user's agent made."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any

from whatifd.contract import ReplayConfig
from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Pair
from whatifd.replay.case import SeenRequest
from whatifd.traces.messages import as_text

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
    is_setting = any(value == each for request in requests for each in _values(request.settings))
    return is_setting or (isinstance(value, str) and _plain(value) in _texts(requests))


def _shown(arms: Arms, result: Pair, key: str) -> Shown:
    old, new = _requests(result, "control"), _requests(result, "candidate")
    before, value = (
        _value(runner.variant.settings(result.case), key) for runner in (arms.control, arms.candidate)
    )
    part = _texts if key == "system_prompt" else _models if key == "model" else _settings
    if old and part(old) == part(new):
        return Shown.NO if belongs_in_a_request(key) else Shown.UNKNOWN
    if key == "model":
        has_value = any(value.endswith(str(request.settings.get("model"))) for request in new)
    elif key == "system_prompt":
        # What is left of a prompt is still there when the runner sends the whole of the old one.
        has_value = holds(new, value) and not (
            before and _plain(before) not in _plain(value) and holds(new, before)
        )
    else:
        name = key.partition(".")[2]
        is_removed = value is None and all(name not in request.settings for request in new[-1:])
        has_value = is_removed or (holds(new, value) and (belongs_in_a_request(key) or not holds(old, value)))
    if has_value:
        return Shown.YES
    differs = _masked(part(old)) != _masked(part(new)) if key == "system_prompt" else True
    return Shown.PERHAPS if old and differs else Shown.UNKNOWN


def _value(settings: ReplayConfig, key: str) -> Any:
    name, _, override = key.partition(".")
    return settings.overrides.get(override) if override else getattr(settings, name)


def _requests(result: Pair, arm: str) -> list[SeenRequest]:
    replay = getattr(result, arm)[0].replay
    return replay.requests if replay else []


def _texts(requests: Sequence[SeenRequest]) -> str:
    texts = (_plain(text) for request in requests for text in (request.instructions, request.prompt))
    return "\n".join(sorted(set(texts)))


def _models(requests: Sequence[SeenRequest]) -> str:
    return as_text(sorted({str(request.settings.get("model")) for request in requests}))


def _settings(requests: Sequence[SeenRequest]) -> str:
    return as_text(sorted({as_text(request.settings) for request in requests}))


def _values(setting: Any) -> Iterator[Any]:
    yield setting
    for inner in setting.values() if isinstance(setting, dict) else ():
        yield from _values(inner)


def _plain(text: str) -> str:
    return " ".join(text.split())


def _masked(text: str) -> str:
    """Without the times and ids that differ in any two prompts."""
    return re.sub(r"\w*\d\w*", "0", text)
