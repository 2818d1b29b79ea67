"""Deterministic checks, which call no model."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from whatifd.config.documents import read_data
from whatifd.config.scorer import CheckConfig
from whatifd.contract import ScoreCase
from whatifd.errors import ConfigError
from whatifd.scoring.judge import Rated
from whatifd.scoring.reads import unwatched
from whatifd.traces.arguments import canonical


def schema_of(check: CheckConfig) -> Any:
    return read_data(check.json_schema_file) if check.json_schema_file else check.json_schema


def check_function(check: CheckConfig, *, key: str) -> Callable[[ScoreCase], Rated]:
    """A `score_fn` whose reasoning lists what failed."""
    schema = schema_of(check)
    schema_faults = None if schema is None else _schema_faults(schema, key)

    checks_text = bool(check.contains or check.not_contains or check.regex or schema_faults)

    def score(case: ScoreCase) -> Rated:
        text = case.replayed_output.text if checks_text else ""
        faults = [f"It lacks {part!r}." for part in check.contains if part.casefold() not in text.casefold()]
        faults += [f"It holds {part!r}." for part in check.not_contains if part.casefold() in text.casefold()]
        if check.regex and not re.search(check.regex, text):
            faults.append(f"Nothing matches {check.regex!r}.")
        if schema_faults:
            turns = unwatched(case.replayed_output).turns
            answers = [turn.text for turn in turns if turn.text] or [text]
            faults += dict.fromkeys(fault for answer in answers for fault in schema_faults(answer))
        agreement = _agreement(case, check.tool_agreement) if check.tool_agreement else 1.0
        rated = Rated(0.0 if faults else agreement)
        rated.reasoning = " ".join(faults) or (
            f"{agreement:.0%} of the tool calls agree with the recording."
            if check.tool_agreement
            else "It passes."
        )
        return rated

    return score


def _agreement(case: ScoreCase, by: str) -> float:
    """The calls that both made, as a share of those that either made."""
    ours, unmatched = (
        [(span.name, canonical(span.args) if by == "arguments" else None) for span in output.tool_spans]
        for output in (case.replayed_output, case.original_output)
    )
    shared = 0
    for call in ours:
        if call in unmatched:
            unmatched.remove(call)
            shared += 1
    return shared / (len(ours) + len(unmatched)) if ours or unmatched else 1.0


def _schema_faults(schema: Any, key: str) -> Callable[[str], Iterator[str]]:
    from jsonschema import SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    kind = validator_for(schema if isinstance(schema, dict) else {})
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise ConfigError(f"{key}: the JSON Schema is wrong at {error.json_path}: {error.message}.") from None
    validator = kind(schema, registry=Registry())  # An empty registry, so that no $ref is fetched.

    def faults(text: str) -> Iterator[str]:
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            yield "It is not JSON."
            return
        for error in validator.iter_errors(value):
            yield f"{error.json_path} fails {error.validator}."

    return faults
