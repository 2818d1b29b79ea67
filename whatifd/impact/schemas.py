"""JSON Schemas in one spelling, and what they refuse. No reference is ever fetched."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from whatifd.errors import ConfigError
from whatifd.impact.manifest import Schema

if TYPE_CHECKING:
    from jsonschema import ValidationError

_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_INNER = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames"),
    *(
        "additionalProperties",
        "unevaluatedProperties",
        "allOf",
        "anyOf",
        "oneOf",
        "not",
        "if",
        "then",
        "else",
    ),
)
# Those that jsonschema checks without an optional package, so that every machine agrees.
_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
# A place as a report gives it, and the keys that lead to the refused value, which may be trace content.
_Fault = tuple[str, tuple[str | int, ...]]


def canonical(schema: Any) -> Any:
    """The schema without titles and with its sets sorted. OpenAPI's and Gemini's spellings are read too."""
    if isinstance(schema, list):
        return [canonical(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    result = {}
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            value = {name: canonical(inner) for name, inner in value.items()}
        elif key in _INNER:
            value = canonical(value)
        elif key in ("required", "enum") and isinstance(value, list):
            value = sorted(value, key=lambda item: json.dumps(item, sort_keys=True))
        elif key == "type":
            names = ["null" if name is None else str(name).lower() for name in listed(value)]
            names = sorted({*names, *(["null"] if schema.get("nullable") is True else [])})
            value = names[0] if len(names) == 1 else names
        if key not in ("title", "$comment", "nullable") and (key, value) != ("required", []):
            result[key] = value
    return result


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def follow(root: Schema, reference: str) -> Any:
    """What a `#/...` reference points at, or `None`."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        steps = {str(n): item for n, item in enumerate(found)} if isinstance(found, list) else found
        found = steps.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(steps, dict) else None
    return found


class Checker:
    """Validates values against one schema. A schema that cannot be applied is a `ConfigError`."""

    def __init__(self, schema: Schema, name: str) -> None:
        from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker, SchemaError
        from jsonschema.validators import validator_for
        from referencing import Registry

        self._name = name
        parts = list(_subschemas(schema))
        uses_old_tuples = any(isinstance(part.get("items"), list) for part in parts)
        kind: Any = Draft7Validator if uses_old_tuples else Draft202012Validator
        if isinstance(schema.get("$schema"), str):
            kind = validator_for(schema, default=kind)
        try:
            kind.check_schema(schema)
        except SchemaError as error:
            raise ConfigError(
                f"{name} is not a valid JSON Schema: {error.json_path}: {error.message[:200]}. Correct it."
            ) from None
        for part in parts:
            self._check_part(schema, part)
        self._validator = kind(schema, registry=Registry(), format_checker=FormatChecker(_FORMATS))

    def refusals(self, value: Any, *, unlike: "Checker | None" = None) -> list[str]:
        """Each JSON path and keyword that refuses the value. They hold nothing of the value itself.

        What the schema `unlike` refuses in the same way is left out.
        """
        known = unlike._faults(value) if unlike else set()
        return sorted({place for place, _ in self._faults(value) - known})

    def text_refusals(self, text: str, *, unlike: "Checker | None" = None) -> list[str]:
        """The same for an answer or a tool's result, which may be plain text or JSON, perhaps fenced."""
        try:
            value = json.loads(text.strip().removeprefix("```json").strip("`"))
        except (ValueError, RecursionError):
            return self.refusals(text, unlike=unlike)
        if isinstance(value, dict | list):
            return self.refusals(value, unlike=unlike)
        # A bare number or word passes if either reading of it does.
        if not self.refusals(text):
            return []
        return self.refusals(value, unlike=unlike if unlike and unlike.refusals(text) else None)

    def _faults(self, value: Any) -> set[_Fault]:
        from referencing.exceptions import Unresolvable

        try:
            return {fault for error in self._validator.iter_errors(value) for fault in _faults_of(error)}
        except (Unresolvable, RecursionError):
            raise ConfigError(
                f"{self._name} has a $ref that leads nowhere, or only to itself. Correct it."
            ) from None

    def _check_part(self, root: Schema, part: Schema) -> None:
        reference = part.get("$ref")
        anchors = (f"#{other.get('$anchor')}" for other in _subschemas(root))
        if reference and follow(root, reference) is None and reference not in anchors:
            raise ConfigError(
                f"{self._name} has a $ref to {reference[:200]!r}, which is not part of it. References are "
                "never fetched: put the definition under $defs."
            )
        if part.get("type") == "string" and not all(isinstance(v, str | None) for v in part.get("enum", ())):
            raise ConfigError(
                f"{self._name} has a string enum with a value that is not text. Quote values such as yes."
            )


def _subschemas(schema: Any) -> Iterator[Schema]:
    for part in listed(schema):
        if isinstance(part, dict):
            yield part
            for key, value in part.items():
                if key in _BY_NAME and isinstance(value, dict):
                    yield from _subschemas(list(value.values()))
                elif key in _INNER:
                    yield from _subschemas(value)


def _faults_of(error: "ValidationError") -> list[_Fault]:
    # Of an optional value's branches, the one that is not null says what is wrong.
    branches = [
        inner for inner in error.context or () if (inner.validator, inner.validator_value) != ("type", "null")
    ]
    if len({inner.relative_schema_path[0] for inner in branches}) == 1:
        return [fault for inner in branches for fault in _faults_of(inner)]
    # A key that the schema does not name is data, such as an e-mail address.
    steps = list(error.absolute_schema_path)
    named = {name for key, name in pairwise(steps) if key == "properties"}
    path = "$" + "".join(
        f"[{step}]" if isinstance(step, int) else f".{step if step in named else '*'}"
        for step in error.absolute_path
    )
    instance: Any = error.instance
    keys = tuple(error.absolute_path)
    if error.validator == "required":
        absent = (name for name in listed(error.validator_value) if name not in instance)
        return [(f"{path}.{name} (required)", keys) for name in absent]
    place = f"{path} ({error.validator or 'not allowed'})"
    if error.validator == "additionalProperties":
        schema: Any = error.schema
        return [(place, (*keys, key)) for key in instance if key not in schema.get("properties", ())]
    return [(place, keys)]
