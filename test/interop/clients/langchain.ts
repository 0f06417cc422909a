// LangChain JS. It prints what a model would be shown: LangChain's tools and messages, not MCP's.

import type { ToolMessage } from "@langchain/core/messages";
import { MCPAdapter } from "@langchain/mcp-adapters";
import { follow, readPlan } from "./plan.ts";

const plan = await readPlan();
const adapter = new MCPAdapter({ servers: { peer: plan.server }, prefixToolNameWithServerName: false });
const tools = await adapter.listTools();

async function callTool(call: { name: string; arguments: Record<string, unknown> }): Promise<unknown> {
  const tool = tools.find(({ name }) => name === call.name);
  if (!tool) throw new Error(`There is no tool ${call.name}`);
  const message: ToolMessage = await tool.invoke({ type: "tool_call", id: "1", name: call.name, args: call.arguments });
  return { status: message.status, content: message.content, artifact: message.artifact.flatMap(withoutNames) };
}

/** A result's _meta names its server in 2026-07-28, and a gated call's request. LangChain keeps _meta as an artifact. */
function withoutNames(artifact: { type: string; data: Record<string, unknown> }): unknown[] {
  if (artifact.type !== "mcp_meta") return [artifact];
  const { "io.modelcontextprotocol/serverInfo": _server, "dev.toolbind/approval": _request, ...data } = artifact.data;
  return Object.keys(data).length > 0 ? [{ ...artifact, data }] : [];
}

await follow(plan, {
  "tools/list": async () => ({
    tools: tools.map(({ name, description, schema, metadata }) => ({ name, description, schema, metadata })),
  }),
  "tools/call": callTool,
  "resources/list": () => adapter.listResources(),
  "resources/templates/list": () => adapter.listResourceTemplates(),
  "resources/read": async ({ uri }: { uri: string }) => ({ contents: await adapter.readResource("peer", uri) }),
});
await adapter.close();
