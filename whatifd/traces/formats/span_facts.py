"""What a span's attributes say about its whole trace, which is all that most filters read."""

from functools import lru_cache
from typing import Any

from whatifd.traces.formats.assembly import Recording
from whatifd.traces.formats.attributes import Attributes
from whatifd.traces.formats.values import Record, first, label, mapping, number, objects, strings

_FACTS = {
    "session_id": ("session.id", "gen_ai.conversation.id", "langfuse.session.id"),
    "user_id": ("user.id", "langfuse.user.id", "enduser.id"),
    "environment": ("deployment.environment.name", "deployment.environment", "langfuse.environment"),
    "release": ("langfuse.release", "service.version"),
}
_TAG_KEYS = ("tag.tags", "langfuse.trace.tags")
_METADATA_KEYS = ("metadata", "langfuse.trace.metadata", "traceloop.association.properties")
_SCORE_LISTS = ("evaluations", "trace.evaluations", "annotations")
_NAMES = [*(name for names in _FACTS.values() for name in names), *_TAG_KEYS, *_METADATA_KEYS, *_SCORE_LISTS]
_Facts = tuple[Record, list[tuple[str | None, float | None]]]


def read_facts(recording: Recording, raw: Record, span_id: str, *, is_root: bool) -> None:
    if not (keys := _keys_of_facts(tuple(raw))):
        return
    given = {key: raw[key] for key in keys}
    try:
        facts = _shared_facts(tuple(given.items()), is_root)
    except TypeError:  # A list or an object among them
        facts = _facts(given, is_root)
    described, scores = facts
    recording.describe(outranks=is_root, **described)
    for name, value in scores:
        recording.score(name, value, span_id=span_id)


@lru_cache(maxsize=64)
def _shared_facts(given: tuple[tuple[str, Any], ...], is_root: bool) -> _Facts:
    """Most tracers repeat them on every span."""
    return _facts(dict(given), is_root)


def _facts(given: Record, is_root: bool) -> _Facts:
    attributes = Attributes(given)
    stated = attributes.all(*_METADATA_KEYS) if is_root else ()
    described = {
        "tags": strings(attributes.get(*_TAG_KEYS)),
        "metadata": {key: value for each in stated for key, value in mapping(each).items()},
        **{fact: attributes.label(*names) for fact, names in _FACTS.items()},
    }
    entries = (entry for listed in attributes.all(*_SCORE_LISTS) for entry in objects(listed))
    scores = (mapping(first(entry, "evaluation", "annotation")) or entry for entry in entries)
    filled = {fact: value for fact, value in described.items() if value}
    return filled, [(label(score, "name"), number(score.get("score"))) for score in scores]


@lru_cache(maxsize=256)
def _keys_of_facts(keys: tuple[str, ...]) -> list[str]:
    return list(filter(_may_hold_a_fact, keys))


@lru_cache(maxsize=4096)
def _may_hold_a_fact(key: str) -> bool:
    """An attribute may be a part of one of the names, or an object around it."""
    return any(f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.") for name in _NAMES)
