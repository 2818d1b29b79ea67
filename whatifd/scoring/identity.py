"""What the scorer is: its disclosure, and the fingerprints that tell whether two runs' scores compare."""

import ast
import re
import sys
from pathlib import Path

from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.config.scorer import DEFAULT_RUBRIC, MetricConfig, ScorerConfig
from whatifd.scoring.metrics import rating_definition, uses_rubric
from whatifd.scoring.prompt import POLICY_KEY, is_policy_rubric, sees_original
from whatifd.store.project import Project
from whatifd.types.manifest import Fingerprints
from whatifd.types.methodology import JudgeMethod

_GRADES = re.compile(rf"\.grade\(|{POLICY_KEY}")


def scorer_fingerprints(config: Config) -> Fingerprints:
    """`judge` covers the model and the scorers' own code, but not the agent's code beside it."""
    scorer = config.scorer
    watched = sorted(Project(config).watched(scorer.watch, key="scorer.watch")) if scorer.watch else []
    code = [path.read_bytes().replace(b"\r\n", b"\n") for path in watched]
    functions = {m.score_fn: _source(config, m.score_fn) for m in scorer.all_metrics if m.score_fn}
    model = scorer.judge_model if any(not metric.check for metric in scorer.all_metrics) else None
    # A function that never applies the rubric scores alike whatever the judge would be shown.
    definitions = {
        m.name: metric_definition(m) if m.policy_file or applies_rubric(config, m) else rating_definition(m)
        for m in scorer.all_metrics
    }
    whole = ["conversation"] if config.target.fork == "conversation" else []
    return Fingerprints(judge=digest(model, functions, code), rubric=digest(definitions, *whole))


def applies_rubric(config: Config, metric: MetricConfig) -> bool:
    """Whether the metric is the built-in judge, or a function whose source asks for its grade or policy."""
    if metric.score_fn:
        return any(map(_GRADES.search, _source(config, metric.score_fn)))
    return uses_rubric(metric)


def metric_definition(metric: MetricConfig) -> object:
    """All in a metric's config that bears on a score."""
    # Stored fingerprints that say nothing of a policy are those of a judge that saw one only under policy-v1.
    if metric.check or (metric.show_policy == is_policy_rubric(metric) and not metric.policy_file):
        return rating_definition(metric)
    return rating_definition(metric), metric.show_policy, metric.policy_text


def _source(config: Config, reference: str) -> list[str]:
    """The statements of a scorer's module that it depends on, without comments or layout."""
    _, module, name = reference.split(":")
    stem, folders = module.replace(".", "/"), (*config.folders, *map(Path, sys.path))
    places = (folder / file for folder in folders for file in (f"{stem}/__init__.py", f"{stem}.py"))
    try:
        statements = ast.parse(next(filter(Path.is_file, places)).read_bytes()).body
    except (StopIteration, SyntaxError, ValueError):
        return []  # Importing it will say what is wrong.
    needed, reached = {name.partition(".")[0]}, set[ast.stmt]()
    while more := [s for s in statements if s not in reached and _touches(s) & needed]:
        reached.update(more)
        needed.update(node.id for s in more for node in ast.walk(s) if isinstance(node, ast.Name))
    return [ast.unparse(statement) for statement in statements if statement in reached]


def _touches(statement: ast.AST) -> set[str]:
    """The module-level names that a statement may bind or change."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.alias):
        return {statement.asname or statement.name.partition(".")[0]}
    if isinstance(statement, ast.Name):
        return {statement.id}
    parts = statement.targets if isinstance(statement, ast.Assign) else ast.iter_child_nodes(statement)
    return {name for part in parts for name in _touches(part)}


def judge_method(scorer: ScorerConfig, fingerprints: Fingerprints, *, was_called: bool) -> JudgeMethod:
    """The scorer's disclosure. `was_called` is whether any of the run's scores came from the judge model."""
    metrics = scorer.all_metrics
    rated = [metric for metric in metrics if uses_rubric(metric) or (metric.score_fn and was_called)]
    names = [f"{m.name}: {_describe(m)}" if len(metrics) > 1 else _describe(m) for m in metrics]
    return JudgeMethod(
        description=f"{'; '.join(names)}. Each output is rated by itself, and the arm is not told.",
        model=scorer.judge_model if rated else None,
        rubric_id=", ".join(map(_rubric_name, rated)) or None,
        rubric_hash=fingerprints.rubric,
        sees_original=any(map(sees_original, rated)) if all(map(uses_rubric, metrics)) else None,
    )


def _describe(metric: MetricConfig) -> str:
    return metric.score_fn or ("A deterministic check" if metric.check else "The built-in rubric judge")


def _rubric_name(metric: MetricConfig) -> str:
    return "custom" if metric.rubric_text and metric.rubric_id == DEFAULT_RUBRIC else metric.rubric_id
