"""Which edits to real agents count as edits to the tool loop, which the relay keeps from running."""

import ast
from pathlib import Path

import pytest

from whatifd.experiment.edits.observed import Observed
from whatifd.experiment.edits.tool_loop import loop_edits

CLASS = """
class Agent:
    def __init__(self, tools, patience=8):
        self.tools, self.history = tools, []
        self.patience = patience
        self.keep = 50
    def ask(self):
        return client.create(model="gpt-4o", messages=self.history[-self.keep :], tools=self.tools)
    def run(self, question):
        self.history.append({"role": "user", "content": question})
        for _ in range(self.patience):
            reply = self.ask()
            if not reply.tool_calls:
                return reply.content
            self.history += [reply, *map(get_order, reply.tool_calls)]
def answer(question):
    return Agent(TOOLS).run(question)
"""
RECURSION = """
def step(messages, left=5):
    reply = client.create(max_tokens=500, messages=messages, tools=TOOLS)
    if reply.stop_reason != "tool_use" or not left:
        return reply.content[0].text
    return step([*messages, reply, get_order(reply)], left - 1)
def answer(question):
    return step([{"role": "user", "content": question}])
"""
PARSE = "const parse = (call) => JSON.parse(call.arguments);\n"
ARROWS = f"""{PARSE}const isCall = (item) => item.type === "function_call";
for (let step = 0; step < 8; step++) {{
  const reply = await client.responses.create({{ input, tools }});
  input.push({{ type: "function_call_output", output: reply.output.filter(isCall).map(parse) }});
}}
"""
APPS = {
    path.stem: (path.name, path.read_text(encoding="utf-8"))
    for path in (Path(__file__).parent / "apps").glob("*.*")
} | {"class": ("app.py", CLASS), "recursion": ("app.py", RECURSION), "arrows": ("app.mjs", ARROWS)}
SEEN = Observed(
    tools={"get_order"},
    new_tools={"track"},
    request_keys={"model", "temperature"},
    models={"gpt-4o", "gpt-4o-mini"},
)
ASK = "        reply = ask("
RUN = "    return (await Runner.run(triage, question, max_turns=8)).final_output"

KEEP = "        messages.append(reply)\n"
IN_THE_LOOP = [
    ("own_loop", KEEP, "", '    return "Please', f'{KEEP}    return "Please'),
    ("own_loop", KEEP, "", "in calls:\n", f"in calls:\n    {KEEP}"),
    ("arrows", PARSE, "", "\n}\n", f"\n}}\n{PARSE}"),
    ("class", "Agent(TOOLS)", "Agent(TOOLS, 1)"),
    ("class", "patience=8", "patience=1"),
    ("class", "keep = 50", "keep = 2"),
    ("recursion", "messages=messages", "messages=messages[-1:]"),
    ("recursion", "left=5", "left=0"),
    ("own_loop", '"messages": messages,', '"messages": messages[-2:],'),
    ("own_loop", "    body = {", "    messages = [m for m in messages if m.get('content')]\n    body = {"),
    ("own_loop", '"tools": TOOLS', '"tools": TOOLS if len(messages) < 3 else []'),
    ("own_loop", "range(3)", "range(1)"),
    ("own_loop", "if not calls:", "if not calls or reply.get('content'):"),
    ("own_loop", '"tool_calls")', '"tool_calls", [])[-1:]'),
    (
        "own_loop",
        "    for _",
        "    end = time.time() + 2\n    for _",
        "if not calls",
        "if time.time() > end or not calls",
    ),
    ("openai_sdk", "range(8)", "range(1)"),
    ("openai_sdk", "range(8)", "[None]"),
    ("openai_sdk", "range(8)", "question.split()"),
    ("openai_sdk", "messages=messages", "messages=messages[:2]"),
    ("openai_sdk", "messages=messages", "messages=[messages[0], messages[-1]]"),
    ("openai_sdk", "tools=TOOLS", "tools=TOOLS, tool_choice='required'"),
    ("openai_sdk", "tools=TOOLS", "tools=TOOLS, temperature=_"),
    ("openai_sdk", ASK, f"        del messages[2:]\n{ASK}"),
    ("openai_sdk", ASK, f"        messages = [m for m in messages if m['content']]\n{ASK}"),
    ("openai_sdk", "        if not", "        words = reply.content.split()\n        if not"),
    ("openai_sdk", "        if not", "        logger.info(reply.content[:80])\n        if not"),
    ("openai_sdk", "    for _", "    messages = tuple(messages)\n    for _"),
    (
        "openai_sdk",
        "    return client.chat",
        "    request['messages'] = request['messages'][-2:]\n    return client.chat",
    ),
    ("openai_agents", "max_turns=8", "max_turns=8, hooks=Audit()"),
    ("openai_agents", "max_turns=8", "max_turns=8, run_config=careful"),
    ("openai_agents", ", max_turns=8", ""),
    ("openai_agents", "tools=[get_order]", "tools=[get_order], policy='eager'"),
    ("openai_agents", "tools=[get_order]", "tools=[cached(get_order)]"),
    ("openai_agents", "@function_tool", "@function_tool(on_error=None)"),
    ("openai_agents", "async def", "orders.style = Style.QUICK\nasync def"),
    (
        "openai_agents",
        "Runner.run(triage, question, max_turns=8)",
        "wait_for(Runner.run(triage, question, max_turns=8), 2)",
    ),
    ("lang_graph", 'add_edge("tools", "think")', 'add_edge("tools", END)'),
    ("lang_graph", "tools_condition)", "lambda state: END)"),
    ("lang_graph", '*state["messages"]', 'state["messages"][0]'),
    ("lang_graph", '["messages"][-1]', '["messages"][1]'),
    ("lang_graph", "compile()", "compile(pause=names)"),
    ("lang_graph", "graph = ", "builder.set_finish_point('think')\ngraph = "),
    ("pydantic_agent", "toolsets=[orders]", "toolsets=[orders], history_processors=[recent]"),
    ("pydantic_agent", "toolsets=[orders]", "toolsets=[orders], retries=0"),
    ("pydantic_agent", "init_timeout=60", "init_timeout=60, process=shorten"),
    ("pydantic_agent", "request_limit=8", "request_limit=8, spend=small"),
    ("anthropic_sdk", "runner.until_done()", "next(runner)"),
    ("anthropic_sdk", "max_iterations=8", "max_iterations=8, compaction=tight"),
    (
        "anthropic_sdk",
        "    return runner.until_done().content",
        "    for reply in runner:\n        break\n    return reply.content",
    ),
    ("node", "step < 8", "step < input.length"),
    ("node", "step++", "step += 8"),
    ("node", "input, tools }", "input: input.slice(0, 1), tools }"),
    ("node", "reply.output.filter", "reply.output.slice(1).filter"),
    ("node", "  const calls", "  input.length = 1;\n  const calls"),
    ("node", '"function_call");', '"function_call").slice(-1);'),
]
ELSEWHERE = [
    ("arrows", PARSE, "", "for (", f"{PARSE}for ("),
    ("class", "run(question)", "run(question.strip())"),
    ("class", "tools=self.tools", "tools=self.tools, temperature=0"),
    ("recursion", "500", "800"),
    ("recursion", "[0].text", "[0].text.strip()"),
    ("own_loop", "timeout=30", "timeout=60"),
    ("own_loop", '"tools": TOOLS', '"tools": TOOLS, "temperature": 0.2'),
    ("own_loop", '"application/json"', '"application/json", "user-agent": "shop"'),
    ("own_loop", "for _ in", "for step in"),
    ("own_loop", "        reply =", "        started = time.monotonic()\n        reply ="),
    ("own_loop", "        calls =", "        logger.info(f'From {reply.get(1)}')\n        calls ="),
    ("openai_sdk", "helpful", "kind"),
    ("openai_sdk", "range(8)", "range(12)"),
    (
        "openai_sdk",
        "def converse(question, ask):",
        "ROUNDS = 8\ndef converse(question, ask):",
        "range(8)",
        "range(ROUNDS)",
    ),
    ("openai_sdk", '"content": question', '"content": question.strip()'),
    ("openai_sdk", '"content": PROMPT', '"content": f"{PROMPT} Today is {today()}."'),
    ("openai_sdk", "return reply.content", "text = reply.content.strip()\n            return text"),
    ("openai_sdk", "tools=TOOLS", "tools=TOOLS, temperature=0.2, timeout=30"),
    ("openai_sdk", "gpt-4o-mini", "gpt-4o"),
    ("openai_sdk", "OpenAI()", "OpenAI(max_retries=5)"),
    ("openai_sdk", ASK, f"        logger.debug('Asking with %s messages', len(messages))\n{ASK}"),
    ("openai_sdk", '"type": "string"', '"type": "string", "description": "Its number"'),
    ("openai_sdk", "True}}]", "True}}, {'type': 'function', 'function': {'name': 'track'}}]"),
    (
        "openai_sdk",
        "    return converse(question, ask)",
        "    text = converse(question.strip(), ask)\n    return text.strip()",
    ),
    (
        "openai_sdk",
        "    messages = [{",
        "    messages = start(question)\n@@[{",
        "def answer(",
        "def start(question):\n    return [PROMPT, question]\ndef answer(",
    ),
    ("openai_agents", "helpful", "kind"),
    ("openai_agents", "max_turns=8", "max_turns=12"),
    ("openai_agents", "tools=[get_order]", "tools=[get_order, track]"),
    ("openai_agents", "tools=[get_order]", "tools=[get_order], model_settings=ModelSettings(temperature=0)"),
    (
        "openai_agents",
        RUN,
        "    result = await Runner.run(triage, question.strip(), max_turns=8)\n"
        "    return result.final_output.strip()",
    ),
    ("openai_agents", RUN, f"    logger.info('Asked %s', question)\n{RUN}"),
    ("openai_agents", "instructions=PROMPT", "instructions=Path('prompt.txt').read_text()"),
    ("lang_graph", "helpful", "kind"),
    ("lang_graph", '"gpt-4o-mini"', '"gpt-4o", temperature=0'),
    ("lang_graph", '("user", question)', '("user", question.strip())'),
    ("lang_graph", "[-1].text", "[-1].text.strip()"),
    ("lang_graph", '"recursion_limit": 8', '"recursion_limit": 12, "tags": ["shop"]'),
    ("pydantic_agent", "    text: str", "    text: str\n    mood: str = 'calm'"),
    ("pydantic_agent", "openai:gpt-4o-mini", "openai:gpt-4o"),
    ("pydantic_agent", "output.text", "output.text.strip()"),
    ("anthropic_sdk", "max_tokens=500", "max_tokens=400"),
    ("anthropic_sdk", "content[0].text", "content[0].text.strip()"),
    ("anthropic_sdk", "system=PROMPT", "system=PROMPT + ' Be brief.'"),
    ("node", "helpful", "kind"),
    ("node", "step < 8", "step < 12"),
    ("node", ".trim()", ".trim().toLowerCase()"),
    ("node", "reply.output_text", "reply.output_text.trim()"),
    ("node", "input, tools }", "input, tools, temperature: 0 }"),
    ("node", "  const calls", "  console.error(`step ${step}`);\n  const calls"),
    (
        "node",
        '{ model: "gpt-4o-mini", instructions: PROMPT, input, tools }',
        "{\n    model: 'gpt-4o',\n    instructions: PROMPT,\n    input,\n    tools,\n  }",
    ),
]


def is_in_the_loop(app, *edit):
    file, old = APPS[app]
    new = old
    for before, after in zip(edit[::2], edit[1::2], strict=True):
        assert before in new
        new = new.replace(before, after, 1)
    new = "\n".join(line for line in new.splitlines() if not line.startswith("@@"))
    if file.endswith(".py"):
        old, new = (ast.unparse(ast.parse(text)) for text in (old, new))
    return bool(loop_edits({file: old}, {file: new}, SEEN))


@pytest.mark.parametrize("edit", IN_THE_LOOP, ids=lambda edit: f"{edit[0]}: {edit[2]}")
def test_what_would_act_only_on_a_tool_call_is_found_whatever_its_name(edit):
    assert is_in_the_loop(*edit)


@pytest.mark.parametrize("edit", ELSEWHERE, ids=lambda edit: f"{edit[0]}: {edit[2]}")
def test_what_shows_in_a_request_or_ran_as_in_production_is_not(edit):
    assert not is_in_the_loop(*edit)
