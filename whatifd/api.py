"""The whole job from a config: `fork`, with the features that take part in it."""

from whatifd.base.event_loop import run_to_end
from whatifd.config import Config, ConfigSource, load_config
from whatifd.experiment.features import Feature
from whatifd.experiment.fork import fork
from whatifd.experiment.options import ForkOptions, ForkResult
from whatifd.history.feature import HistoryFeature
from whatifd.judge_check.feature import JudgeCheckFeature
from whatifd.result import Report
from whatifd.review.feature import LabelsFeature
from whatifd.types.manifest import RunManifest


def run_experiment(config: ConfigSource, *, resume: bool = False, profile: str | None = None) -> Report:
    """Run an experiment and return its report. Works inside a running event loop too.

    Args:
        config: A config file's path, a mapping of the same shape, or a loaded config.
        resume: Take up this experiment's last run where it stopped.
        profile: In place of `reporting.profile`, as `--profile`.

    Raises:
        WhatifdError: The run could not start. A run that is stopped midway, as by its budget or a wrong
            key, returns an Inconclusive report that says why.
    """
    result = run_fork(load_config(config), ForkOptions(resume=resume, profile=profile))
    assert result.report is not None  # Only a dry run or a skipped one has none.
    result.delivered()
    return result.report


def run_fork(config: Config, options: ForkOptions) -> ForkResult[Report]:
    return run_to_end(fork(config, options, features, Report))


def features(config: Config, runtime: RunManifest) -> list[Feature]:
    found = [JudgeCheckFeature(config, runtime), HistoryFeature(config, runtime), LabelsFeature(config)]
    if config.impact:
        from whatifd.impact.feature import ImpactFeature

        found.append(ImpactFeature(config))
    return found
