import pytest

from tests.report.samples import full_report, impact_report
from tests.standins.forges import COMMIT, TOKEN, GitHub, GitLab
from tests.standins.server import Reply
from whatifd.report.privacy import apply_profile
from whatifd.verdict.records import Finding

STRANGER = {"id": 2, "type": "User"}
HOSTS = {"github": GitHub, "personal-token": lambda: GitHub(personal_token=True), "gitlab": GitLab}
on_github = pytest.mark.parametrize("forge", ["github"], indirect=True)


@pytest.fixture(params=HOSTS)
def forge(request, tmp_path, monkeypatch):
    with HOSTS[request.param]() as server:
        for name, value in server.job(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def post(cli, tmp_path):
    def call(report, *options):
        (tmp_path / "report.json").write_text(report.model_dump_json(), encoding="utf-8")
        return cli("comment", "report.json", *options)

    return call


def shared(verdict="dont_ship", **details):
    return apply_profile(full_report(verdict, **details), "default")


def test_one_comment_is_updated_in_place_past_the_first_page(forge, post):
    for n in range(230):
        forge.add(f"remark {n}", STRANGER)
    assert post(shared()) == (0, "Posted a comment.\n")
    for n in range(120):
        forge.add(f"reply {n}", STRANGER)
    assert post(shared("ship")) == (0, "Updated the comment.\n")
    assert len(forge.comments) == 351
    assert "✅ Ship" in forge.comments[230]["body"]
    assert COMMIT[:12] in forge.comments[230]["body"]


def test_a_copy_of_the_comment_by_someone_else_is_left_alone(forge, post):
    post(shared())
    copy = forge.add(forge.comments[0]["body"], STRANGER)
    post(shared("ship"))
    assert "Don't Ship" in copy["body"]
    assert "Don't Ship" not in forge.comments[0]["body"]


def test_each_experiment_config_and_command_has_its_own_comment(forge, post):
    reports = [
        shared(),
        shared(experiment="other"),
        shared(config_path="b/whatifd.config.yaml"),
        impact_report(),
    ]
    for report in reports * 2:
        post(report)
    assert len(forge.comments) == 4
    assert "Impact on `support`: high" in forge.comments[3]["body"]


@pytest.mark.parametrize(("mode", "comments"), [("new", 2), ("off", 0)])
def test_other_modes(forge, post, mode, comments):
    post(shared(), "--mode", mode)
    post(shared(), "--mode", mode)
    assert len(forge.comments) == comments


@on_github
def test_the_comment_gives_the_command_for_a_laptop(forge, post):
    post(shared(config_path="my agent/gate.yaml"))
    command = "whatifd fork -c 'my agent/gate.yaml' --from-report report.json"
    assert f"{command}\n{command} --trace t16" in forge.comments[0]["body"]


@on_github
def test_a_long_report_is_cut_to_fit(forge, post, tmp_path):
    findings = [Finding(code="x", severity="info", message="語" * 900, fix="Do.\na: 1")] * 100
    report = shared()
    post(report.model_copy(update={"decision_findings": [report.decision_findings[0], *findings]}))
    body = forge.comments[0]["body"]
    assert 60_000 < len(body.encode()) <= 65_536
    assert "Don't Ship" in body and "Cut to fit" in body
    assert body.count("```") % 2 == 0 and body.count("<details>") == body.count("</details>")
    assert (tmp_path / "summary.md").read_text(encoding="utf-8").count("語") == 90_000


@on_github
def test_a_full_report_is_posted_without_its_content(forge, post, tmp_path):
    post(full_report(note="PRIVATE", source=f"traces-{TOKEN}"))
    post(impact_report(note="PRIVATE"))
    posted = str(forge.comments) + (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert len(forge.comments) == 2
    assert "PRIVATE" not in posted and TOKEN not in posted


@on_github
@pytest.mark.parametrize("status", [403, 404, 307])
def test_a_refusal_is_a_warning_and_the_summary_is_written(forge, post, tmp_path, status):
    forge.script = [Reply({}, status, {"location": forge.url + "/elsewhere"})]
    code, log = post(shared())
    assert code == 0
    assert log.startswith("::warning title=whatifd::") and "pull-requests: write" in log
    assert "Don't Ship" in (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert "/elsewhere" not in [request.path for request in forge.requests]


def test_a_missing_token_is_named(forge, post, monkeypatch):
    name = "GITLAB_TOKEN" if isinstance(forge, GitLab) else "GITHUB_TOKEN"
    monkeypatch.delenv(name)
    code, log = post(shared())
    assert (code, forge.requests) == (0, [])
    assert f"{name} is not set" in log


def test_a_write_whose_reply_is_lost_is_not_doubled(forge, post):
    forge.script = [lambda reply: Reply({}, 502, {"retry-after": "0"})]
    assert post(shared()) == (0, "Updated the comment.\n")
    assert len(forge.comments) == 1


@on_github
def test_retries_end(forge, post):
    forge.script = [Reply({}, 429, {"retry-after": "0"})] * 9
    code, log = post(shared())
    assert (code, len(forge.script)) == (0, 6)
    assert "HTTP 429" in log


def test_a_run_with_no_report_replaces_the_earlier_ship(forge, post, cli):
    post(shared("ship"))
    assert cli("comment", "absent.json", "--exit-code", 2)[0] == 0
    assert "No verdict" in forge.comments[0]["body"] and "Ship" not in forge.comments[0]["body"]
    post(shared())
    assert ["Don't Ship" in comment["body"] for comment in forge.comments] == [True]


@on_github
def test_a_first_run_that_failed_is_replaced_by_the_next(forge, post, cli):
    code, log = cli("comment", "absent.json")
    assert code == 2 and "Cannot read absent.json" in log
    post(shared())
    assert ["Don't Ship" in comment["body"] for comment in forge.comments] == [True]


@on_github
def test_a_skipped_run_posts_nothing_but_withdraws_a_verdict(forge, post, cli):
    cli("comment", "absent.json", "--exit-code", 0)
    assert forge.comments == []
    post(shared())
    cli("comment", "absent.json", "--exit-code", 0)
    assert "Not checked" in forge.comments[0]["body"]


@on_github
@pytest.mark.parametrize(("commit", "exit_code"), [("0" * 40, 0), (COMMIT, 2)])
def test_a_stale_ship_is_never_posted(forge, post, commit, exit_code):
    _, log = post(shared("ship", commit=commit), "--exit-code", exit_code)
    assert "::warning" in log
    assert "No verdict" in forge.comments[0]["body"]


@on_github
def test_a_push_gets_only_the_summary(forge, post, tmp_path):
    forge.job(tmp_path, head=None)
    assert post(shared()) == (0, "There is no pull request to comment on.\n")
    assert forge.requests == []
    assert "Don't Ship" in (tmp_path / "summary.md").read_text(encoding="utf-8")


def test_outside_ci_the_comment_is_printed(post):
    code, log = post(shared())
    assert code == 0
    assert "Don't Ship" in log and "nothing was posted" in log
