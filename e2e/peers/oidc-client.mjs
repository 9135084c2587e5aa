// Calls a tool with the official TypeScript client, which starts with nothing but the URL:
// it finds the provider, registers, has USER sign in, and prints the result.
// Usage: node oidc-client.mjs URL USER TOOL
import { createRequire } from "node:module";

const require = createRequire(`${process.env.SLUICE_TEST_PEERS}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { UnauthorizedError } = require("@modelcontextprotocol/sdk/client/auth.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const [url, user, name] = process.argv.slice(2);
const redirectUrl = "http://127.0.0.1/unvisited";
const kept = {};

async function browse(next) {
  const cookies = new Map([["who", user]]);
  while (!next.href.startsWith(redirectUrl)) {
    const response = await fetch(next, { redirect: "manual", headers: { cookie: [...cookies].map((c) => c.join("=")).join("; ") } });
    for (const cookie of response.headers.getSetCookie()) cookies.set(...cookie.split(";")[0].split("="));
    if (!response.headers.has("location")) throw new Error(await response.text());
    next = new URL(response.headers.get("location"), next);
  }
  kept.code = next.searchParams.get("code");
}

const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => (kept.verifier = verifier),
  redirectToAuthorization: browse,
};
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const client = new Client({ name: "test", version: "1" });
const first = transport();
await client.connect(first).catch((err) => {
  if (!(err instanceof UnauthorizedError)) throw err;
});
await first.finishAuth(kept.code);
await client.connect(transport());
console.log(JSON.stringify(await client.callTool({ name, arguments: { from: user } })));
await client.close();
