// Puts an MCP server behind oidc-provider, on loopback, and says on stderr where.
// Usage: node guarded-by-oidc.mjs MCP-URL. A request to /mcp/expire refuses the access tokens used so far.
import { once } from "node:events";
import http from "node:http";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const require = createRequire(`${process.env.SLUICE_TEST_PEERS}/`);
const { default: Provider, errors } = await import(pathToFileURL(require.resolve("oidc-provider")));

async function listen() {
  const server = http.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return [server, `http://127.0.0.1:${server.address().port}`];
}
const [authority, issuer] = await listen();
const [front, origin] = await listen();
const resource = `${origin}/mcp`;

const provider = new Provider(issuer, {
  clients: [{ client_id: "robot", client_secret: "made-up robot/secret+1", grant_types: ["client_credentials"], response_types: [], redirect_uris: [] }],
  features: {
    clientCredentials: { enabled: true },
    deviceFlow: { enabled: true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_, indicator) {
        if (indicator !== resource) throw new errors.InvalidTarget();
        return { scope: "notes", audience: resource };
      },
    },
  },
});
provider.on("grant.success", (ctx) => console.error("granted", ctx.oidc.params.grant_type));
provider.on("grant.revoked", () => console.error("grant revoked"));
authority.on("request", provider.callback());

const used = new Set();
let expired = new Set();
front.on("request", async (req, res) => {
  if (req.url === "/mcp/expire") {
    expired = new Set(used);
    return res.end();
  } else if (req.url === "/about") {
    return res.setHeader("Content-Type", "application/json").end(JSON.stringify({ resource, authorization_servers: [issuer] }));
  }
  const bearer = req.headers.authorization?.slice("Bearer ".length);
  const token = bearer && !expired.has(bearer) && ((await provider.AccessToken.find(bearer)) ?? (await provider.ClientCredentials.find(bearer)));
  if (token?.aud !== resource || token.scope !== "notes") {
    return res.writeHead(401, { "WWW-Authenticate": `Bearer resource_metadata="${origin}/about", scope="notes"` }).end();
  }
  used.add(bearer);
  const onward = http.request(process.argv[2], { method: req.method, headers: req.headers }, (answer) => answer.pipe(res.writeHead(answer.statusCode, answer.headers)));
  req.pipe(onward.on("error", () => res.destroy()));
});
console.error("guarding", resource);
