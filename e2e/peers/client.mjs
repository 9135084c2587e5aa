// Drives a server with the official TypeScript client, and prints one JSON line for each step.
// Usage: node client.mjs STEPS (URL TOKEN | COMMAND ARG...), where STEPS is a JSON array of [method, params].
import { createRequire } from "node:module";

const require = createRequire(`${process.env.SLUICE_TEST_PEERS}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const types = require("@modelcontextprotocol/sdk/types.js");

const [steps, target, ...rest] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" }, { capabilities: { sampling: {}, elicitation: { form: {}, url: {} }, roots: {} } });
client.setRequestHandler(types.CreateMessageRequestSchema, () => ({ model: "mock", role: "assistant", content: { type: "text", text: "sampled" } }));
client.setRequestHandler(types.ElicitRequestSchema, () => ({ action: "decline" }));
client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: [{ uri: `file://${process.cwd()}` }] }));
await client.connect(
  target.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } } })
    : new StdioClientTransport({ command: target, args: rest, env: process.env }),
);
for (const [method, params] of JSON.parse(steps)) {
  const progress = [];
  const options = { onprogress: (p) => progress.push(p.progress) };
  let result;
  if (method === "task") {
    for await (const m of client.experimental.tasks.callToolStream(params, undefined, { task: {} })) result = m;
  } else {
    result = await (method === "callTool" ? client.callTool(params, undefined, options) : client[method](params));
  }
  console.log(JSON.stringify({ result, progress }));
}
await client.close();
