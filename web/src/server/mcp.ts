import { callForJson } from "./api";

export interface McpState {
  servers: {
    name: string;
    status: "ready" | "starting" | "failed" | "disabled";
    error?: string;
    tools: { name: string; description: string; input_schema: object }[];
  }[];
  max_rounds: number;
}

export interface Tool {
  /** What the model calls it. Two servers may use one name for their tools. */
  alias: string;
  server: string;
  name: string;
  description: string;
  schema: object;
}

interface ToolResult {
  content: string;
  /** Data URLs. */
  images?: string[];
  is_error: boolean;
  truncated: boolean;
}

export const noMcp: McpState = { servers: [], max_rounds: 0 };

/** A chat goes on without tools if they cannot be listed. */
export const mcpState = () => callForJson<McpState>("mcp").catch(() => noMcp);

export function toolsOf({ servers }: McpState): Tool[] {
  const tools = new Map<string, Tool>();
  for (const server of servers.filter(({ status }) => status === "ready")) {
    for (const { name, description, input_schema } of server.tools) {
      const plain = `${server.name}__${name}`.replace(/[^\w-]/g, "_");
      let alias = plain;
      for (let n = 2; tools.has(alias); ++n) alias = `${plain}_${n}`;
      tools.set(alias, { alias, server: server.name, name, description, schema: input_schema });
    }
  }
  return [...tools.values()];
}

/** `argumentsJson` is a JSON object. It goes as it was shown, since parsing would round long integers. */
export function callTool(server: string, tool: string, argumentsJson: string, abort: AbortSignal) {
  const body = `{"server":${JSON.stringify(server)},"tool":${JSON.stringify(tool)},"arguments":${argumentsJson}}`;
  return callForJson<ToolResult>("mcp/call", { body, abort });
}
