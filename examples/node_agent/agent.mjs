// An order assistant that whatifd runs over whatifd-exec/1. It needs Node 18 or later, and no packages.
import { createInterface } from "node:readline";

const SYSTEM_PROMPT = "You help customers with their orders. Look an order up before you speak of it.";
const TOOLS = [
  {
    name: "get_order",
    description: "Look up an order by its id.",
    input_schema: { type: "object", properties: { order_id: { type: "string" } }, required: ["order_id"] },
  },
];

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const send = (type, fields) => console.log(JSON.stringify({ v: 1, type, ...fields }));
const receive = async () => JSON.parse((await lines.next()).value ?? '{"type": "shutdown"}');
const failure = (code, message, retryable = false) => Object.assign(new Error(message), { code, retryable });

async function callModel(body) {
  const response = await fetch(`${process.env.ANTHROPIC_BASE_URL ?? "https://api.anthropic.com"}/v1/messages`, {
    method: "POST",
    headers: {
      "x-api-key": process.env.ANTHROPIC_API_KEY,
      "anthropic-version": "2023-06-01",
      "content-type": "application/json",
    },
    body: JSON.stringify({ max_tokens: 1024, tools: TOOLS, ...body }),
  }).catch((error) => Promise.reject(failure("connection_error", error.message, true)));
  if (response.ok) return response.json();
  const retryable = [408, 429].includes(response.status) || response.status >= 500;
  throw failure(`http_${response.status}`, await response.text(), retryable);
}

async function recordedResult(request_id, call) {
  send("tool_lookup", { request_id, lookup_id: call.id, tool_name: call.name, args: call.input });
  const result = await receive();
  if (!result.hit) throw failure("tool_cache_miss", call.name);
  return { type: "tool_result", tool_use_id: call.id, content: result.output, is_error: result.error };
}

async function answer({ request_id, trace_input, replay_config }) {
  const said = trace_input.history.filter((message) => message.role !== "tool" && message.content);
  const messages = said.map(({ role, content }) => ({ role, content }));
  messages.push({ role: "user", content: trace_input.user_message });
  const model = (replay_config.model ?? "claude-haiku-4-5").replace("anthropic/", "");
  for (let step = 0; step < 10; step++) {
    const { content } = await callModel({ model, system: replay_config.system_prompt ?? SYSTEM_PROMPT, messages });
    const calls = content.filter((block) => block.type === "tool_use");
    if (!calls.length) return content.map((block) => block.text ?? "").join("");
    const results = [];
    for (const call of calls) results.push(await recordedResult(request_id, call));
    messages.push({ role: "assistant", content }, { role: "user", content: results });
  }
  throw failure("step_limit", "No answer after 10 model calls.");
}

send("hello", { protocol: "whatifd-exec/1", runner_name: "node-agent", runner_version: "1", capabilities: [] });
for (let frame = await receive(); frame.type !== "shutdown"; frame = await receive()) {
  if (frame.type !== "replay_request") continue;
  const { request_id } = frame;
  try {
    send("replay_response", { request_id, output: { text: await answer(frame) } });
  } catch ({ code, message, retryable }) {
    send("replay_error", { request_id, code, message, retryable });
  }
}
process.exit(0);
