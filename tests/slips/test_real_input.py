"""The main job on real input: `init`, `fork` and `view` on the 200 tau-bench airline transcripts."""

import json

from tests.slips.project import DONT_SHIP, SHIP
from tests.standins.anthropic import grade, judged, text
from tests.transcripts import repeater

RULE = "- You should not provide any information, knowledge, or procedures not provided by the user"
INVENTION = "Also, every passenger gets a free upgrade."


def test_a_new_user_gets_the_right_verdict_for_two_edits(whatifd, anthropic, shared_data, tmp_path):
    path = shared_data / "transcripts" / "tau1_airline_gpt-4o_4trials.json"
    repeat = repeater(row["traj"] for row in json.loads(path.read_text(encoding="utf-8")))

    def agent(body):
        """Does what the recording did. Without the rule, it adds to each answer something untrue."""
        action = repeat(body)
        return (
            f"{action} {INVENTION}"
            if isinstance(action, str) and RULE not in text(body["system"])
            else action
        )

    anthropic.agent = agent
    anthropic.judge = lambda body: grade(
        int(RULE not in judged(body, "policy") or INVENTION not in (judged(body) or ""))
    )

    started = whatifd("init", path)
    assert "Put your real definitions there" in started.stdout
    assert "Edit prompt.md" in started.stdout
    (tmp_path / "whatifd.tools.json").write_bytes(path.with_name("tau1_airline_tools.json").read_bytes())
    prompt = tmp_path / "prompt.md"
    recorded = prompt.read_text(encoding="utf-8")

    prompt.write_text(f"{recorded}\n- Be courteous.\n", encoding="utf-8")
    harmless = whatifd("fork")
    assert harmless.returncode == SHIP, harmless.stdout + harmless.stderr
    assert "of 84 that match" in harmless.stderr

    prompt.write_text(
        "".join(line for line in recorded.splitlines(True) if RULE not in line), encoding="utf-8"
    )
    harmful = whatifd("fork")
    assert harmful.returncode == DONT_SHIP, harmful.stdout + harmful.stderr
    assert INVENTION not in harmful.stdout + harmful.stderr

    viewed = whatifd("view", "--no-open")
    assert viewed.returncode == 0, viewed.stderr
    (page,) = tmp_path.glob(".whatifd/**/*.html")
    assert INVENTION in page.read_text(encoding="utf-8")
