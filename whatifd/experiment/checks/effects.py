"""What the replays of both arms show of a code edit: the code that ran, and what came out differently."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.edits.handlers import is_narrower
from whatifd.experiment.edits.observed import Observed, SchemaChange, changed_terms, phrases_of, words_of
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Attempt, Pair
from whatifd.replay.case import UNSEEN_CODE, VOLATILE, Replay, SeenRequest
from whatifd.traces.formats.values import items, mapping
from whatifd.traces.messages import as_text
from whatifd.traces.values import plain_name

_LABELS = (
    "user",
    "metadata",
    "safety_identifier",
    "prompt_cache_key",
    "previous_response_id",
    "conversation",
)
_HAS_A_SCHEMA = re.compile(r'"(parameters|input_schema)":')
_REFERENCE = re.compile(r'"\$ref": "[^"]*/([^"/]+)"')
_DESCRIPTION = re.compile(r'"description": "(?:[^"\\]|\\.)*"(, )?')


def observe(arms: Arms, results: Sequence[Pair]) -> Observed:
    candidate, control = replays_of(results, "candidate"), replays_of(results, "control")
    known = {call.name for result in results for call in result.case.recorded_calls}
    offered, offered_before = _offered(candidate), _offered(control)
    new_tools = offered - offered_before - known if arms.choice.mode == "ref" and offered_before else set()
    before, after = _asked(arms, results)
    has_own_tools = arms.choice.mode == "ref" and arms.edits.tools is None
    tools_differ = has_own_tools and _definitions(candidate) != _definitions(control)
    settings = [request.settings for replay in (*candidate, *control) for request in replay.requests]
    called = {span.name for replay in candidate if replay.output for span in replay.output.tool_spans}
    lost, gained = " ".join(before - after), " ".join(after - before)
    return Observed(
        candidate=_marks(candidate) if any(r.code_ran is not None for r in candidate) else {UNSEEN_CODE},
        control=_marks(control) if arms.choice.mode == "ref" else set(),
        tools=(known | offered | offered_before) - new_tools,
        new_tools=new_tools,
        dropped_tools=offered_before - offered,
        functions={name for name, text in _definitions([*candidate, *control]) if _HAS_A_SCHEMA.search(text)},
        handled_tools=called - set(relayed_tools(results)),
        calls_no_tool=bool(offered) and not called,
        hides_tools=bool(relayed_tools(results)),
        bypasses_relay=arms.config.target.runs_users_code and not any(r.requests for r in candidate),
        needs_files={file: needs for r in candidate for file, needs in r.needs_files.items()},
        unreached={name for replay in candidate for name in replay.unreached},
        request_keys={key for each in settings for key in _keys(each)},
        models={str(each.get("model")).rpartition("/")[2] for each in settings},
        requests_differ=before != after or tools_differ,
        schema_changes=set(_schema_changes(control, candidate) if tools_differ else ()),
        asked_terms=changed_terms(lost, gained),
        asked_before=phrases_of(lost),
        asked_after=phrases_of(gained),
        given=_given(arms, results),
        new_words=_new_words(results),
    )


def relayed_tools(results: Sequence[Pair]) -> list[str]:
    return sorted({name for replay in replays_of(results, "candidate") for name in replay.relayed_tools})


def _marks(replays: Sequence[Replay]) -> set[str]:
    return {mark for replay in replays for mark in replay.code_ran or ()}


def _offered(replays: Sequence[Replay]) -> set[str]:
    return {name for replay in replays for request in replay.requests for name in request.tools}


def _keys(settings: object) -> Iterator[str]:
    for key, value in settings.items() if isinstance(settings, dict) else ():
        yield plain_name(key)
        yield from () if key in _LABELS or key == "schema" else _keys(value)


def _given(arms: Arms, results: Sequence[Pair]) -> set[str]:
    settings = [arms.candidate.variant.settings(result.case) for result in results[:1]]
    models = [name for each in settings if each.model for name in (each.model, each.model.partition("/")[2])]
    return set(filter(None, [*models, *(each.system_prompt for each in settings)]))


def _definitions(replays: Sequence[Replay]) -> set[tuple[str, str]]:
    return {tool for replay in replays for request in replay.requests for tool in request.tools.items()}


def _schema_changes(control: Sequence[Replay], candidate: Sequence[Replay]) -> Iterator[SchemaChange]:
    old, new = (dict(_parameters(replays)) for replays in (control, candidate))
    for key in old.keys() | new.keys():
        if (was := old.get(key, "")) != (now := new.get(key, "")):
            yield SchemaChange(*key, frozenset(changed_terms(was, now)), is_narrower(was, now))


def _parameters(replays: Sequence[Replay]) -> Iterator[tuple[tuple[str, str], str]]:
    """Each one's schema without its descriptions, by its tool and its name.

    It includes each `enum` that it refers to, since Pydantic defines those apart.
    """
    for tool, text in sorted(_definitions(replays)):
        pending, defined = [json.loads(text)], dict[str, object]()
        for schema in map(mapping, pending):
            defined |= mapping(schema.get("$defs") or schema.get("definitions"))
            for name, own in mapping(schema.get("properties")).items():
                is_required = name in items(schema.get("required"))
                referred = (mapping(defined.get(key)) for key in _REFERENCE.findall(json.dumps(own)))
                parts = [own, *(each for each in referred if "enum" in each), is_required and "required"]
                yield (tool, name), _DESCRIPTION.sub("", json.dumps(parts))
            pending += schema.values()


def _asked(arms: Arms, results: Sequence[Pair]) -> tuple[set[str], set[str]]:
    """The texts that were sent without the edits and with them.

    Apart from what `change` does to them, and from what follows from a model's own wording.
    """
    ignored = {*_LABELS, *(key.removeprefix("overrides.") for key in arms.edits.keys)}

    def instructions(text: str | None) -> str:
        return "" if "system_prompt" in ignored else VOLATILE.sub("", text or "")

    def asked(attempts: Sequence[Attempt]) -> Iterator[str]:
        for requests in (_requests_of(attempt) for attempt in attempts):
            yield from (VOLATILE.sub("", first.prompt) for first in requests[:1])
            for request in requests:
                settings = {key: value for key, value in request.settings.items() if key not in ignored}
                yield instructions(request.instructions)
                yield as_text(settings)
                yield from request.tools.values() if arms.edits.tools is None else ()

    answered = [result for result in results if result.candidate[0].output and result.control[0].output]
    if arms.choice.mode == "ref":
        return set(asked([r.control[0] for r in answered])), set(asked([r.candidate[0] for r in answered]))
    before, after = set[str](), set[str]()
    for result in results:
        recorded = instructions(result.case.system_prompt)
        sent = [instructions(request.instructions) for request in _requests_of(result.candidate[0])]
        if recorded and sent and recorded not in sent:
            before.add(recorded)
            after.update(sent)
    return before, after


def _requests_of(attempt: Attempt) -> list[SeenRequest]:
    return attempt.replay.requests if attempt.replay else []


def _new_words(results: Sequence[Pair]) -> set[str]:
    def said(attempt: Attempt) -> set[str]:
        return words_of(attempt.output.text) if attempt.output else set()

    counts = Counter(word for result in results for word in said(result.candidate[0]))
    usual = {word for result in results for word in said(result.control[0])}
    return {word for word, count in counts.items() if 2 * count > len(results)} - usual
