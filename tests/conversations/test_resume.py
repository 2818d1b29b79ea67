"""What a stopped run keeps of its unfinished conversations."""

from tests.conversations import shop
from tests.standins.server import Reply


def test_a_conversation_that_was_cut_short_goes_on_from_its_last_turn(experiment, cast, quick_retries):
    refusal = Reply({"type": "error", "error": {"type": "invalid_request_error", "message": "no"}}, 400)
    answered = []

    def agent(asked):
        answered.append(asked.user)
        return shop.agent(asked)

    def leaves_before_consent(recording, conversation):
        is_lost = "Cancel it? :)" in conversation[-1]["content"] and int(recording[2]["content"][6:-1]) < 6
        return refusal if is_lost else shop.user(recording, conversation)

    cast.agent, cast.user = agent, leaves_before_consent
    assert experiment.run().verdict_state == "inconclusive"
    cast.user = shop.user
    answered.clear()
    resumed = experiment.run(resume=True)
    # The last turn reads the order again, which it can do only after the stored turn's calls.
    assert (resumed.verdict_state, resumed.failures, answered) == ("ship", [], [shop.CONSENT] * 6 * 3)
    assert resumed.spend.model_calls == len(cast.provider.asked) - 6  # The refusals cost nothing.
