"""From a manifest's mapping, as users write it, to a `Manifest`."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from whatifd.config.documents import parse_data
from whatifd.errors import ConfigError
from whatifd.impact.manifest import Manifest, Part, Schema, Tool
from whatifd.impact.prompt_sections import tidy
from whatifd.impact.schemas import canonical, listed
from whatifd.traces.messages import tool_definition

MAX_PROMPT_CHARACTERS = 2_000_000
_IN_FILES = ("system_prompt", "few_shot_examples", "tools")
_KEYS = (*Manifest.__dataclass_fields__, *(f"{key}_file" for key in _IN_FILES), "model_parameters")
_LABELS = ("name", "description", "schema_version", "hash", "hashes")
_ARGUMENT_KEYS = ("parameters", "input_schema", "inputSchema")
_SCHEMA_KEYS = {
    "type",
    "properties",
    "$ref",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "items",
    "additionalProperties",
    "$defs",
}
_TYPES = ("string", "str", "integer", "int", "number", "float", "boolean", "bool", "array", "object")
_SECRET_KEY = re.compile(r"authorization|headers|api_?key", re.IGNORECASE)
_RETURN_KEYS = ("returns", "output_schema", "outputSchema")


@dataclass(frozen=True)
class Parser:
    """`name` stands for the manifest in errors. Files that it names are read by `read`, from `folder`."""

    name: str
    folder: Path
    read: Callable[[Path], str]

    def manifest(self, raw: Any) -> Manifest:
        if not isinstance(raw, dict):
            self._refuse("a manifest is a mapping, with keys such as model, system_prompt and tools.")
        raw = self._plain(raw)
        for key in raw.keys() - {*_KEYS, *_LABELS}:
            guess = get_close_matches(key.lower(), _KEYS, n=1)
            self._refuse(
                f"unknown key {key!r}. "
                + (f"Did you mean {guess[0]}?" if guess else f"The keys are {', '.join(_KEYS)}.")
            )
        if raw.get("schema_version", 1) != 1:
            self._refuse("this is a newer kind of manifest. Upgrade whatifd.")
        raw = self._with_files(raw)
        model, parameters = self._model(raw)
        manifest = Manifest(
            model=model,
            parameters=parameters,
            system_prompt=raw.get("system_prompt"),
            few_shot_examples=raw.get("few_shot_examples"),
            tools=self.tools(raw["tools"]) if "tools" in raw else None,
            skills=self._parts(raw["skills"], "skills", {}) if "skills" in raw else None,
            subagents=self._parts(raw["subagents"], "subagents", {}) if "subagents" in raw else None,
            output_schema=self._output_schema(raw.get("output_schema")),
            workflow=raw.get("workflow"),
        )
        if manifest == Manifest():
            self._refuse("it describes nothing. Add model, system_prompt or tools.")
        return manifest

    def document(self, path: Path) -> Any:
        """A YAML or JSON file's content."""
        return parse_data(self.read(path), name=str(path))

    def tools(self, raw: Any) -> dict[str, Tool]:
        if isinstance(raw, dict) and isinstance(raw.get("tools"), list):  # An MCP tools/list result.
            raw = raw["tools"]
        return {name: self._tool(name, body) for name, body in self._named(raw, "tools").items()}

    def _refuse(self, problem: str) -> NoReturn:
        raise ConfigError(f"{self.name}: {problem}")

    def _plain(self, value: Any) -> Any:
        """JSON values only, with one spelling for each number."""
        if isinstance(value, dict):
            if any(isinstance(key, bool) or key is None for key in value):
                self._refuse("YAML reads a key such as on, no or null as a value. Put that key in quotes.")
            return {str(key): self._plain(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(inner) for inner in value]
        if isinstance(value, float) and math.isfinite(value):
            return int(value) if value.is_integer() else value
        if not isinstance(value, str | int | date | None):
            self._refuse(f"it holds a {type(value).__name__} that JSON cannot. Use text or a finite number.")
        return value.isoformat() if isinstance(value, date) else value

    def _path(self, name: Any, key: str) -> Path:
        if not isinstance(name, str) or not name.strip():
            self._refuse(f"{key} should be a file's path.")
        return self.folder / name

    def _with_files(self, raw: dict[str, Any]) -> dict[str, Any]:
        """The mapping with the content of its prompt, examples and tools files in their place."""
        raw = dict(raw)
        for key, read in zip(_IN_FILES, (self.read, self._examples, self.document), strict=True):
            if (name := raw.pop(f"{key}_file", None)) is not None:
                if raw.get(key) is not None:
                    self._refuse(f"{key} and {key}_file are both set. Keep one.")
                raw[key] = self._plain(read(self._path(name, f"{key}_file")))
        if (prompt := raw.get("system_prompt")) is not None:
            if not isinstance(prompt, str):
                self._refuse("system_prompt should be text. Put it in quotes, or under system_prompt: |.")
            if len(prompt) > MAX_PROMPT_CHARACTERS:
                self._refuse(f"the prompt is over {MAX_PROMPT_CHARACTERS:,} characters. Check the file.")
            raw["system_prompt"] = tidy(prompt)
        if (examples := raw.get("few_shot_examples")) is not None:
            if not isinstance(examples, list):
                self._refuse(
                    "few_shot_examples should be a list, such as [{input: ..., output: ...}]. Name a file "
                    "with "
                    "few_shot_examples_file."
                )
            raw["few_shot_examples"] = _tidied(examples)
        return raw

    def _examples(self, path: Path) -> Any:
        if path.suffix.lower() != ".jsonl":
            return self.document(path)
        lines = enumerate(self.read(path).split("\n"), 1)
        return [parse_data(line, name=f"{path}:{number}") for number, line in lines if line.strip()]

    def _model(self, raw: dict[str, Any]) -> tuple[str | None, dict[str, Any] | None]:
        model = raw.get("model")
        given = [raw.get("parameters"), raw.get("model_parameters")]
        if isinstance(model, dict):
            rest = dict(model)
            provider, name = rest.pop("provider", None), rest.pop("name", None)
            given += [rest.pop("parameters", None), rest or None]
            model = f"{provider}/{name}" if provider and name else name or ""
        if model is not None and not (isinstance(model, str) and model.strip()):
            self._refuse("model should be a name such as openai/gpt-4o, or a mapping with name and provider.")
        if not all(isinstance(values, dict | None) for values in given):
            self._refuse("parameters should be a mapping, such as {max_tokens: 1024}.")
        stated = [values for values in given if values is not None]
        parameters = {key: value for values in stated for key, value in values.items() if value is not None}
        return model and model.strip(), _without_secrets(parameters) if stated else None

    def _named(self, raw: Any, key: str) -> dict[str, dict[str, Any]]:
        """A list of names or of mappings with a name, or a mapping by name."""
        if isinstance(raw, dict):
            raw = [{"name": k, **(v if isinstance(v, dict) else {"description": v})} for k, v in raw.items()]
        if not isinstance(raw, list | None):
            self._refuse(
                f"{key} should be a list." + (" Name a file with tools_file." if key == "tools" else "")
            )
        found = {}
        for position, item in enumerate(raw or ()):
            body = item if isinstance(item, dict) else {"name": item}
            body = body["function"] if isinstance(body.get("function"), dict) else body
            name = (
                body.get("name")
                or body.get("server_label")
                or (body.get("type") if key == "tools" and body.get("type") != "function" else None)
            )
            if not isinstance(name, str) or not name.strip():
                self._refuse(f"{key}[{position}] has no name. Give it one, as text.")
            if (name := name.strip()) in found:
                self._refuse(f"{key} has {name!r} twice. Keep one.")
            found[name] = body | {"name": name}
        return found

    def _tool(self, name: str, body: dict[str, Any]) -> Tool:
        known = (*_ARGUMENT_KEYS, *_RETURN_KEYS, "name", "description")
        for key in body.keys() - known:
            if guess := get_close_matches(key.lower(), known, n=1, cutoff=0.8):
                self._refuse(f"the tool {name} has the unknown key {key!r}. Did you mean {guess[0]}?")
        function = tool_definition(body)["function"]
        returns = next((body[key] for key in _RETURN_KEYS if body.get(key) is not None), None)
        is_hosted = body.get("type") not in (None, "function", "custom")
        settings = {key: body[key] for key in body if key not in known} if is_hosted else body.get("settings")
        if not isinstance(settings, dict | None):
            self._refuse(f"the settings of {name} should be a mapping.")
        return Tool(
            name,
            tidy(str(function["description"])),
            self._schema(function["parameters"], f"the argument schema of {name}"),
            None if returns is None else self._schema(returns, f"the return schema of {name}"),
            _without_secrets(settings),
        )

    def _schema(self, raw: Any, what: str) -> Schema:
        if not isinstance(raw, dict):
            self._refuse(f"{what} should be a JSON Schema, such as {{type: object, properties: ...}}.")
        if (
            raw
            and _SCHEMA_KEYS.isdisjoint(raw)
            and any(isinstance(v, dict) or v in _TYPES for v in raw.values())
        ):
            self._refuse(f"{what} would accept anything. Put its fields under properties, with type: object.")
        schema: Schema = canonical(raw)
        return schema

    def _output_schema(self, raw: Any) -> Schema | None:
        # As OpenAI's response_format and Anthropic's format hold it.
        for wrapper in ("json_schema", "schema"):
            raw = raw[wrapper] if isinstance(raw, dict) and isinstance(raw.get(wrapper), dict) else raw
        return None if raw is None else self._schema(raw, "output_schema")

    def _parts(self, raw: Any, key: str, found: dict[str, Part]) -> dict[str, Part]:
        """Skills or subagents. Subagents' own subagents join the same mapping, so they may form a loop."""
        for name, body in self._named(raw, key).items():
            if name in found and (found[name].content or found[name].tools):
                continue
            parser = self
            if "manifest" in body:
                path = self._path(body.pop("manifest"), f"the manifest of {name}")
                parser = Parser(str(path), path.parent, self.read)
                if not isinstance(stated := parser._plain(parser.document(path)), dict):
                    parser._refuse("a manifest is a mapping, with keys such as system_prompt and tools.")
                body = stated | body
            if "file" in body:
                body["content"] = tidy(parser.read(parser._path(body.pop("file"), f"the file of {name}")))
            content = {k: v for k, v in parser._with_files(body).items() if k != "name" and v is not None}
            tools, inner = parser.tools(content.pop("tools", None)), content.get("subagents")
            if key == "skills":  # A skill that only names a tool does not supply it.
                named = sorted(name for name in tools if name in listed(body.get("tools")))
                content |= {"uses": named} if named else {}
                tools = {name: tool for name, tool in tools.items() if name not in named}
            if inner is not None:
                content["subagents"] = sorted(parser._named(inner, "subagents"))
            found[name] = Part(name, content, tools)
            parser._parts(inner, "subagents", found)
        return found


def _tidied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tidied(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_tidied, value))
    return tidy(value) if isinstance(value, str) else value


def _without_secrets(settings: Any) -> Any:
    """Manifests are printed and stored, and a key is no part of what an agent does."""
    if not isinstance(settings, dict):
        return settings
    return {key: _without_secrets(value) for key, value in settings.items() if not _SECRET_KEY.search(key)}
