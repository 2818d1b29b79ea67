"""The limits on how much slower, dearer or longer the candidate may be."""

from collections.abc import Sequence

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.stats import Sample, numbered
from whatifd.verdict.facts import Facts
from whatifd.verdict.levels import levels_for
from whatifd.verdict.outcome import Outcome, Resource
from whatifd.verdict.records import Finding

_JITTER_SECONDS = 0.05
_RESOURCES: dict[Resource, tuple[str, str]] = {
    "latency": ("mean_seconds", "{:.2f} s"),
    "token": ("mean_tokens", "{:,.0f} tokens"),
    "cost": ("mean_cost_usd", "${:.4f}"),
    "turn": ("mean_turns", "{:.1f} turns"),
}


def growth_findings(outcomes: Sequence[Outcome], facts: Facts) -> tuple[list[Finding], list[Finding]]:
    """The limits that are broken beyond chance, which is Don't Ship, and those not known to hold."""
    broken: list[Finding] = []
    doubtful: list[Finding] = []
    for resource, (_, unit) in _RESOURCES.items():
        key = f"max_{resource}_growth"
        if (limit := getattr(facts.policy, key)) is None:
            continue
        cases = [(o.cluster, o.use[resource]) for o in outcomes if o.use and resource in o.use]
        pairs = np.array([pair for _, pair in cases] or _arm_means(resource, facts), dtype=float)
        if np.isnan(pairs).any():
            doubtful.append(_unmeasured(key))
            continue
        control, candidate = pairs.mean(axis=0)
        excess = pairs[:, 1] - (1 + limit) * pairs[:, 0]
        if excess.mean() <= TOLERANCE or (resource == "latency" and candidate - control < _JITTER_SECONDS):
            continue
        sure = _mostly_positive(excess, [cluster for cluster, _ in cases], facts)
        finding = Finding(
            code=f"{resource}_grew" if sure else f"{resource}_may_have_grown",
            severity="blocks_ship",
            message=f"A replay took {unit.format(candidate)} with the change and {unit.format(control)} "
            f"without, more than the {limit * 100:g}% growth allowed"
            + ("." if sure else ", but that could be chance."),
            fix=f"{'Trim the change' if sure else 'Run with more traces'}, or raise decision.{key}.",
        )
        (broken if sure else doubtful).append(finding)
    return broken, doubtful


def _arm_means(resource: Resource, facts: Facts) -> list[tuple[float | None, float | None]]:
    means = {stats.arm: getattr(stats, _RESOURCES[resource][0]) for stats in facts.arms}
    return [(means.get("control"), means.get("candidate"))]


def _mostly_positive(excess: np.ndarray, clusters: list[str], facts: Facts) -> bool:
    """Whether more cases are over the limit than under it, beyond chance. Use has no upper end to bound."""
    if not clusters:
        return False
    sizes = max((plan.sizes for plan in facts.plans.values()), key=len, default=())
    level = levels_for(facts.policy, sizes).harm / (len(_RESOURCES) - (facts.policy.max_turn_growth is None))
    return Sample.of(np.sign(excess), numbered(clusters)).above(0, level)


def _unmeasured(key: str) -> Finding:
    return Finding(
        code="growth_not_measured",
        severity="blocks_ship",
        message=f"{key} is set, but the run has no such figure for both arms.",
        fix="It needs a replayed control. For tokens and cost, a runner of your own must report "
        f'metadata["usage"], and the model needs a known price. Or remove {key}.',
    )
