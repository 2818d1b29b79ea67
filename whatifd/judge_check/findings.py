"""What a stored judge check says, and what it means for a verdict."""

import math

from whatifd.base.estimate import Estimate
from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.judge_check.records import Agreement, Damage, JudgeCheck, Reliability
from whatifd.judge_check.store import check_path, load_check
from whatifd.scoring.metrics import rating_definition
from whatifd.types.manifest import Fingerprints
from whatifd.verdict.records import Finding

_LARGEST_USEFUL_EPSILON = 0.3


def stored_check(config: Config, fingerprints: Fingerprints) -> JudgeCheck | None:
    """The check of this judge and rubric. Until there is one, that of the same without the policy holds."""
    without_policy = digest({metric.name: rating_definition(metric) for metric in config.scorer.all_metrics})
    return load_check(config.folder, fingerprints.judge, fingerprints.rubric) or load_check(
        config.folder, fingerprints.judge, without_policy
    )


def known_quality(config: Config, fingerprints: Fingerprints) -> tuple[dict[str, str], list[Finding]]:
    """The `JudgeMethod` fields and the findings from a stored check of the same judge and rubric."""
    check = stored_check(config, fingerprints)
    return (dated_quality(check), findings_of(check, config)) if check else ({}, [])


def dated_quality(check: JudgeCheck) -> dict[str, str]:
    return {name: f"{text} ({check.checked_at:%Y-%m-%d})" for name, text in describe(check).items()}


def describe(check: JudgeCheck) -> dict[str, str]:
    """A phrase for each thing that was measured, under its name in `JudgeMethod`."""
    phrases = {
        "reliability": _reliability(check.reliability),
        "planted_damage": "; ".join(map(_damage, check.damage)),
        "length_bias": check.length_bias
        and f"padding an answer moves its score by {_bounded(check.length_bias, '+.3f')}",
        "label_agreement": check.agreement and _agreement(check.agreement),
    }
    return {name: phrase for name, phrase in phrases.items() if isinstance(phrase, str) and phrase}


def findings_of(
    check: JudgeCheck, config: Config, *, uses_tools: bool = False, is_wordier: bool = False
) -> list[Finding]:
    """The options describe a run: whether its traces call tools, and whether its candidate says more."""
    findings, epsilon = [], config.decision.practical_delta_epsilon
    path = check_path(config.folder, check.judge, check.rubric).relative_to(config.folder)
    if uses_tools and check.missed and not any(each in check.sound_damage for each in check.missed):
        findings.append(
            Finding(
                code="judge_check_outdated",
                severity="degrades_trust",
                message="The stored judge check swapped tool calls along with answers, which even a sound "
                "judge may not notice, so the miss that it found is set aside.",
                fix="Run whatifd judge-check again.",
            )
        )
    elif check.missed:
        findings.append(
            Finding(
                code="judge_misses_damage",
                severity="blocks_ship",
                message="The judge misses planted damage, so it could miss the harm of a change: "
                f"{'; '.join(map(_damage, check.missed))}.",
                fix="Use a stronger judge or a clearer rubric, or add a metric that catches this, and run "
                f"whatifd judge-check again. The result is kept in {path.as_posix()}.",
            )
        )
    if (floor := check.reliability.noise_floor) > epsilon:
        raised = f"Raise it:\ndecision: {{practical_delta_epsilon: {math.ceil(round(floor * 100, 6)) / 100}}}"
        findings.append(
            Finding(
                code="epsilon_under_noise",
                severity="info",
                message=f"The judge's noise floor is {floor:.2f}, which is over practical_delta_epsilon "
                f"({epsilon:g}), so some cases count as moved when only the judge wavered.",
                fix=raised
                if floor <= _LARGEST_USEFUL_EPSILON
                else "Use a stronger judge or a clearer rubric.",
            )
        )
    if (bias := check.length_bias) and bias.ci_lower > 0 and bias.mean > epsilon:
        findings.append(
            Finding(
                code="judge_favours_length",
                severity="blocks_ship" if is_wordier else "degrades_trust",
                message=f"The judge scores a padded answer {bias.mean:.2f} higher, so a wordier change may "
                f"look better than it is{', and this one is wordier' if is_wordier else ''}.",
                fix="Say in the rubric that length earns nothing, and run whatifd judge-check again:\n"
                "scorer: {rubric_text: <your rubric>. Length earns nothing.}",
            )
        )
    if check.agreement and check.agreement.is_poor:
        findings.append(
            Finding(
                code="judge_disagrees",
                severity="blocks_ship",
                message="The judge does not tell good from bad as your labels do, so it could miss the harm "
                f"of a change: it {_agreement(check.agreement)}.",
                fix=f"The result is kept in {path.as_posix()}. Use a stronger judge or put what the labels "
                "reward into the rubric, and run whatifd judge-check --labels again:\n"
                "scorer: {rubric_text: <what makes an answer pass or fail>}",
            )
        )
    elif check.agreement and (kappa := check.agreement.kappa) and kappa.ci_lower <= 0:
        findings.append(
            Finding(
                code="judge_disagrees",
                severity="degrades_trust",
                message="The judge is not shown to agree with your labels more than chance would: kappa is "
                f"{_bounded(kappa, '.2f')} over {kappa.count:,} labels.",
                fix="Put what the labels reward into the rubric, or label more outputs.",
            )
        )
    return findings


def _bounded(estimate: Estimate, style: str) -> str:
    return f"{estimate.mean:{style}} [{estimate.ci_lower:{style}}, {estimate.ci_upper:{style}}]"


def _reliability(found: Reliability) -> str:
    icc = f"; ICC {_bounded(found.icc, '.2f')}" if found.icc else ""
    return (
        f"noise floor {found.noise_floor:.2f}; {_bounded(found.changed, '.0%')} of repeated scores move by "
        f"more than epsilon{icc}; {found.changed.count:,} outputs scored {found.repeats} times"
    )


def _damage(found: Damage) -> str:
    state = "" if found.state == "noticed" else f" ({found.state}: {found.needed:.0%} needed)"
    return (
        f"it notices {_bounded(found.noticed, '.0%')} of {found.noticed.count:,} {found.kind} answers{state}"
    )


def _agreement(found: Agreement) -> str:
    parts = [
        f"agrees on {_bounded(found.accuracy, '.0%')} of {found.accuracy.count:,} labelled {found.kind}",
        found.kappa and f"kappa {_bounded(found.kappa, '.2f')}",
        found.spearman and f"Spearman {_bounded(found.spearman, '.2f')}",
        found.false_pass and f"passes {_bounded(found.false_pass, '.0%')} of the failures",
        found.false_fail and f"fails {_bounded(found.false_fail, '.0%')} of the passes",
        found.ties and f"ties {found.ties:,}",
        found.unscored and f"{found.unscored:,} more got no score",
    ]
    return "; ".join(part for part in parts if isinstance(part, str))
