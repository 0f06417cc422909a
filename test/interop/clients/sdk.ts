// The TypeScript SDK with its default timeouts: version 1, 2, or 2 pinned to 2026-07-28, as the argument says.

import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { capabilities, elicited, follow, identity, readPlan, type Server, sampled } from "./plan.ts";

async function connectV1(server: Server): Promise<Client> {
  const client = new Client(identity, { capabilities });
  client.setRequestHandler(CreateMessageRequestSchema, () => sampled);
  client.setRequestHandler(ElicitRequestSchema, () => elicited);
  await client.connect(
    "url" in server
      ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
      : new StdioClientTransport(server),
  );
  return client;
}

async function connectV2(server: Server): Promise<v2.Client> {
  const mode = process.argv[2] === "pinned" ? { pin: "2026-07-28" } : "auto";
  const client = new v2.Client(identity, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("sampling/createMessage", () => sampled);
  client.setRequestHandler("elicitation/create", () => elicited);
  await client.connect(
    "url" in server
      ? new v2.StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
      : new StdioV2(server),
  );
  return client;
}

const plan = await readPlan();
const client = await (process.argv[2] === "1" ? connectV1 : connectV2)(plan.server);
await follow(plan, {
  "tools/list": (params) => client.listTools(params),
  "tools/call": (params) => client.callTool(params),
  "resources/list": (params) => client.listResources(params),
  "resources/templates/list": (params) => client.listResourceTemplates(params),
  "resources/read": (params) => client.readResource(params),
  "prompts/list": (params) => client.listPrompts(params),
  "prompts/get": (params) => client.getPrompt(params),
  "completion/complete": (params) => client.complete(params),
});
await client.close();
