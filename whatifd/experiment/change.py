"""The candidate that a config describes."""

from pathlib import Path

from whatifd.config import Config
from whatifd.config.documents import read_data, read_text
from whatifd.config.target import ChangeConfig
from whatifd.errors import ConfigError
from whatifd.replay.variant import Edits, Original, ToolDefinitions, Variant
from whatifd.traces.messages import tool_definition


def candidate_of(config: Config) -> Variant:
    """Reads the files, and fetches the managed prompt, that the config names."""
    change, control = config.change, config.control
    edits = Edits(
        system_prompt=_prompt(change),
        is_template=change.langfuse_prompt is not None,
        prompt_key=next(iter(change.prompt_keys), "system_prompt"),
        prompt_edits=change.prompt_edits,
        model=change.model,
        tools=_read_tools(change.tools_file),
        overrides=change.overrides,
    )
    original = Original(
        system_prompt=control.system_prompt,
        model=control.model,
        overrides=control.overrides,
        spare_model=config.target.model,
        spare_tools=_read_tools(config.target.tools_file) or [],
    )
    return Variant("candidate", edits=edits, original=original)


def _prompt(change: ChangeConfig) -> str | None:
    if change.langfuse_prompt:
        from whatifd.traces.live.langfuse.prompts import managed_prompt

        return managed_prompt(change.langfuse_prompt)
    return read_text(change.system_prompt_file) if change.system_prompt_file else change.system_prompt


def _read_tools(path: Path | None) -> ToolDefinitions | None:
    if path is None:
        return None
    data = read_data(path)
    try:
        return [tool_definition(tool) for tool in (data["tools"] if isinstance(data, dict) else data)]
    except (KeyError, TypeError, AttributeError):
        raise ConfigError(
            f"{path} is not a list of tool definitions. Use the OpenAI, Anthropic or MCP shape."
        ) from None
