// A real OpenID provider on loopback. It reads each user's groups from groups.json.

import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, callback] = process.argv.slice(2);
const groupsOf = (name) => JSON.parse(readFileSync("groups.json"))[name] ?? [];

new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "cxrweb", client_secret: "a test secret", redirect_uris: [callback] }],
  claims: { profile: ["preferred_username", "groups"] },
  pkce: { required: () => true },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({ sub: name, preferred_username: name, groups: groupsOf(name) }),
  }),
}).listen(port, "127.0.0.1");
