"""The candidate that a config describes."""

from pathlib import Path

from whatifd.config import Config
from whatifd.config.documents import read_data, read_text
from whatifd.config.target import ChangeConfig
from whatifd.errors import ConfigError
from whatifd.replay.variant import Edits, Original, ToolDefinitions, Variant
from whatifd.traces.formats.tools import is_providers, without_secrets
from whatifd.traces.messages import tool_definition


def candidate_of(config: Config) -> Variant:
    """Reads the files, and fetches the managed prompt, that the config names."""
    change, control = config.change, config.control
    tools, provider_tools = _read_tools(change.tools_file) if change.tools_file else (None, None)
    spare = _read_tools(config.target.tools_file) if config.target.tools_file else ([], [])
    if provider_tools and config.target.runs_users_code:
        raise ConfigError(
            "change.tools_file: only the builtin runner can change a provider's own tool. Take it out of the "
            "file, and make that change in your agent's code."
        )
    edits = Edits(
        system_prompt=_prompt(change),
        is_template=change.langfuse_prompt is not None,
        prompt_key=next(iter(change.prompt_keys), "system_prompt"),
        prompt_edits=change.prompt_edits,
        model=change.model,
        tools=tools,
        provider_tools=provider_tools,
        overrides=change.overrides,
    )
    original = Original(
        system_prompt=control.system_prompt,
        model=control.model,
        overrides=control.overrides,
        spare_model=config.target.model,
        spare_tools=spare[0],
        spare_provider_tools=spare[1],
    )
    return Variant("candidate", edits=edits, original=original)


def _prompt(change: ChangeConfig) -> str | None:
    if change.langfuse_prompt:
        from whatifd.traces.live.langfuse.prompts import managed_prompt

        return managed_prompt(change.langfuse_prompt)
    return read_text(change.system_prompt_file) if change.system_prompt_file else change.system_prompt


def _read_tools(path: Path) -> tuple[ToolDefinitions, ToolDefinitions]:
    """The functions, and the provider's own tools."""
    data = read_data(path)
    try:
        listed = data["tools"] if isinstance(data, dict) else data
        functions = [tool_definition(tool) for tool in listed if not is_providers(tool)]
        return functions, [without_secrets(tool) for tool in listed if is_providers(tool)]
    except (KeyError, TypeError, AttributeError):
        raise ConfigError(
            f"{path} is not a list of tool definitions. Use the OpenAI, Anthropic or MCP shape."
        ) from None
