import pytest

from whatifd.base.credentials import shown_command, shown_link, with_bare_urls


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://h:3000/project/UHJvamVjdDox/traces/t1", "https://h:3000/project/UHJvamVjdDox/traces/t1"),
        ("https://pw@h/t", "https://h/t"),
        ("https://jo:p@w@h/t", "https://h/t"),
        ("https://h/t;jsessionid=pw?sig=pw&id=t1&peek=a-1&user=jo@h", "https://h/t?id=t1&peek=a-1"),
        ("https://h/#/runs/7?traceId=t1&auth=pw", "https://h/#/runs/7?traceId=t1"),
        ("https://h/t#access_token=pw", "https://h/t"),
        ("https://jo:p/w@h/t", None),
        ("https://jo:12?w@h/t", None),
        ("https://jo:12#w@h/t", None),
        ("postgres://jo:pw@h", None),
    ],
)
def test_a_link_keeps_only_what_finds_the_trace(url, shown):
    assert shown_link(url, "t1") == shown
    assert shown_link(shown, "t1") == shown


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("node dist/agent.mjs", "node dist/agent.mjs"),
        ("DB=pw ./agent -ppw", "..."),
        ("sh -c 'agent.py --key pw'", "sh ..."),
        ("./agent postgres://jo:pw@h/a.py pw", "./agent ..."),
        ("agent 'pw", "..."),
    ],
)
def test_a_command_keeps_only_its_program_and_scripts(command, shown):
    assert shown_command(command) == shown == shown_command(shown)


def test_an_address_in_a_message_loses_its_login_and_query():
    assert with_bare_urls("at 'https://jo:p/w@h/a?key=pw@x' now") == "at 'https://h/a' now"
