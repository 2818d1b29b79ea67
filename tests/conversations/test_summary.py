from tests.conversations import shop
from tests.project import finding


def test_one_extra_conversation_is_not_plural(experiment, cast, play_user):
    play_user()
    experiment.traces([shop.recording(0)])
    report = experiment.run(change={"system_prompt": f"{shop.PROMPT} SMILE"})
    assert "had 1 extra conversation with it" in finding(report, "conversations_compared").message
