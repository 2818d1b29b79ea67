"""A content-hashed snapshot of an agent."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from whatifd.base.hashing import digest
from whatifd.impact.activity import handoff_names, slug
from whatifd.impact.prompt_sections import split_sections
from whatifd.traces.messages import tool_definition

Schema = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    """`settings` are those of a provider's own tool, such as its web search."""

    name: str
    description: str
    parameters: Schema
    returns: Schema | None = None
    settings: dict[str, Any] | None = None

    def to_mapping(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Part:
    """A skill or a subagent: its tools, and whatever else the manifest says of it."""

    name: str
    content: dict[str, Any]
    tools: dict[str, Tool] = field(default_factory=dict)

    def to_mapping(self) -> dict[str, Any]:
        return {"name": self.name, **self.content} | ({"tools": _plain(self.tools)} if self.tools else {})


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """An agent. A component that is `None` was not stated, which is not the same as being empty."""

    model: str | None = None
    parameters: dict[str, Any] | None = None
    system_prompt: str | None = None
    few_shot_examples: list[Any] | None = None
    tools: dict[str, Tool] | None = None
    skills: dict[str, Part] | None = None
    subagents: dict[str, Part] | None = None
    output_schema: Schema | None = None
    workflow: Any = None

    @cached_property
    def callable_tools(self) -> dict[str, Tool]:
        """The agent's tools, and those of its skills and subagents."""
        parts = [*(self.skills or {}).values(), *(self.subagents or {}).values()]
        return {name: tool for part in parts for name, tool in part.tools.items()} | (self.tools or {})

    @property
    def tool_definitions(self) -> list[dict[str, Any]]:
        """The callable tools, as a request holds them."""
        return [tool_definition(tool.to_mapping()) for tool in self.callable_tools.values()]

    @cached_property
    def lists_every_tool(self) -> bool:
        """False where MCP servers supply more tools while the agent runs."""
        workflows = [
            self.workflow,
            *(part.content.get("workflow") for part in (self.subagents or {}).values()),
        ]
        hosted = [tool.settings.get("type") for tool in self.callable_tools.values() if tool.settings]
        return "mcp" not in hosted and not any(
            isinstance(w, dict) and w.get("mcp_servers") for w in workflows
        )

    def serves_unlisted(self, tool: str) -> bool:
        """Whether a tool that is not listed may be served all the same: by a handoff, a skill or MCP."""
        return tool not in self.callable_tools and (
            slug(tool) in self._entrances or not self.lists_every_tool
        )

    @cached_property
    def _entrances(self) -> set[str]:
        handoffs = {name for subagent in self.subagents or () for name in handoff_names(subagent)}
        return handoffs.union(map(slug, self.skills or ()))

    @cached_property
    def hashes(self) -> dict[str, Any]:
        """A hash for each stated component, and for each prompt section, tool, skill and subagent."""
        hashes: dict[str, Any] = {}
        for key, value in self.to_mapping().items():
            if key == "system_prompt":
                hashes[key] = {section.name: _hash(section.text) for section in split_sections(value)}
            elif key in _NAMED:
                hashes[key] = {item["name"]: _hash(item) for item in value}
            else:
                hashes[key] = _hash(value)
        return hashes

    @cached_property
    def hash(self) -> str:
        return _hash(self.to_mapping())

    def to_mapping(self) -> dict[str, Any]:
        """The stated components, as a manifest file holds them."""
        stated = {
            key: value for key in self.__dataclass_fields__ if (value := getattr(self, key)) is not None
        }
        return {key: _plain(value) if key in _NAMED else value for key, value in stated.items()}

    def to_document(self) -> dict[str, Any]:
        """A manifest file that also shows the hashes."""
        return {"schema_version": 1, "hash": self.hash, "hashes": self.hashes, **self.to_mapping()}


_NAMED = ("tools", "skills", "subagents")


def _plain(items: dict[str, Any]) -> list[dict[str, Any]]:
    return [items[name].to_mapping() for name in sorted(items)]


def _hash(value: Any) -> str:
    return digest(value)[:16]
