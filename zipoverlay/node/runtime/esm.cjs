// Decides who resolves `import` on this thread.
//
// Yarn passes its ESM loader on the command line, which costs a second thread and two messages for
// each import. The plugin drops that flag, and then one synchronous hook does the loader's work.
// Other tools' loaders expect Yarn's behind them, so it comes back as soon as one appears.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const threads = require("worker_threads");

const { register } = Module;

const LOADER = ".pnp.loader.mjs";
const ANY_LOADER_FLAG = /(?:^|[\s"])--(?:experimental[-_])?loader[\s="]/;
const YARNS_LOADER_FLAG = /\s*--experimental-loader[ =]\S*\.pnp\.loader\.mjs/;

// `isInternalThread` says the same, but Node 23.5 has synchronous hooks and not yet that.
const IS_LOADER_THREAD = !threads.isMainThread && threads.parentPort === null;

/**
 * @param {string} root
 * @param {import("./imports.cjs").ImportResolver | null} resolver Null to use Yarn's loader.
 * @returns {{ addedConditions: boolean } | undefined} The state of the hook, if there is one.
 */
function provideImports(root, resolver) {
  const loader = path.join(root, LOADER);
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv, ""].join(" ");
  // With no loader in the project, stock Yarn does not resolve imports either.
  if (YARNS_LOADER_FLAG.test(flags) || !register || !fs.existsSync(loader)) return undefined;

  const loaderUrl = pathToFileURL(loader).href;
  if (ANY_LOADER_FLAG.test(flags)) {
    if (IS_LOADER_THREAD) registerBeforeFlags(loaderUrl);
  } else if (!IS_LOADER_THREAD) {
    if (resolver && "registerHooks" in Module) return registerHook(resolver, loaderUrl);
    registerQuietly(loaderUrl);
  }
  return undefined;
}

/**
 * Put Yarn's loader in the chain before Node resolves the one in `--loader ts-node/esm`.
 *
 * Node does that as soon as this preload returns, while `register` on this thread only starts an
 * import. A stand-in that needs no file is in the chain once the pending promises have run. It
 * holds each request until Yarn's loader has loaded, except those that load it.
 * @param {string} loaderUrl
 */
function registerBeforeFlags(loaderUrl) {
  const standIn = `
    const LOADER = ${JSON.stringify(loaderUrl)};
    export const resolve = async (specifier, context, next) =>
      specifier === LOADER || context.parentURL === LOADER
        ? next(specifier, context)
        : (await yarn).resolve(specifier, context, next);
    export const load = async (url, context, next) =>
      url === LOADER || url.startsWith("node:")
        ? next(url, context)
        : (await yarn).load(url, context, next);
    const yarn = import(LOADER);
  `;
  registerQuietly(`data:text/javascript,${encodeURIComponent(standIn)}`);
  /** @type {any} */ (process)._tickCallback();
}

/**
 * Node 26 deprecates `register`, and stock Yarn's flag causes no such warning.
 * @param {string} url
 */
function registerQuietly(url) {
  const { noDeprecation } = process;
  // Under `--no-deprecation` the property is read-only, and an assignment would throw.
  Reflect.set(process, "noDeprecation", true);
  register(url);
  Reflect.set(process, "noDeprecation", noDeprecation);
}

/**
 * @param {import("./imports.cjs").ImportResolver} resolver
 * @param {string} loaderUrl
 */
function registerHook(resolver, loaderUrl) {
  const state = { addedConditions: false };
  const hook = Module.registerHooks({
    resolve(specifier, context, next) {
      if (isRequire(context)) {
        state.addedConditions = isNodesOwn(context.conditions);
        try {
          return next(specifier, context);
        } finally {
          state.addedConditions = false;
        }
      }
      const found = resolver.resolve(specifier, context);
      if (found === null) return next(specifier, context);
      // Another project's package, which is still in its zip.
      if (found.url.includes(".zip/node_modules/")) handOver();
      return { ...found, shortCircuit: true };
    },
  });

  let isActive = true;
  function handOver() {
    if (!isActive) return;
    isActive = false;
    hook.deregister();
    registerQuietly(loaderUrl);
  }
  Module.register = (/** @type {[any]} */ ...parameters) => {
    handOver();
    return register(...parameters);
  };
  return state;
}

/**
 * Node lists its own conditions before the user's.
 * @param {Module.ResolveHookContext} context
 */
function isRequire({ conditions }) {
  return [...conditions].find((name) => name === "require" || name === "import") === "require";
}

/**
 * Whether no other hook has chosen these conditions of a `require`. Node's are a frozen array, or
 * a Set before 22.19 and 24.5 (nodejs/node#59003).
 * @param {Iterable<string>} conditions
 */
const isNodesOwn = (conditions) => Object.isFrozen(conditions) || !Array.isArray(conditions);

module.exports = { YARNS_LOADER_FLAG, provideImports };
