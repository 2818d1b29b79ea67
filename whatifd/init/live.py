"""The live source that the environment points at."""

from whatifd.errors import ConfigError
from whatifd.traces.live.client import setting
from whatifd.traces.live.services import ADAPTERS


def live_source(service: str | None, project: str | None) -> dict[str, str]:
    """A config's `source` section. Langfuse goes first, unless a project is named: its keys name one."""
    found = [name for name, adapter in ADAPTERS.items() if setting(adapter.variables[0])]
    if "langfuse" in found:
        found = [name for name in found if (name == "langfuse") is not bool(project)] or found
    if not service and len(found) > 1:
        raise ConfigError(f"The environment is set up for {' and '.join(found)}. Choose one with --from.")
    if not (name := service or next(iter(found), None)):
        raise ConfigError(
            "Name a trace file, or set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY. For "
            "MLflow, Datadog or Braintrust, add --from. With no traces yet, try whatifd demo."
        )
    project = project or setting(*ADAPTERS[name].project_variables)
    return {"adapter": name} | ({"project": project} if project else {})


def service_variables(adapter: str) -> list[str]:
    """What a workflow must add for the source. The example workflow has Langfuse's already."""
    return [] if adapter in ("file", "langfuse") else list(filter(setting, ADAPTERS[adapter].variables))
