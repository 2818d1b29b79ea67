// A tool loop on the openai package's Responses API. The question is on stdin.
import { readFileSync, writeFileSync } from "node:fs";
import OpenAI from "openai";

const PROMPT = "You are a helpful support agent.";
const parameters = { type: "object", properties: { order: { type: "string" } } };
const tools = [{ type: "function", name: "get_order", parameters }];

function getOrder({ order }) {
  writeFileSync(process.env.ROWS, order);
  return "live";
}

const client = new OpenAI();
const input = [{ role: "user", content: readFileSync(0, "utf8").trim() }];
for (let step = 0; step < 8; step++) {
  const reply = await client.responses.create({ model: "gpt-4o-mini", instructions: PROMPT, input, tools });
  const calls = reply.output.filter((item) => item.type === "function_call");
  if (!calls.length) {
    console.log(reply.output_text);
    break;
  }
  input.push(...reply.output);
  for (const call of calls) {
    const output = getOrder(JSON.parse(call.arguments));
    input.push({ type: "function_call_output", call_id: call.call_id, output });
  }
}
