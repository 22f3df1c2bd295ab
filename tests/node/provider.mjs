// An OpenID provider for the tests: node provider.mjs PORT REDIRECT_URI. PUT /people/SUBJECT sets a person's claims.
// They are given as userinfo, except for those under `id_token`, which go into the ID token.
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, redirectUri] = process.argv.slice(2);
const people = {};
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "c", client_secret: "the-Client-secret", redirect_uris: [redirectUri] }],
  claims: { email: ["email", "email_verified"], profile: ["preferred_username", "groups", "realm"] },
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: (use) => ({ ...(use === "id_token" ? people[sub]?.id_token : people[sub]), sub }),
  }),
});
const protocol = provider.callback();

createServer(async (request, response) => {
  const [, section, name] = request.url.split("/");
  if (section === "people") {
    people[name] = await json(request);
    response.end();
  } else if (section !== "interaction") {
    protocol(request, response);
  } else if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    response.end("<form method=post><input name=sub><button>Authorize</button></form>");
  } else {
    const accountId = new URLSearchParams(await text(request)).get("sub");
    const grant = new provider.Grant({ accountId, clientId: "c" });
    grant.addOIDCScope("openid profile email");
    await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  }
}).listen(port, "127.0.0.1", () => console.log("ready"));
