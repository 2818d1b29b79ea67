"""An OpenAI Agents SDK agent's manifest."""

from importlib import import_module
from typing import Any

from whatifd.impact.factory.objects import describe_tool, fingerprint, is_a, private_attribute


def describe_agent(root: Any) -> dict[str, Any]:
    """Every agent that the root can reach, by a handoff or as a tool, is a subagent."""
    agents = {root.name: root}
    queue = [root]
    for agent in queue:
        as_tools = [private_attribute(t, "_agent_instance") for t in agent.tools if is_a(t, "FunctionTool")]
        for other in [*map(_handed_to, agent.handoffs), *as_tools]:
            if other is not None and other.name not in agents:
                agents[other.name] = other
                queue.append(other)
    subagents = [{"name": agent.name, **_own_parts(agent)} for agent in queue[1:]]
    return _own_parts(root) | {"subagents": subagents}


def _handed_to(handoff: Any) -> Any:
    if not is_a(handoff, "Handoff"):
        return handoff
    reference = private_attribute(handoff, "_agent_ref")
    return reference and reference()


def _own_parts(agent: Any) -> dict[str, Any]:
    sdk = import_module("agents")
    handoffs = [h if is_a(h, "Handoff") else sdk.handoff(h) for h in agent.handoffs]
    tools = [describe_tool(tool) for tool in agent.tools] + [
        {"name": h.tool_name, "description": h.tool_description, "parameters": h.input_json_schema}
        for h in handoffs
    ]
    behavior = agent.tool_use_behavior
    workflow = {
        "guardrails": sorted(g.get_name() for g in (*agent.input_guardrails, *agent.output_guardrails)),
        "tool_use_behavior": fingerprint(behavior) if callable(behavior) else behavior,
        "instructions_code": fingerprint(agent.instructions) if callable(agent.instructions) else None,
        "stored_prompt": fingerprint(agent.prompt) if callable(agent.prompt) else agent.prompt,
        "mcp_servers": sorted(server.name for server in agent.mcp_servers),
    }
    model, settings = agent.model, agent.model_settings.to_json_dict()
    return {
        "model": model
        if isinstance(model, str | None)
        else str(getattr(model, "model", type(model).__name__)),
        # Headers may hold keys, and the rest of these do not reach the model.
        "parameters": {k: v for k, v in settings.items() if v is not None and k not in _NOT_PARAMETERS},
        "system_prompt": None if callable(agent.instructions) else agent.instructions or "",
        "tools": tools,
        "output_schema": _output_schema(sdk, agent.output_type),
        "workflow": {key: value for key, value in workflow.items() if value},
    }


_NOT_PARAMETERS = ("extra_headers", "extra_query", "extra_args", "metadata", "retry", "timeout")


def _output_schema(sdk: Any, kind: Any) -> Any:
    if kind is None or kind is str:
        return None
    return (kind if is_a(kind, "AgentOutputSchemaBase") else sdk.AgentOutputSchema(kind)).json_schema()
