"""The short form of the probes' calibration."""

from tests.calibration import probe_traffic as traffic
from tests.calibration.probes import EXTRA_TRACES, Noise, opened, tally, variants
from whatifd.experiment.probes.governed import governed_tools


def test_one_broken_intent_in_forty_is_caught_and_its_twin_ships_cheaply(shared_data):
    records = traffic.banking(shared_data, intents=slice(40), each=20)
    changes = variants(lambda rng, _: traffic.banking_change(rng, records))
    with opened(records) as source:
        edits, swap, harmless = (
            tally(source, changes[name], Noise(0.05), 20) for name in ("edits", "swap", "harmless edits")
        )
    assert edits["ship"] <= 3 and swap["ship"] <= 9 and harmless["ship"] >= 17
    assert harmless["traces"] <= EXTRA_TRACES * harmless["probed"]


def test_a_rule_gives_the_tool_that_it_governs_without_naming_it(shared_data):
    compensation = traffic.airline_changes(shared_data)[-1].plan.seeds[1]
    assert "certificate" not in " ".join(compensation.texts)
    with opened(traffic.airline(shared_data)) as source:
        assert "tool:send_certificate" in governed_tools(compensation, source.search, source.config.decision)
