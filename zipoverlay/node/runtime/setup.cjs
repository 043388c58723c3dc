// What changes in a Node process that loads a redirected manifest.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");
const { YARNS_LOADER_FLAG, provideImports } = require("./esm.cjs");

/** @type {any} Node has no types for the parts of its CommonJS loader that Yarn replaces. */
const commonJs = Module;

/**
 * Add the fast path to a process that Yarn has just patched.
 * @param {string} manifest The path of .pnp.cjs.
 * @param {string} view
 * @param {PnpInternals} yarn
 */
function speedUp(manifest, view, yarn) {
  const { env } = process;
  const root = path.dirname(manifest);
  const realRead = yarn.realFs.readFileSync;
  yarn.realFs.readFileSync = withoutRecursion(realRead);

  // Yarn's code does the logging that the last two ask for.
  if (env.ZIPOVERLAY_RESOLVER === "yarn" || env.PNP_DEBUG_LEVEL || env.WATCH_REPORT_DEPENDENCIES) {
    provideImports(root, null);
    return;
  }

  const { Files } = require("./files.cjs");
  const { Resolver } = require("./resolver.cjs");
  const files = new Files(view, yarn.realFs);
  const resolver = new Resolver(yarn.api, files);
  const { resolveRequest } = yarn.api;
  yarn.api.resolveRequest = (request, issuer, options) =>
    resolver.resolve(request, issuer, options) ?? resolveRequest(request, issuer, options);

  // Yarn 3 asks for the scope of every file that is required, and parses it each time.
  yarn.wrapScopeReader((read) => (file) => (files.holds(file) ? files.scope(file) : read(file)));

  const { ImportResolver } = require("./imports.cjs");
  const imports = yarn.resolveImports && new ImportResolver(files, yarn.resolveImports);
  const hooks = provideImports(root, imports);

  const apiPath = yarn.manager.getApiPathFromParent(null);
  const resolveFilename = commonJs._resolveFilename;
  /** @type {(request: string, parent: Module | null, isMain: boolean, options?: any) => string} */
  commonJs._resolveFilename = function (request, parent, isMain, options) {
    if (options && hooks?.addedConditions) options = withoutConditions(options);
    const issuer = parent?.filename;
    // Yarn loads a new API when an install has rewritten the manifest.
    const isUsual =
      !options &&
      issuer &&
      files.holds(issuer) &&
      yarn.manager.getApiEntry(apiPath, true).instance === yarn.api;
    return (
      (isUsual && resolver.resolve(request, issuer)) ||
      resolveFilename.call(this, request, parent, isMain, options)
    );
  };
}

/**
 * Leave resolution to Node, which finds a real `node_modules`. Without the plugin, Yarn's ESM loader
 * is on the command line: it passes each request on, and children are spared its thread.
 */
function stepAside() {
  const { env } = process;
  if (env.NODE_OPTIONS) env.NODE_OPTIONS = env.NODE_OPTIONS.replace(YARNS_LOADER_FLAG, "");
  if (!require("worker_threads").isMainThread) fs.readFileSync = withoutRecursion(fs.readFileSync);
}

/**
 * The view has gone. If the plugin took Yarn's ESM loader off the command line, bring it back.
 * @param {string} root
 */
function fallBack(root) {
  if (process.env.ZIPOVERLAY_SERVER) provideImports(root, null);
}

/**
 * Yarn's ESM loader replaces Node's internal `readFileUtf8` with a call to `fs.readFileSync`, and
 * falls back to the original if that throws. For a real file the two call each other until the
 * stack overflows. Throwing on the first re-entry gets to the fallback at once.
 * @param {typeof fs.readFileSync} read
 * @returns {typeof fs.readFileSync}
 */
function withoutRecursion(read) {
  const reentered = new Error("fs.readFileSync called itself");
  let isReading = false;
  return /** @type {(file: any, options?: any) => any} */ (
    function readFileSync(file, options) {
      if (isReading) throw reentered;
      isReading = true;
      try {
        return read(file, options);
      } finally {
        isReading = false;
      }
    }
  );
}

/**
 * Node names its conditions only when a hook is registered, and ours must not show: Yarn 3 refuses
 * the option, and Yarn 4 would pick other files with it.
 * @param {Record<string, unknown>} options
 */
function withoutConditions(options) {
  const rest = Object.entries(options).filter(([name]) => name !== "conditions");
  return rest.length > 0 ? Object.fromEntries(rest) : undefined;
}

module.exports = { fallBack, speedUp, stepAside };
