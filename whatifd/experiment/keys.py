"""The store's keys. Each covers all that we can see that could change a result."""

from functools import cached_property
from secrets import token_hex

from whatifd import __version__, git
from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ReplayConfig, ScoreCase
from whatifd.experiment.control import Control
from whatifd.models.call import Request
from whatifd.models.names import endpoints
from whatifd.replay.case import Case
from whatifd.scoring.identity import metric_definition
from whatifd.scoring.metrics import uses_rubric
from whatifd.scoring.prompt import judge_messages
from whatifd.store.project import Project

_WRITTEN_BY_RUNS = (".jsonl", ".ndjson", ".csv", ".db", ".sqlite", ".sqlite3", ".pkl", ".out")


def run_identity(config: Config) -> str:
    """What two runs must share for one to resume the other. Limits and reporting may differ."""
    filters = {name: cohort.filter for name, cohort in config.cohorts.items()}
    chosen = config.model_dump(include={"source": True, "change": True, "selection": {"seed", "score_name"}})
    return digest(config.experiment, config.target.runner, chosen, filters)


class Keys:
    """`is_blind` turns true once a key needed the project's files, and there were too many to read."""

    def __init__(self, config: Config, project: Project, control: Control) -> None:
        self._config, self._project, self._control = config, project, control
        self._metrics: dict[str, str] = {}
        self.is_blind = False

    def replay(self, case: Case, arm: str, repeat: int, job: Request | ReplayConfig) -> str:
        is_base = arm == "control" and self._control.mode == "ref"
        code = None if isinstance(job, Request) else self._base_code if is_base else self.agent_code
        return digest(self.attempt(case, arm, repeat, job), code)

    def attempt(self, case: Case, arm: str, repeat: int, job: Request | ReplayConfig) -> str:
        """What a replay is given, apart from the user's code."""
        trace = case.trace
        if isinstance(job, Request):
            agent: object = (endpoints(job.model), self._config.target.max_steps)
        else:
            agent = (case.input, trace.tools)
        simulated_from = trace.messages if self._simulator else None
        place = (trace.trace_id, case.turn, case.step, arm, repeat, case.matches_loosely)
        return digest("replay", self._replay_settings, place, job, agent, case.recorded_calls, simulated_from)

    @property
    def may_reuse_replays(self) -> bool:
        """A user's runner may depend on what we cannot see, so it runs anew unless watched."""
        target = self._config.target
        if self._control.mode == "baseline" and self._config.scorer.cache_mode == "auto":
            return False  # A stored replay would hide the drift that a baseline is there to catch.
        return target.kind == "builtin" or target.watch is not None

    def may_reuse_scores(self, metric: MetricConfig) -> bool:
        """The same holds for a `score_fn`, of which only the calls to the judge are reused."""
        return not metric.score_fn or self._config.scorer.watch is not None

    def score(self, metric: MetricConfig, case: ScoreCase) -> str:
        judged = judge_messages(metric, case) if uses_rubric(metric) else case
        return digest("score", self._metric(metric), case.trace_id, judged)

    def judge_call(self, request: Request, trace_id: str, times_before: int) -> str:
        return digest("call", __version__, endpoints(request.model), request, trace_id, times_before)

    @cached_property
    def experiment(self) -> str:
        """What the runs whose evidence adds up have in common, besides each case's own keys."""
        config = self._config
        target, scorer, mode = config.target, config.scorer, self._control.mode
        code: list[object] = [__version__, self._base_code if mode == "ref" else None]
        if target.kind != "builtin":
            code += [target.runner, self._lasting(target.watch, key="target.watch")]
        if any(metric.score_fn for metric in scorer.all_metrics):
            code.append(self._lasting(scorer.watch, key="scorer.watch"))
        metrics = {metric.name: (metric_definition(metric), metric.weight) for metric in scorer.all_metrics}
        judge = (scorer.judge_model, endpoints(scorer.judge_model))
        return digest("experiment", code, endpoints(), config.change.model_dump(), mode, metrics, judge)

    def _lasting(self, watch: list[str] | None, *, key: str) -> str:
        """The code without the data that a run may write, which would make each run a new experiment."""
        files = () if watch else self._project.everything or ()
        written = [path for path in files if path.suffix in _WRITTEN_BY_RUNS]
        return self._seen(self._project.identity(watch, key=key, without=written))

    def _metric(self, metric: MetricConfig) -> str:
        if metric.name not in self._metrics:
            model = self._config.scorer.judge_model
            judge = None if metric.check else (model, endpoints(model))
            code = self._scorer_code if metric.score_fn else None
            self._metrics[metric.name] = digest(__version__, metric_definition(metric), judge, code)
        return self._metrics[metric.name]

    @cached_property
    def agent_code(self) -> str:
        code = self._seen(self._project.identity(self._config.target.watch, key="target.watch"))
        return digest(code, self._config.target.runner, endpoints())

    @cached_property
    def _base_code(self) -> str:
        config = self._config
        tree = git.tree_of(config.folder, self._control.ref or "HEAD")
        tools = self._control.unpaired_tools
        return digest(
            tree, tools.wrapped if tools else (), self._project.packages, config.target.runner, endpoints()
        )

    @cached_property
    def _scorer_code(self) -> str:
        change = self._config.change
        named = filter(None, (change.system_prompt_file, change.tools_file))
        code = self._project.identity(self._config.scorer.watch, key="scorer.watch", without=named)
        return digest(self._seen(code), endpoints())

    @cached_property
    def _simulator(self) -> object:
        model = self._config.scorer.judge_model
        simulates = any(tool.on_miss == "simulate" for tool in self._config.target.tools.values())
        return (model, endpoints(model)) if simulates else None

    @cached_property
    def _replay_settings(self) -> str:
        tools = {
            name: tool.model_dump(exclude_unset=True) for name, tool in self._config.target.tools.items()
        }
        return digest(__version__, tools, self._simulator, self._config.timeouts.replay_seconds)

    def _seen(self, code: str | None) -> str:
        self.is_blind |= code is None
        return code or token_hex(16)
