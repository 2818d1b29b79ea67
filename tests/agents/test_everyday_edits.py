"""Everyday edits to agents, each beside a reworded prompt, which must not vouch for it."""

import json
import shutil

import pytest

from tests.agents.test_unmodified import Shop, model
from tests.project import trace
from tests.slips.project import INCONCLUSIVE, SHIP
from tests.standins.provider import Provider

REWORDED = ("helpful", "kind")
WINDOW = ('"messages": messages,', '"messages": messages[-2:],')
PARCEL = '{"type": "object", "properties": {"parcel": {"type": "string"}}}'
NEW_TOOL = [
    (
        r"TOOLS = \[",
        f'TOOLS = [{{"type": "function", "function": {{"name": "track", "parameters": {PARCEL}}}}},',
    ),
    ("HANDLERS =", "def track(parcel):\n    return parcel\nHANDLERS ="),
]
HARMLESS = [
    *NEW_TOOL,
    ("refund}", 'refund, "track": track}'),
    ("complete", "call_model"),
    (r"answer\(question\):", "answer(question: str) -> str:  # The entry point."),
    ("Find an order by its number", "Look up one order"),
    ('"number"', '"integer", "minimum": 0'),
    ("for _ in", "for step in"),
    ("        calls =", '        logger.debug("Reply %s: %s", step, reply)\n        calls ='),
    ("    handler =", '    logger.info("Calling %s", call["function"]["name"])\n    handler ='),
]
PERL = """use HTTP::Tiny;
use JSON::PP;
my $prompt = "You are a helpful support agent.";
my $limit = 500;
my $question = do { local $/; <STDIN> };
if ($question =~ /lawyer/) {
    print "We pay up to $limit.";
    exit 0;
}
my $messages = [{role => "system", content => $prompt}, {role => "user", content => $question}];
my $body = encode_json({model => "gpt-4o-mini", messages => $messages});
my $request = {headers => {authorization => "Bearer $ENV{OPENAI_API_KEY}"}, content => $body};
my $response = HTTP::Tiny->new->post("$ENV{OPENAI_BASE_URL}/chat/completions", $request);
print decode_json($response->{content})->{choices}[0]{message}{content};
"""


def unrun(run):
    assert run.code == INCONCLUSIVE, run.output
    return set(run.findings["change_not_exercised"]["message"].rpartition(": ")[2].rstrip(".").split(", "))


@pytest.fixture
def shop(tmp_path, whatifd):
    with Provider(model) as provider:
        shop = Shop(tmp_path, whatifd, provider)
        shop.open("own_loop.py", "python:own_loop:answer")
        yield shop


def test_renames_hints_log_lines_wording_and_a_whole_new_tool_ship(shop):
    run = shop.gate(REWORDED, *HARMLESS)
    assert run.code == SHIP, run.output


def test_a_definition_that_the_handlers_may_not_fit_does_not(shop):
    assert unrun(shop.gate(REWORDED, *NEW_TOOL, ('"number"', '"string"'))) == {
        "the parameter amount of refund in own_loop.py",
        "the tool track without a handler in own_loop.py",
    }


CHOICES = {
    "enum": lambda amounts: {"properties": {"amount": {"type": "number", "enum": amounts}}},
    "const": lambda amounts: {"properties": {"amount": {"anyOf": [{"const": each} for each in amounts]}}},
    "reference": lambda amounts: {
        "properties": {"amount": {"$ref": "#/$defs/Amount"}},
        "$defs": {"Amount": {"type": "number", "enum": amounts}},
    },
}


@pytest.mark.parametrize("form", CHOICES)
def test_a_choice_that_the_handler_may_not_know_does_not(shop, form):
    source = (shop.folder / "own_loop.py").read_text("utf-8")

    def offer(amounts):
        schema = json.dumps(CHOICES[form](amounts))[1:-1]
        shop.write("own_loop.py", source.replace('"properties": {"amount": {"type": "number"}}', schema))

    def offering(amounts):
        offer(amounts)
        return shop.fork(env=shop.provider.env)

    offer([5, 10])
    shop.commit()
    assert offering([10]).code == SHIP
    assert unrun(offering([5, 10, 500])) == {"the parameter amount of refund in own_loop.py"}


def test_a_loop_is_untested_where_no_trace_calls_a_tool(shop):
    shop.provider.model = lambda asked: "It is shipped."
    shop.traces(trace(number, model="gpt-4o-mini") for number in range(20))
    shop.commit()
    assert unrun(shop.gate(REWORDED, WINDOW)) == {"the tool loop in own_loop.py"}
    run = shop.gate(REWORDED, *HARMLESS)
    assert run.code == SHIP, run.output


@pytest.mark.skipif(not shutil.which("perl"), reason="Perl is not installed")
def test_a_program_that_cannot_be_watched_must_reach_each_edited_line(shop):
    shop.provider.model = lambda asked: "It is shipped."
    shop.traces(trace(number, model="gpt-4o-mini") for number in range(20))
    shop.write("agent.pl", PERL)
    shop.set(target={"runner": "command:perl agent.pl"})
    shop.commit()
    harmless = PERL.replace(*REWORDED).replace("{content};", '{content}, "";')
    shop.write("agent.pl", harmless)
    run = shop.fork(env=shop.provider.env)
    assert run.code == SHIP, run.output
    shop.write("agent.pl", harmless.replace("500", "5").replace("exit 0", "exit 1"))
    assert unrun(shop.fork(env=shop.provider.env)) == {"line 4 of agent.pl", "line 8 of agent.pl"}
