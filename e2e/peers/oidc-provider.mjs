// Runs the npm oidc-provider on loopback, and prints its issuer. It ends with its standard input.
// Usage: node oidc-provider.mjs GATEWAY_URL
// Whoever the cookie `who` names signs in and consents at once. /test/ has what no provider would do on request.
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";

const require = createRequire(`${process.env.SLUICE_TEST_PEERS}/`);
const { default: Provider } = await import(require.resolve("oidc-provider"));
const jose = await import(require.resolve("jose"));

const gateway = process.argv[2];
const groups = { alice: ["staff", "finance"], bob: ["staff", "leads"], carol: ["ops"] };
const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;

let keys = [];
let provider;
async function rotate(keep) {
  const { privateKey } = await jose.generateKeyPair("RS256", { extractable: true });
  keys = [{ ...(await jose.exportJWK(privateKey)), kid: crypto.randomUUID(), alg: "RS256" }, ...keys.slice(0, keep)];
  provider = new Provider(issuer, {
    jwks: { keys },
    clients: [
      { client_id: "agent", token_endpoint_auth_method: "none", redirect_uris: [`${issuer}/test/code`] },
      { client_id: "console", client_secret: "the console's secret", redirect_uris: [`${gateway}/oidc/callback`] },
      { client_id: "robot", client_secret: "robot", grant_types: ["client_credentials"], response_types: [], redirect_uris: [] },
    ],
    scopes: ["openid", "offline_access", "mcp", "pay"],
    claims: { openid: ["sub"], profile: ["groups"], email: ["email"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, groups: groups[sub] }) }),
    extraTokenClaims: (_, token) => ({ groups: groups[token.accountId] }),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      registration: { enabled: true },
      resourceIndicators: {
        useGrantedResource: () => true,
        getResourceServerInfo: (_, audience) => ({ audience, scope: "mcp pay", accessTokenFormat: "jwt" }),
      },
    },
  });
}

async function interact(req, res) {
  const { params } = await provider.interactionDetails(req, res);
  const accountId = /who=(\w+)/.exec(req.headers.cookie)[1];
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, params.scope);
  await provider.interactionFinished(req, res, { login: { accountId }, consent: { grantId: await grant.save() } });
}

server.on("request", async (req, res) => {
  const url = new URL(req.url, issuer);
  if (url.pathname.startsWith("/interaction/")) return interact(req, res);
  switch (url.pathname) {
    case "/test/code":
      return res.end(url.searchParams.get("code") ?? url.search);
    case "/test/rotate":
      await rotate(Number(url.searchParams.get("keep")));
      return res.end();
    case "/test/sign":
      return res.end(await new jose.SignJWT(await json(req)).setProtectedHeader({ alg: "RS256", kid: keys[0].kid }).sign(await jose.importJWK(keys[0])));
    default:
      return provider.callback()(req, res);
  }
});
await rotate(0);
console.error(`issuer ${issuer}`);
process.stdin.on("end", () => process.exit()).resume();
