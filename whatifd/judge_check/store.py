"""The latest check of each judge and rubric. It lies among the run records, so that CI keeps both."""

from pathlib import Path

from whatifd.base.hashing import digest
from whatifd.base.home import home_of, open_home, write_whole
from whatifd.base.stored import read_stored
from whatifd.judge_check.records import JudgeCheck


def check_path(project: Path, judge: str | None, rubric: str | None) -> Path:
    return home_of(project) / "runs" / "judge-checks" / f"{digest(judge, rubric)[:16]}.json"


def load_check(project: Path, judge: str | None, rubric: str | None) -> JudgeCheck | None:
    """The stored check for these fingerprints, if there is one."""
    path = check_path(project, judge, rubric)
    return read_stored(path, JudgeCheck) if path.exists() else None


def save_check(project: Path, check: JudgeCheck, last: JudgeCheck | None) -> JudgeCheck:
    """Store a check, keeping what the last one knew and this one did not settle. Returns what was stored."""
    if last:
        damage = {each.kind: each for each in check.damage}
        for missed in (each for each in last.sound_damage if each.state == "missed"):
            if missed.kind not in damage or damage[missed.kind].state == "unclear":
                damage[missed.kind] = missed
        kept = {"damage": list(damage.values()), "agreement": check.agreement or last.agreement}
        check = check.model_copy(update=kept)
    open_home(project, "runs")
    write_whole(check_path(project, check.judge, check.rubric), check.model_dump_json(indent=2) + "\n")
    return check
