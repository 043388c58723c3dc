// usage: node reload.mjs PAGE COMMAND...
// Starts a dev server with `--port N` added, edits the ui workspace, and waits until the edit is served.
import { spawn } from "node:child_process";
import fs from "node:fs";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const [page, command, ...words] = process.argv.slice(2);
const source = new URL("packages/ui/index.js", import.meta.url);
const original = fs.readFileSync(source, "utf8");

const probe = net.createServer();
await new Promise((listening) => probe.listen(0, "127.0.0.1", listening));
const { port } = probe.address();
probe.close();

const get = async (path) => (await fetch(`http://127.0.0.1:${port}${path}`)).text();

async function serves(text, seconds) {
  for (const end = Date.now() + seconds * 1000; Date.now() < end; await sleep(500)) {
    let body = await get(page).catch(() => "");
    const imported = /import \{ Badge \} from "([^"]+)"/.exec(body);
    if (imported) body = await get(imported[1]).catch(() => "");
    if (body.includes(text)) return;
    if (server.exitCode !== null) break;
  }
  throw new Error(`${text} was never served`);
}

const server = spawn(command, [...words, "--port", port], { stdio: ["pipe", 2, 2], detached: true });
const ended = new Promise((resolve) => server.on("exit", resolve));
try {
  await serves("-first", 120);
  await sleep(2000);
  fs.writeFileSync(source, original.replace("-first", "-second"));
  await serves("-second", 30);
  console.log("reloaded");
} finally {
  fs.writeFileSync(source, original);
  if (server.exitCode === null) process.kill(-server.pid, "SIGTERM");
  await ended;
}
