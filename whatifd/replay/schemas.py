"""JSON schemas in the few keywords that Inspect passes on to every provider."""

from typing import Any

from whatifd.models.apis.api import Json
from whatifd.traces.messages import as_text

_KEYWORDS = {
    "type",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "additionalProperties",
    "anyOf",
}
_KEYWORDS |= {"format", "default", "pattern", "minLength", "maxLength", "minimum", "maximum", "examples"}
_ROOT_KEYWORDS = {"type", "properties", "required", "additionalProperties"}
_REMARKS = {"title", "$schema", "$id", "$comment"}
_DEFINITIONS = ("$defs", "definitions")
_MOST_EXPANSIONS = 1000


class PlainSchema:
    """References are written out. A keyword with no equivalent is told to the model in a description.

    Attributes:
        note: For a tool's schema, which has no description of its own: what to add to the tool's.
        is_exact: No keyword had to be told in words.
    """

    def __init__(self, schema: Json, *, is_tools: bool = False) -> None:
        self._root, self._expansions, self._has_references = schema, 0, False
        self.is_exact = True
        plain = self._plain({key: schema[key] for key in schema if key not in _DEFINITIONS}, ())
        kept = {key: schema[key] for key in _DEFINITIONS if key in schema and self._has_references}
        extra = {key: plain.pop(key) for key in list(plain) if is_tools and key not in _ROOT_KEYWORDS}
        told = extra.pop("description", None)
        self.schema = self._told(plain, kept) if not is_tools else plain
        self.note = self._told({"description": told}, extra | kept)["description"] if is_tools else None

    def _plain(self, node: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(node, dict):
            return node
        if (target := self._resolved(link := node.get("$ref"), within)) is not None:
            return self._plain(target | {k: v for k, v in node.items() if k != "$ref"}, (*within, str(link)))
        plain, rest = Json(), Json()
        for key, value in node.items():
            if key == "properties" and isinstance(value, dict):
                plain[key] = {name: self._object(each, within) for name, each in value.items()}
            elif key in ("anyOf", "oneOf") and isinstance(value, list) and "anyOf" not in plain:
                plain["anyOf"] = [self._object(each, within) for each in value]
            elif key == "const" and "enum" not in node:
                plain["enum"] = [value]
            elif key == "additionalProperties" or (key == "items" and isinstance(value, dict)):
                plain[key] = self._plain(value, within)
            elif key in _KEYWORDS and key not in ("items", "anyOf"):
                plain[key] = value
            elif key not in _REMARKS:
                rest[key] = value
        self._has_references |= '"$ref"' in as_text(rest)
        return self._told(plain, rest)

    def _object(self, node: Any, within: tuple[str, ...]) -> Any:
        """A schema may be a bare `true` or `false`."""
        return self._plain(node if isinstance(node, dict) else {} if node else {"not": {}}, within)

    def _resolved(self, link: Any, within: tuple[str, ...]) -> Json | None:
        if not str(link).startswith("#/") or link in within or self._expansions >= _MOST_EXPANSIONS:
            return None
        self._expansions += 1
        target: Any = self._root
        for key in link.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return target if isinstance(target, dict) else None

    def _told(self, plain: Json, rest: Json) -> Json:
        if not rest:
            return plain
        self.is_exact = False
        words = f"{plain.get('description') or ''}\n\nIt must also fit this JSON Schema: {as_text(rest)}"
        return plain | {"description": words.lstrip()}
