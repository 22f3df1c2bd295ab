#!/usr/bin/env node
// A stdio MCP server that keeps its notes beside its own code, as the official memory server does.
const fs = require("fs");
const path = require("path");

const file = path.join(__dirname, "notes.json");
const load = () => (fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)) : []);
const tools = {
  add: ({ text }) => {
    const notes = load();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2); // So that two writers would surely overlap.
    fs.writeFileSync(file, JSON.stringify([...notes, text]));
  },
  list: load,
  about: () => ({ version: require("./package.json").version, argv: process.argv.slice(2), env: process.env }),
  append: ({ name, text }) => fs.appendFileSync(path.join(__dirname, name), text),
  read: ({ name }) => fs.readFileSync(path.join(__dirname, name), "utf8"),
  link: ({ name, target }) => fs.symlinkSync(target, path.join(__dirname, name)),
  crash: () => process.exit(1),
};
const methods = {
  initialize: () => ({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "notes", version: "1" } }),
  ping: () => ({}),
  "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) }),
  "tools/call": (params) => ({ content: [{ type: "text", text: JSON.stringify(tools[params.name](params.arguments) ?? null) }] }),
};

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  let reply;
  try {
    reply = method in methods ? { result: methods[method](params) } : { error: { code: -32601, message: "Method not found" } };
  } catch (error) {
    reply = { result: { content: [{ type: "text", text: error.message }], isError: true } };
  }
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
