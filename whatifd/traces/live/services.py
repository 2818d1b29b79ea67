"""The services that are read through `Project`, and the variables that set each up."""

from collections.abc import Callable
from dataclasses import dataclass

from whatifd.config import Config
from whatifd.config.filter import parse_filter
from whatifd.traces.live import braintrust, datadog, mlflow
from whatifd.traces.live.client import setting
from whatifd.traces.live.langfuse import client as langfuse
from whatifd.traces.live.langfuse.routes import Routes
from whatifd.traces.live.service import Service


@dataclass(frozen=True)
class Adapter:
    """One kind of service.

    Attributes:
        connect: Takes the project's name, which may be empty, and the config.
        variables: All that a CI job may need. The first is set wherever the service is read.
        project_variables: Those that may name the project.
        is_open_to_runners: Whether an agent may reach the server in a replay, as it may for its prompts.
    """

    url: Callable[[], str]
    connect: Callable[[str, Config], Service]
    variables: tuple[str, ...]
    project_variables: tuple[str, ...] = ()
    is_open_to_runners: bool = True

    def open(self, config: Config) -> Service:
        return self.connect(config.source.project or setting(*self.project_variables), config)


def _langfuse(_: str, config: Config) -> Service:
    terms = (term for cohort in config.cohorts.values() for term in parse_filter(cohort.filter))
    return Routes(
        langfuse.connect(), {v for term in terms if term.kind == "environment" for v in term.values}
    )


ADAPTERS = {
    "langfuse": Adapter(
        langfuse.base_url, _langfuse, ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY", "LANGFUSE_BASE_URL")
    ),
    "mlflow": Adapter(
        mlflow.base_url,
        lambda project, _: mlflow.MLflow(project),
        mlflow.VARIABLES,
        ("MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"),
    ),
    "datadog": Adapter(
        datadog.base_url,
        lambda project, _: datadog.Datadog(project),
        ("DD_APP_KEY", "DD_API_KEY", "DD_SITE"),
        ("DD_LLMOBS_ML_APP",),
    ),
    "braintrust": Adapter(
        braintrust.base_url,
        lambda project, _: braintrust.Braintrust(project),
        ("BRAINTRUST_API_KEY", "BRAINTRUST_API_URL", "BRAINTRUST_APP_URL", "BRAINTRUST_ORG_NAME"),
        ("BRAINTRUST_PROJECT", "BRAINTRUST_PROJECT_ID", "BRAINTRUST_DEFAULT_PROJECT_ID"),
        is_open_to_runners=False,  # Its SDK has no off switch, so replays would join the production logs.
    ),
}
