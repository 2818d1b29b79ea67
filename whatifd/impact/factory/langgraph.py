"""A LangGraph graph's manifest, read from the objects that its nodes refer to."""

import inspect
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from whatifd.impact.factory.objects import (
    describe_tool,
    fingerprint,
    is_a,
    private_attribute,
    referred_to,
    schema_of,
)
from whatifd.models.apis.api import named_part
from whatifd.replay.workers.startup.sitecustomize import is_installed
from whatifd.traces.messages import text_of

_MAX_DEPTH = 8
_PARAMETERS = """
    temperature top_p top_k max_tokens max_completion_tokens max_output_tokens seed stop
    frequency_penalty presence_penalty reasoning_effort reasoning thinking verbosity
"""
_PROMPT_WORDS = ("prompt", "instructions", "system")
_HOLDERS = ("func", "afunc", "bound", "steps", "messages", "runnable")


@dataclass
class _Node:
    """What one node's code can reach."""

    models: list[Any] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)
    graphs: list[Any] = field(default_factory=list)
    code: set[str] = field(default_factory=set)
    output_schema: Any = None
    seen: dict[int, Any] = field(default_factory=dict)

    def visit(self, value: Any, name: str = "", depth: int = 0) -> None:
        if depth > _MAX_DEPTH or id(value) in self.seen:
            return
        if isinstance(value, str):
            if " " in value and any(word in name.lower() for word in _PROMPT_WORDS):
                self.prompts.append(value)
            return
        self.seen[id(value)] = value
        if is_a(value, "BaseChatModel"):
            self.models.append(value)
        elif is_a(value, "SystemMessage"):
            self.prompts.append(text_of({"content": value.content}))
        elif is_a(value, "SystemMessagePromptTemplate"):
            self.prompts.append(getattr(value.prompt, "template", ""))
        elif is_a(value, "BaseTool"):
            self.tools.append(describe_tool(value))
        elif is_a(value, "CompiledStateGraph"):
            self.graphs.append(value)
        elif name.endswith("response_format") and value is not None:
            self._read_response_format(value[1] if isinstance(value, tuple) else value)
        else:
            for inner_name, inner in self._inside(value):
                self.visit(inner, inner_name, depth + 1)

    def _read_response_format(self, given: Any) -> None:
        self.output_schema = schema_of(given.schema if type(given).__name__.endswith("Strategy") else given)
        if not is_a(given, "ProviderStrategy"):  # The model may give its answer by calling a tool.
            schemas = [spec.json_schema for spec in getattr(given, "schema_specs", ())] or [
                self.output_schema
            ]
            self.tools += [
                {"name": schema["title"], "description": schema.get("description"), "parameters": schema}
                for schema in schemas
                if "title" in schema
            ]

    def _inside(self, value: Any) -> list[tuple[str, Any]]:
        if isinstance(value, list | tuple | dict):
            return [("", inner) for inner in (value.values() if isinstance(value, dict) else value)]
        if isinstance(value, partial):
            return [("", value.func), ("", value.args), *value.keywords.items()]
        if inspect.isfunction(value) or inspect.ismethod(value):
            return self._referred_to(value)
        if is_a(value, "ToolNode"):
            return [("", value.tools_by_name)]
        if is_a(value, "RunnableBindingBase"):
            self.tools += [tool for tool in value.kwargs.get("tools", ()) if isinstance(tool, dict)]
        if is_a(value, "Runnable"):
            return [("", getattr(value, holder, None)) for holder in _HOLDERS]
        return []

    def _referred_to(self, function: Any) -> list[tuple[str, Any]]:
        code = getattr(function, "__code__", None)
        if code and not code.co_filename.startswith("<") and not is_installed(code.co_filename):
            self.code.add(fingerprint(function))
            return [
                *referred_to(function).items(),
                *getattr(getattr(function, "__self__", None), "__dict__", {}).items(),
            ]
        # A library's globals are its own; only what it was given belongs to the agent.
        return [(k, v) for k, v in referred_to(function).items() if code and k in code.co_freevars]

    def parts(self) -> dict[str, Any]:
        parts: dict[str, Any] = {"system_prompt": "\n\n".join(dict.fromkeys(self.prompts)) or None}
        for model in self.models[:1]:
            values = {key: getattr(model, key, None) for key in _PARAMETERS.split()}
            named = private_attribute(model, "_get_ls_params")()
            provider, name = named.get("ls_provider"), named.get("ls_model_name")
            parts["model"] = f"{provider}/{name}" if name else type(model).__name__
            parts["parameters"] = {key: value for key, value in values.items() if value is not None}
        return parts


def describe_graph(graph: Any, depth: int = 0) -> dict[str, Any]:
    """The first node with a model is the agent. Subgraphs and nodes that differ from it are subagents."""
    builder = getattr(graph, "builder", graph)
    nodes = {name: _Node() for name in builder.nodes}
    for name, node in nodes.items():
        node.visit(builder.nodes[name].runnable)
        for branch in builder.branches.get(name, {}).values():
            router = _Node()
            router.visit(branch.path)
            node.code |= router.code
    asking = [name for name, node in nodes.items() if node.models]
    main = nodes[asking[0]].parts() if asking else {}
    others = {name: nodes[name].parts() for name in asking[1:]}
    subagents = [{"name": name, **parts} for name, parts in others.items() if parts != main]
    subagents += [
        {"name": name, **describe_graph(node.graphs[0], depth + 1)}
        for name, node in nodes.items()
        if node.graphs and name not in others and depth < _MAX_DEPTH
    ]
    tools = {_tool_name(tool): tool for node in nodes.values() for tool in node.tools}
    return {
        **main,
        "tools": list(tools.values()),
        "subagents": subagents,
        "output_schema": next((node.output_schema for node in nodes.values() if node.output_schema), None),
        "workflow": {
            "nodes": sorted(nodes),
            "edges": sorted(_edges(builder)),
            "code": {name: sorted(node.code) for name, node in nodes.items() if node.code},
        },
    }


def _tool_name(tool: dict[str, Any]) -> Any:
    return named_part(tool).get("name") or tool.get("type")


def _edges(builder: Any) -> set[str]:
    pairs = [*builder.edges, *((start, end) for starts, end in builder.waiting_edges for start in starts)]
    pairs += [(name, end) for name, spec in builder.nodes.items() for end in spec.ends or ()]
    for start, branches in builder.branches.items():
        pairs += [(start, end) for branch in branches.values() for end in (branch.ends or {}).values()]
    return {f"{start} -> {end}" for start, end in pairs}
