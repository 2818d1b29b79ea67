"""The CI job that this process runs in, as its environment describes it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from whatifd.report.text import terminal


@dataclass(frozen=True, kw_only=True)
class Job:
    """A GitHub Actions or GitLab CI job.

    Attributes:
        repository: `owner/name` on GitHub, and the target project's id on GitLab.
        request: The number of the pull or merge request, if the job is for one.
        commits: The commits that the job may have checked out, the request's own first.
        without_secrets: Whether it runs for a fork or Dependabot, which GitHub gives no secrets.
    """

    host: Literal["GitHub", "GitLab"]
    api: str
    repository: str
    request: str | None
    commits: tuple[str, ...]
    root: Path
    url: str | None
    without_secrets: bool = False


def current_job() -> Job | None:
    """`None` outside GitHub Actions and GitLab CI."""
    if os.environ.get("GITHUB_ACTIONS"):
        return _github_job()
    return _gitlab_job() if os.environ.get("GITLAB_CI") else None


def _github_job() -> Job:
    get = os.environ.get
    event = _event()
    pull = event.get("pull_request") or {}
    issue = event.get("issue") or {}
    number = pull.get("number") or ("pull_request" in issue and issue.get("number"))
    head, repository = pull.get("head") or {}, get("GITHUB_REPOSITORY", "")
    from_fork = bool(pull) and (head.get("repo") or {}).get("full_name") != repository
    return Job(
        host="GitHub",
        api=get("GITHUB_API_URL", ""),
        repository=repository,
        request=str(number) if number else None,
        commits=tuple(filter(None, (head.get("sha"), get("GITHUB_SHA")))),
        root=Path(get("GITHUB_WORKSPACE", ".")),
        url=f"{get('GITHUB_SERVER_URL')}/{repository}/actions/runs/{get('GITHUB_RUN_ID')}",
        without_secrets=from_fork or get("GITHUB_ACTOR") == "dependabot[bot]",
    )


def _event() -> dict[str, Any]:
    try:
        return dict(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()))
    except (KeyError, OSError, ValueError):
        return {}


def _gitlab_job() -> Job:
    get = os.environ.get
    return Job(
        host="GitLab",
        api=get("CI_API_V4_URL", ""),
        repository=get("CI_MERGE_REQUEST_PROJECT_ID", ""),
        request=get("CI_MERGE_REQUEST_IID"),
        commits=tuple(filter(None, (get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"), get("CI_COMMIT_SHA")))),
        root=Path(get("CI_PROJECT_DIR", ".")),
        url=get("CI_JOB_URL"),
    )


def warning(message: str) -> str:
    """A log line that GitHub also shows as an annotation."""
    if os.environ.get("GITHUB_ACTIONS"):
        return "::warning title=whatifd::" + terminal(message).replace("%", "%25")
    return terminal(f"warning: {message}")


def append_to(variable: str, text: str) -> None:
    """Add to the file that a GitHub variable names, such as the job summary, if it is set."""
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8", newline="\n") as file:
            file.write(text + "\n")
