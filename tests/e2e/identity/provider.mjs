// An OpenID provider on loopback. It prints its issuer, and signs in anyone who types a known user name.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import Provider from "oidc-provider";

const { people, secret, api } = JSON.parse(process.argv[2]);
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

// A native client may come back to any port on loopback, so the servers under test can start later.
const client = {
  application_type: "native",
  redirect_uris: ["http://127.0.0.1/"],
  grant_types: ["authorization_code", "refresh_token"],
};
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const provider = new Provider(issuer, {
  clients: [
    { ...client, client_id: "pausepoint", client_secret: secret },
    { ...client, client_id: "public", token_endpoint_auth_method: "none" },
  ],
  jwks: { keys: [key] },
  cookies: { keys: [randomUUID()] },
  claims: { openid: ["sub"], profile: ["name", "groups"], email: ["email"] },
  conformIdTokenClaims: false,
  pkce: { required: () => true },
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
  extraTokenClaims: (_, token) => people[token.accountId],
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, resource) => ({
        scope: "profile",
        audience: resource.endsWith("/mcp") ? resource : api,
        accessTokenFormat: "jwt",
      }),
    },
  },
});

async function interact(request, response) {
  const { params, session } = await provider.interactionDetails(request, response);
  const accountId = new URLSearchParams(await text(request)).get("user") ?? session?.accountId;
  if (!accountId) {
    response.setHeader("content-type", "text/html");
    return response.end(
      '<title>Log in</title><form method="post"><label>User name <input name="user"></label><button>Log in</button></form>',
    );
  }
  if (!(accountId in people)) {
    const refusal = { error: "access_denied", error_description: "You are not assigned to this application" };
    return provider.interactionFinished(request, response, refusal);
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, "profile");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
server.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? interact : protocol)(request, response),
);
console.log(issuer);
