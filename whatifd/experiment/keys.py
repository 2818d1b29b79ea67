"""The store's keys. Each covers all that we can see that could change a result."""

from functools import cached_property
from secrets import token_hex

from whatifd import __version__
from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ScoreCase
from whatifd.models.call import Request
from whatifd.models.routes import Routes
from whatifd.replay.case import Case
from whatifd.replay.runners.runner import Runner
from whatifd.scoring.identity import metric_definition
from whatifd.scoring.metrics import uses_rubric
from whatifd.scoring.prompt import judge_messages
from whatifd.store.project import Project


class Keys:
    """`is_blind` turns true once a key needed the project's files, and there were too many to read."""

    def __init__(self, config: Config, project: Project) -> None:
        self._config, self._project = config, project
        self._endpoints = Routes(config.models).endpoints
        self._metrics: dict[str, str] = {}
        self.is_blind = False

    def attempt(self, case: Case, runner: Runner, repeat: int) -> str:
        """What a replay is given, apart from the user's code."""
        simulated_from = case.trace.messages if self._simulator else None
        place = (
            case.trace.trace_id,
            case.turn,
            case.step,
            runner.variant.draws,
            repeat,
            case.matches_loosely,
        )
        python = runner.variant.code.python or self._config.target.python
        given = (runner.job(case), runner.surroundings(case), python, case.recorded_calls, simulated_from)
        return digest("replay", self._replay_settings, place, *given)

    def code(self, runner: Runner) -> str | None:
        """The user's code that the runner runs, if any."""
        if not self._config.target.runs_users_code:
            return None
        if fingerprint := runner.variant.code.fingerprint:
            return digest(fingerprint, self._project.packages, self._config.target.runner, self._endpoints())
        return self._working_tree

    def may_reuse_scores(self, metric: MetricConfig) -> bool:
        """A `score_fn` may depend on what we cannot see, so only its calls to the judge are reused."""
        return not metric.score_fn or self._config.scorer.watch is not None

    def score(self, metric: MetricConfig, case: ScoreCase) -> str:
        judged = judge_messages(metric, case) if uses_rubric(metric) else case
        return digest("score", self._metric(metric), case.trace_id, judged)

    def judge_call(self, request: Request, trace_id: str, times_before: int) -> str:
        return digest("call", __version__, self._endpoints(request.model), request, trace_id, times_before)

    def experiment(self, control: Runner, candidate: Runner, *, mode: str) -> str:
        """What the runs whose evidence adds up have in common, besides each case's own keys."""
        target, scorer = self._config.target, self._config.scorer
        code: list[object] = [__version__, self.code(control) if control.variant.code.fingerprint else None]
        if candidate.variant.code.fingerprint:
            code.append(self.code(candidate))
        if target.runs_users_code:
            code += [target.runner, self._lasting(target.watch, key="target.watch")]
        if any(metric.score_fn for metric in scorer.all_metrics):
            code.append(self._lasting(scorer.watch, key="scorer.watch"))
        metrics = {metric.name: (metric_definition(metric), metric.weight) for metric in scorer.all_metrics}
        judge = (scorer.judge_model, self._endpoints(scorer.judge_model))
        arms = (candidate.variant.edits, control.variant.edits, mode, self._tool_settings)
        return digest("experiment", code, self._endpoints(), arms, metrics, judge, *self._user_setting)

    def change(self, control: Runner, candidate: Runner) -> str:
        """Which code is compared with which, whichever machine runs it and whichever judge scores it."""
        target, variants = self._config.target, (control.variant, candidate.variant)
        code = target.runs_users_code and self._project.shared_identity(target.watch, key="target.watch")
        arms = [variant.code.fingerprint for variant in variants]
        return digest("change", token_hex(16) if code is None else code, target.runner, arms)

    def _lasting(self, watch: list[str] | None, *, key: str) -> str:
        return self._seen(self._project.lasting_identity(watch, key=key))

    def _metric(self, metric: MetricConfig) -> str:
        if metric.name not in self._metrics:
            model = self._config.scorer.judge_model
            judge = None if metric.check else (model, self._endpoints(model))
            code = self._scorer_code if metric.score_fn else None
            self._metrics[metric.name] = digest(__version__, metric_definition(metric), judge, code)
        return self._metrics[metric.name]

    @cached_property
    def _working_tree(self) -> str:
        code = self._seen(self._project.identity(self._config.target.watch, key="target.watch"))
        return digest(code, self._config.target.runner, self._endpoints())

    @cached_property
    def _scorer_code(self) -> str:
        change = self._config.change
        named = filter(None, (change.system_prompt_file, change.tools_file))
        code = self._project.identity(self._config.scorer.watch, key="scorer.watch", without=named)
        return digest(self._seen(code), self._endpoints())

    @cached_property
    def _simulator(self) -> object:
        model = self._config.scorer.judge_model
        simulates = any(tool.on_miss == "simulate" for tool in self._config.target.tools.values())
        return (model, self._endpoints(model)) if simulates else None

    @property
    def _user_setting(self) -> list[object]:
        """Who plays the user, if anyone does."""
        target = self._config.target
        if target.fork != "conversation":
            return []
        name = target.user_model or self._config.scorer.judge_model
        return [name, target.max_turns, None if target.has_user_function else self._endpoints(name)]

    @property
    def _user(self) -> list[object]:
        if self._config.target.has_user_function:
            return [self._user_setting, self._seen(self._project.identity(None, key="target.user_model"))]
        return self._user_setting

    @cached_property
    def _tool_settings(self) -> object:
        return {name: tool.model_dump(exclude_unset=True) for name, tool in self._config.target.tools.items()}

    @cached_property
    def _replay_settings(self) -> str:
        return digest(
            __version__,
            self._tool_settings,
            self._simulator,
            self._config.timeouts.replay_seconds,
            *self._user,
        )

    def _seen(self, code: str | None) -> str:
        self.is_blind |= code is None
        return code or token_hex(16)
