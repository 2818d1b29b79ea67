"""Putting a report in the job summary and on the pull request."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from whatifd.base.hashing import digest
from whatifd.base.home import CONFIG_NAME
from whatifd.errors import WhatifdError
from whatifd.git import head_commit
from whatifd.report import comment as bodies
from whatifd.report.ci import Job, append_to, current_job, warning
from whatifd.report.comment import Comment
from whatifd.report.result import BaseReport
from whatifd.report.text import code, link
from whatifd.report.threads import Thread, ThreadError, retried, thread_of

_SUMMARY_BYTES = 1_000_000
_MARKER = re.compile(r"<!-- whatifd/1 (?P<check>\w+) (?P<experiment>\w+) -->")


@dataclass(frozen=True)
class _Post:
    """`kind` and `config` name the check, which is all that is known of a run with no report."""

    comment: Comment
    kind: str
    config: Path
    only_replaces: bool = False


def post_report(
    path: Path,
    load: Callable[[Path], BaseReport | Comment],
    *,
    config: Path | None,
    kind: str,
    exit_code: int | None,
    mode: str,
) -> Iterator[str]:
    """Post the report, or that there is none, and yield lines for the log. A host's refusal is a warning.

    `load` reads the file. It gives a finished comment for a report that has no verdict.
    Raises `WhatifdError` if the file is not this run's report, unless `exit_code` accounts for that.
    """
    job, problem = current_job(), None
    try:
        post = _checked(load(path), path, config, exit_code, job)
    except WhatifdError as error:
        if not job:
            raise
        problem, config = error, config or Path(CONFIG_NAME)
        failed = exit_code != 0 or path.exists()
        post = _Post(bodies.without_report(config.as_posix(), failed=failed), kind, config, not failed)
    if job:
        yield from _publish(post, job, mode)
    else:
        yield post.comment.fitted(_SUMMARY_BYTES, footer="")
        yield "\nThis is not a GitHub or GitLab job, so nothing was posted."
    if problem and exit_code is None:
        raise problem
    if problem and path.exists():
        yield warning(str(problem))


def _checked(
    report: BaseReport | Comment, path: Path, config: Path | None, exit_code: int | None, job: Job | None
) -> _Post:
    if isinstance(report, Comment):
        post = _Post(report, report.kind, config or Path(CONFIG_NAME))
        commit, says_ship = report.commit, report.says_ship
    else:
        config = config or Path(report.runtime.config_path or CONFIG_NAME)
        post = _Post(bodies.for_report(report, path.name), "fork", config)
        commit, says_ship = report.runtime.commit, report.verdict_state == "ship"
    if job and commit and commit not in job.commits and commit != head_commit(Path.cwd()):
        raise WhatifdError(
            f"{path} is from commit {commit[:12]}, not this job's. Run whatifd {post.kind} in this job."
        )
    if exit_code and says_ship:
        raise WhatifdError(f"{path} says Ship, but the run exited {exit_code}. See the run's log.")
    return post


def _publish(post: _Post, job: Job, mode: str) -> Iterator[str]:
    commit = f"For {code(job.commits[0][:12])}. " if job.commits else ""
    footer = f"<sub>{commit}{link('The job and its artifacts', job.url)}</sub>"
    try:
        append_to("GITHUB_STEP_SUMMARY", post.comment.fitted(_SUMMARY_BYTES, footer=footer))
    except OSError as error:
        yield warning(f"The job summary was not written: {error.strerror}.")
    if mode == "off" or not job.request:
        yield "No comment was asked for." if job.request else "There is no pull request to comment on."
        return
    write = partial(_write, post, thread_of(job), footer, replace=mode == "update")
    try:
        yield retried(write) if mode == "update" else write()
    except ThreadError as error:
        yield warning(f"The comment was not posted, and the verdict stands. {error}")


def _write(post: _Post, thread: Thread, footer: str, *, replace: bool) -> str:
    """Update this experiment's newest comment. With no report, update that of each of the config's."""
    config = Path(os.path.relpath(post.config.resolve(), thread.job.root.resolve())).as_posix()
    check, unknown = digest(post.kind, config)[:12], digest("")[:12]
    experiment = digest(post.comment.experiment)[:12]

    def body(name: str) -> str:
        return post.comment.fitted(
            thread.most_bytes, footer=footer, header=f"<!-- whatifd/1 {check} {name} -->"
        )

    marked = [(number, _MARKER.match(text)) for number, text in thread.own_comments()] if replace else []
    earlier = {match["experiment"]: number for number, match in marked if match and match["check"] == check}
    if experiment != unknown:
        own = earlier.get(experiment) or earlier.get(unknown)
        earlier = {experiment: own} if own else {}
    for name, number in earlier.items():
        thread.edit(number, body(name))
    if earlier:
        return "Updated the comment."
    if post.only_replaces:
        return "The run was skipped, so there is nothing to post."
    thread.add(body(experiment))
    return "Posted a comment."
