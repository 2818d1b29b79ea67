"""The text of a pull request's comment."""

from dataclasses import dataclass

from whatifd.report import markdown, wording
from whatifd.report.data import ReportData
from whatifd.report.privacy import apply_profile
from whatifd.report.text import code, code_block

_CUT = "Cut to fit. The job's artifacts hold the whole report."


@dataclass(frozen=True)
class Comment:
    """Markdown blocks, the most important first. `experiment` is empty where there is no report.

    `kind` is the command that made a finished one. `commit` and `says_ship` are checked against the job.
    """

    blocks: list[str]
    experiment: str = ""
    kind: str = "impact"
    commit: str | None = None
    says_ship: bool = False

    def fitted(self, most_bytes: int, *, footer: str, header: str = "") -> str:
        """The text, without the blocks that do not fit. Whole blocks go, so no markup is left open."""
        room = most_bytes - len(f"{header}{_CUT}{footer}".encode()) - 8
        kept = []
        for block in self.blocks:
            if (size := len(block.encode()) + 2) <= room:
                kept.append(block)
                room -= size
        cut = [_CUT] if len(kept) < len(self.blocks) else []
        return "\n\n".join(filter(None, [header, *kept, *cut, footer]))


def for_report(report: ReportData, file_name: str) -> Comment:
    """Everyone who sees the pull request reads this, so a forensic report is posted without its content."""
    report = apply_profile(report, "default" if report.profile == "forensic" else report.profile)
    return Comment(markdown.blocks(report, advice=_reproduce(report, file_name)), report.runtime.experiment)


def _reproduce(report: ReportData, file_name: str) -> str:
    if not (report.traces and report.runtime.config_path):
        return ""
    fork = ("fork", "--from-report", file_name)
    commands = [wording.command(report, *fork)]
    for trace in wording.worst_traces(report)[:1]:
        commands.append(wording.command(report, *fork, "--trace", trace.trace_id))
    lines = code_block("\n".join([*commands, wording.command(report, "view")]), "sh")
    source = f"get {code(file_name)} from the job's artifacts"
    return f"To run the same traces on your machine, or only the worst, {source}:\n\n{lines}"


def without_report(config: str, *, failed: bool) -> Comment:
    """What replaces an earlier verdict when this run gave none."""
    title, what = ("No verdict", "failed before it gave one") if failed else ("Not checked", "was skipped")
    return Comment([f"## {title}: {code(config)}", f"The run {what}. The job's log says why."])
