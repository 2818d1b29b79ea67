"""What differs between two schemas, field by field."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from whatifd.impact.manifest import Schema
from whatifd.impact.records import Severity
from whatifd.impact.schemas import follow, listed

FieldPath = tuple[str | None, ...]
"""Property names, with `None` for an array's items."""

_Fields = dict[FieldPath, Schema]
_NOTES = ("description", "examples", "deprecated", "$schema", "$id")
_MAX_FIELDS = 5_000


@dataclass(frozen=True)
class Difference:
    """`worst` is the most that it could do to a call."""

    path: FieldPath
    kind: Literal["added", "removed", "default", "other"]
    text: str
    worst: Severity


def differences(old: Schema, new: Schema) -> list[Difference]:
    """Every difference between two canonical schemas. Equal schemas have none, and others at least one."""
    if old == new:
        return []
    before, after = _fields(old), _fields(new)
    found: list[Difference] = []
    for path in {**after, **before}:
        if path in before and path in after:
            found += _compare(path, before, after)
        elif path[:-1] not in before or path[:-1] not in after:
            continue  # Its parent was added or removed.
        elif path[-1] is None:
            worst: Severity = "high" if path in after else "low"
            found.append(Difference(path, "other", f"{spell(path)} changed its items", worst))
        elif path in before:
            found.append(Difference(path, "removed", f"removed {spell(path)}", "medium"))
        elif path[-1] in _required(after[path[:-1]]):
            found.append(Difference(path, "added", f"added required {spell(path)}", "high"))
        else:
            found.append(Difference(path, "added", f"added optional {spell(path)}", "low"))
    return found or [Difference((), "other", "the schema's definitions changed", "medium")]


def spell(path: FieldPath) -> str:
    return "$" + "".join("[*]" if step is None else f".{step}" for step in path)


def values_at(value: Any, path: FieldPath) -> list[Any]:
    """The values that a path reaches."""
    values = [value]
    for step in path:
        if step is None:
            values = [item for v in values if isinstance(v, list) for item in v]
        else:
            values = [v[step] for v in values if isinstance(v, dict) and step in v]
    return values


def is_left_out(value: Any, path: FieldPath) -> bool:
    """Whether an object that could have the path's last property lacks it."""
    return bool(path) and any(isinstance(v, dict) and path[-1] not in v for v in values_at(value, path[:-1]))


def _fields(root: Schema) -> _Fields:
    """Each field's own keywords, with references followed."""
    fields: _Fields = {}
    queue: list[tuple[FieldPath, Any, frozenset[str]]] = [((), root, frozenset())]
    for path, schema, followed in queue:
        own = fields.setdefault(path, {})
        if not isinstance(schema, dict) or len(queue) > _MAX_FIELDS:
            own |= {"not": {}} if schema is False else {}
            continue
        for key, value in schema.items():
            branches = (
                [b for b in listed(value) if b != {"type": "null"}] if key in ("anyOf", "allOf") else []
            )
            if key == "$ref" and isinstance(value, str):
                queue += [] if value in followed else [(path, follow(root, value), followed | {value})]
            elif key == "properties" and isinstance(value, dict):
                queue += [((*path, name), inner, followed) for name, inner in value.items()]
            elif key == "items" and isinstance(value, dict):
                queue.append(((*path, None), value, followed))
            elif len(branches) == 1:
                own |= {"nullable": True} if len(listed(value)) > 1 else {}
                queue.append((path, branches[0], followed))
            elif key not in ("$defs", "definitions"):
                own.setdefault(key, value)
    return fields


def _required(schema: Schema) -> list[Any]:
    return listed(schema.get("required", []))


def _compare(path: FieldPath, before: _Fields, after: _Fields) -> Iterator[Difference]:
    old, new = before[path], after[path]
    for name in _required(new):
        if name not in _required(old) and ((*path, name) in before or (*path, name) not in after):
            yield Difference(path, "other", f"{spell((*path, name))} is now required", "high")
    for name in _required(old):
        if name not in _required(new) and (*path, name) in after:
            yield Difference((*path, name), "other", f"{spell((*path, name))} is now optional", "low")
    for key in sorted({*old, *new} - {"required"}):
        if (key in old, old.get(key)) == (key in new, new.get(key)):
            continue
        if key == "default":
            yield Difference(path, "default", f"{spell(path)} changed its default", "medium")
        else:
            verb = "changed its" if key in old and key in new else "gained" if key in new else "lost"
            worst: Severity = "low" if key in _NOTES or _widens(key, old, new) else "high"
            yield Difference(path, "other", f"{spell(path) if path else 'the schema'} {verb} {key}", worst)


def _widens(key: str, old: Schema, new: Schema) -> bool:
    if key == "nullable":
        return key in new
    if key not in new or (key == "additionalProperties" and new[key] is True):
        return True
    if key not in old:
        return False
    before, after = old[key], new[key]
    if key in ("enum", "type", "anyOf"):
        allowed = [*listed(after), *(["integer"] if key == "type" and "number" in listed(after) else [])]
        return all(value in allowed for value in listed(before))
    if isinstance(before, int | float) and isinstance(after, int | float):
        return ("max" in key.lower() and after > before) or ("min" in key.lower() and after < before)
    return False
