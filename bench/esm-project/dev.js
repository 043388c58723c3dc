// Starts Vite's dev server, and asks it for what a browser would.
import { createServer } from "vite";

const server = await (await createServer({ logLevel: "error" })).listen();
const get = async (path) => {
  const response = await fetch(new URL(path, server.resolvedUrls.local[0]));
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.text();
};
await get("/");
const dependencies = (await get("/import.js")).match(/\/node_modules\/\.vite\/deps\/[^"]+/g);
await Promise.all(dependencies.map(get));
console.log(`served ${dependencies.length} dependencies`);
await server.close();
