"""`whatifd judge-check`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from whatifd.cli.options import FILE, config_option, scale_option, settings_option
from whatifd.cli.outputs import private_output, show

if TYPE_CHECKING:
    from whatifd.config import Config
    from whatifd.judge_check.run import Checked

_HEADLINES = (
    "The judge notices planted damage.",
    "The judge misses planted damage, so no run that it scores can Ship.",
    "It is not clear whether the judge notices planted damage. Try more --cases that score well.",
)
_DISAGREES = "The judge disagrees with your labels, so no run that it scores can Ship."
_TITLES = {
    "reliability": "Reliability",
    "planted_damage": "Planted damage",
    "length_bias": "Length bias",
    "label_agreement": "Labels",
}


@click.command()
@config_option
@settings_option
@click.option("--cases", type=click.IntRange(5), default=30, show_default=True, help="The outputs to try.")
@click.option("--repeats", type=click.IntRange(2, 20), default=3, show_default=True, help="Scores of each.")
@click.option("--labels", type=FILE, help="Your labels, as CSV, JSON, JSON Lines or YAML.")
@scale_option("--label-range", "The scale of the labels.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    config_path: Path,
    settings: tuple[str, ...],
    cases: int,
    repeats: int,
    labels: Path | None,
    scale: tuple[float, float],
    as_json: bool,
) -> None:
    """Measure the judge's noise, its eye for planted damage, its length bias and its agreement with labels.

    The result is stored, and later runs with the same judge and rubric report it. Exit 0 means that the
    judge notices the damage, 1 that it misses some or disagrees with your labels, and 2 that this is
    unclear or the check could not run.
    """
    from whatifd.config import load_config
    from whatifd.judge_check.disagreements import fit_to_show
    from whatifd.judge_check.run import check_judge

    config = load_config(config_path, settings=settings)
    with private_output(config.folder):
        checked = check_judge(config, cases=cases, repeats=repeats, labels=labels, label_scale=scale)
    shown = fit_to_show(checked.disagreements, config.reporting.profile)
    if as_json:
        listed = {"disagreements": [each.model_dump() for each in shown]} if labels else {}
        click.echo(json.dumps(checked.check.model_dump(mode="json") | listed, indent=2))
    else:
        show(_summary(checked._replace(disagreements=shown), config))
    click.get_current_context().exit(checked.check.exit_code)


def _summary(checked: "Checked", config: "Config") -> list[str]:
    from whatifd.judge_check.disagreements import disagreement_lines
    from whatifd.judge_check.findings import describe, findings_of
    from whatifd.judge_check.store import check_path
    from whatifd.report.terminal import wrapped
    from whatifd.report.text import count, terminal

    check, spent, disagreements = checked
    headline = _DISAGREES if check.exit_code == 1 and not check.missed else _HEADLINES[check.exit_code]
    phrases, lines = describe(check), [click.style(headline, bold=True), ""]
    for name, title in _TITLES.items():
        first, *rest = phrases.get(name, "not measured").split("; ")
        lines += [f"{title:16}{first}", *(" " * 16 + part for part in rest)]
    lines += disagreement_lines(disagreements)
    for finding in findings_of(check, config):
        lines += ["", *wrapped(finding.message), *wrapped(f"Next: {finding.fix}", "  ")]
    cost = f" (${spent.cost_usd:.2f})" if spent.cost_usd else ""
    unscored = f" {count(check.unscored, 'output')} got no score." if check.unscored else ""
    return [
        *lines,
        "",
        f"Brackets are {2 * check.confidence - 1:.0%} intervals. "
        f"The check took {count(spent.model_calls, 'model call')}{cost}.{unscored}",
        terminal(f"Wrote {check_path(config.folder, check.judge, check.rubric)}"),
    ]
