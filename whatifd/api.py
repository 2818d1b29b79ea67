"""The whole job from a config: `fork`, with the features that take part in it."""

from pathlib import Path
from typing import TYPE_CHECKING

from whatifd.base.event_loop import run_to_end
from whatifd.behaviour.feature import BehaviourFeature
from whatifd.changes.feature import ChangeFeature
from whatifd.config import Config, ConfigSource, load_config
from whatifd.experiment.features import Feature
from whatifd.experiment.fork import fork
from whatifd.experiment.options import ForkOptions, ForkResult
from whatifd.explain.records import Explanation
from whatifd.history.feature import HistoryFeature
from whatifd.judge_check.feature import JudgeCheckFeature
from whatifd.result import Report
from whatifd.review.feature import LabelsFeature
from whatifd.types.manifest import RunManifest

if TYPE_CHECKING:
    from whatifd.explain.run import ExplainOptions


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


def explain_run(
    config: ConfigSource, run: str | None = None, *, resume: bool = False, profile: str | None = None
) -> Explanation:
    """Find the edits that did a run's harm, say what broke, and judge the change without them.

    Args:
        config: As for `run_experiment`. It must still describe the change that the run tested.
        run: A run's id, or the path of its JSON report. By default the config's newest run.
        resume: Take up the last explanation of this run where it stopped.
        profile: In place of `reporting.profile`, as `--profile`.

    Raises:
        WhatifdError: It could not start. One that is stopped midway says why in `stopped`.
    """
    from whatifd.explain.run import ExplainOptions
    from whatifd.report.view import find_run

    loaded = load_config(config)
    shown = loaded.reporting.profile_for(profile)
    found = run_explain(loaded, *find_run(loaded.path, run, Report), ExplainOptions(resume=resume))
    assert isinstance(found, Explanation)  # Only a dry run gives lines.
    return found.cut(shown)


def run_explain(
    config: Config, path: Path, report: Report, options: "ExplainOptions"
) -> Explanation | list[str]:
    from whatifd.explain.run import explain

    return run_to_end(explain(config, path, report, options, features))


def features(config: Config, runtime: RunManifest) -> list[Feature]:
    found = [
        ChangeFeature(),
        BehaviourFeature(),
        JudgeCheckFeature(config, runtime),
        HistoryFeature(config, runtime),
        LabelsFeature(config),
    ]
    if config.impact:
        from whatifd.impact.feature import ImpactFeature

        found.append(ImpactFeature(config))
    return found
