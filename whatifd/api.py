"""`run_experiment`: the whole job, from a config."""

from whatifd.config import ConfigSource, load_config
from whatifd.experiment.fork import fork
from whatifd.experiment.options import ForkOptions
from whatifd.result import Report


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
    result = fork(load_config(config), options=ForkOptions(resume=resume, profile=profile))
    assert result.report is not None  # Only a dry run or a skipped one has none.
    result.delivered()
    return result.report
