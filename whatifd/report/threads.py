"""The comments on a GitHub pull request or a GitLab merge request."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any, ClassVar
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from whatifd.base import retries
from whatifd.report.ci import Job

_PAGE_SIZE = 100
_MOST_PAGES = 100
_TIMEOUT_S = 20
_ATTEMPTS = 3


class ThreadError(retries.RequestError):
    """A comment could not be read or written."""


class _NoRedirects(HTTPRedirectHandler):
    # urllib would pass the token on to the new host, and turn a POST into a GET.
    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


@dataclass(frozen=True)
class Thread:
    """One request's comments. The subclasses hold what differs between the hosts."""

    job: Job
    most_bytes: ClassVar[int]
    token_variable: ClassVar[str]
    permission: ClassVar[str]

    def own_comments(self) -> Iterator[tuple[int, str]]:
        """The id and text of each comment that this token wrote, oldest first."""
        is_own = self._recogniser()
        for page in range(1, _MOST_PAGES + 1):
            comments = self._call(
                "GET", f"{self._comments}?{self._order}per_page={_PAGE_SIZE}&page={page}", list
            )
            yield from ((comment["id"], comment.get("body") or "") for comment in comments if is_own(comment))
            if len(comments) < _PAGE_SIZE:
                return

    def add(self, body: str) -> None:
        self._call("POST", self._comments, dict, body)

    def edit(self, comment: int, body: str) -> None:
        raise NotImplementedError

    _order: ClassVar[str] = ""

    @property
    def _comments(self) -> str:
        raise NotImplementedError

    def _recogniser(self) -> Callable[[dict[str, Any]], bool]:
        raise NotImplementedError

    def _call(self, method: str, path: str, expected: type, body: str | None = None) -> Any:
        host, token = self.job.host, os.environ.get(self.token_variable, "").strip()
        if not token:
            raise ThreadError(f"{self.token_variable} is not set. {self.permission}")
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "User-Agent": "whatifd",
        }
        data = None if body is None else json.dumps({"body": body}).encode()
        try:
            request = Request(self.job.api.rstrip("/") + path, data, headers, method=method)
            with build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S) as response:
                answer = json.load(response)
        except HTTPError as error:
            raise self._refusal(error) from None
        except (OSError, HTTPException) as error:
            raise ThreadError(
                f"{host} did not answer ({type(error).__name__}). Run the job again.", unanswered=True
            ) from None
        except ValueError:
            answer = None
        if not isinstance(answer, expected):
            raise ThreadError(
                f"{self.job.api!r} does not answer as {host}'s API does. Check the address and the token."
            )
        return answer

    def _refusal(self, error: HTTPError) -> ThreadError:
        status, retry_after = error.code, error.headers.get("Retry-After", "")
        advice = "Run the job again." if retry_after or retries.is_transient(status) else self.permission
        message = f"{self.job.host} answered HTTP {status}. {advice}"
        return ThreadError(message, status=status, retry_after=retry_after)


class _GitHub(Thread):
    most_bytes = 65_536
    token_variable = "GITHUB_TOKEN"
    permission = "The job needs a token with pull-requests: write, which a fork's pull request does not get."

    def edit(self, comment: int, body: str) -> None:
        self._call("PATCH", f"/repos/{self.job.repository}/issues/comments/{comment}", dict, body)

    @property
    def _comments(self) -> str:
        return f"/repos/{self.job.repository}/issues/{self.job.request}/comments"

    def _recogniser(self) -> Callable[[dict[str, Any]], bool]:
        try:
            key, own = "id", self._call("GET", "/user", dict).get("id")
        except ThreadError as error:
            if error.status != 403 or error.transient:
                raise
            key, own = "type", "Bot"  # A workflow's or an app's token may not ask who it is.
        return lambda comment: (comment.get("user") or {}).get(key) == own


class _GitLab(Thread):
    most_bytes = 1_000_000
    token_variable = "GITLAB_TOKEN"
    permission = "Set GITLAB_TOKEN to an access token with the api scope; CI_JOB_TOKEN cannot comment."
    _order = "sort=asc&"

    def edit(self, comment: int, body: str) -> None:
        self._call("PUT", f"{self._comments}/{comment}", dict, body)

    @property
    def _comments(self) -> str:
        return f"/projects/{self.job.repository}/merge_requests/{self.job.request}/notes"

    def _recogniser(self) -> Callable[[dict[str, Any]], bool]:
        own = self._call("GET", "/user", dict).get("id")
        return lambda note: (note.get("author") or {}).get("id") == own


def thread_of(job: Job) -> Thread:
    return _GitHub(job) if job.host == "GitHub" else _GitLab(job)


def retried(post: Callable[[], str]) -> str:
    """Run a whole look-up and write again after an outage, so that a write whose reply was lost is found."""
    return retries.retried(post, attempts=_ATTEMPTS)
