"""The comment routes of GitHub's and GitLab's APIs, with the environment of a job on each."""

import json

from tests.standins.server import Reply, StandIn

TOKEN = "job-token-0123456789"
COMMIT = "c0ffee" * 6 + "1234"


class _Forge(StandIn):
    """`script` holds replies, or functions of the true reply, for the next writes."""

    def __init__(self):
        super().__init__()
        self.comments, self.script = [], []

    def add(self, body, author=None):
        self.comments.append(
            {"id": 1000 + len(self.comments), "body": body, self.author_key: author or self.me}
        )
        return self.comments[-1]

    def handle(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Reply({"message": "Bad credentials"}, 401)
        if request.method == "GET":
            return self._read(request)
        step = self.script.pop(0) if self.script else lambda reply: reply
        return step if isinstance(step, Reply) else step(self._write(request))

    def _read(self, request):
        if request.path == f"{self.root}/user":
            return self.who()
        if request.path != self.thread:
            return Reply({"message": "Not Found"}, 404)
        size = min(int(request.query.get("per_page", [self.page_size])[0]), 100)
        start = (int(request.query.get("page", [1])[0]) - 1) * size
        return Reply(self.ordered(request)[start : start + size])

    def _write(self, request):
        body = request.json["body"]
        if len(body) > self.most_characters:
            return Reply({"message": "Body is too long"}, 422)
        if (request.method, request.path) == ("POST", self.thread):
            return Reply(self.add(body), 201)
        for comment in self.comments:
            if (request.method, request.path) == self.edit_route(comment["id"]):
                comment["body"] = body
                return Reply(comment)
        return Reply({"message": "Not Found"}, 404)


class GitHub(_Forge):
    root, thread = "", "/repos/acme/agent/issues/7/comments"
    author_key, page_size, most_characters = "user", 30, 65_536

    def __init__(self, *, personal_token=False):
        super().__init__()
        self.me = {"id": 1, "type": "User" if personal_token else "Bot"}

    def who(self):
        refusal = Reply({"message": "Resource not accessible by integration"}, 403)
        return Reply(self.me) if self.me["type"] == "User" else refusal

    def ordered(self, request):
        return self.comments

    def edit_route(self, number):
        return "PATCH", f"/repos/acme/agent/issues/comments/{number}"

    def job(self, folder, *, head="acme/agent"):
        event = {"pull_request": {"number": 7, "head": {"sha": COMMIT, "repo": {"full_name": head}}}}
        (folder / "event.json").write_text(json.dumps(event if head else {}), encoding="utf-8")
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.url,
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_REPOSITORY": "acme/agent",
            "GITHUB_RUN_ID": "42",
            "GITHUB_WORKSPACE": str(folder),
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "GITHUB_TOKEN": TOKEN,
        }


class GitLab(_Forge):
    root, thread = "/api/v4", "/api/v4/projects/31/merge_requests/7/notes"
    author_key, page_size, most_characters = "author", 20, 1_000_000

    def __init__(self):
        super().__init__()
        self.me = {"id": 1}

    def who(self):
        return Reply(self.me)

    def ordered(self, request):
        return self.comments if request.query.get("sort") == ["asc"] else self.comments[::-1]

    def edit_route(self, number):
        return "PUT", f"{self.thread}/{number}"

    def job(self, folder):
        return {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": self.url + self.root,
            "CI_MERGE_REQUEST_PROJECT_ID": "31",
            "CI_MERGE_REQUEST_IID": "7",
            "CI_COMMIT_SHA": COMMIT,
            "CI_PROJECT_DIR": str(folder),
            "CI_JOB_URL": f"{self.url}/acme/agent/-/jobs/42",
            "GITLAB_TOKEN": TOKEN,
        }
