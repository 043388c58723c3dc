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
const flags = require("./flags.cjs");

const LOADER = ".pnp.loader.mjs";
const HAS_SYNC_HOOKS = "registerHooks" in Module;

/**
 * @param {string} root
 * @param {import("./imports.cjs").ImportResolver | null} resolver Null to use Yarn's loader.
 * @returns {{ addedConditions: boolean } | undefined} The state of the hook, if there is one.
 */
function provideImports(root, resolver) {
  const loader = path.join(root, LOADER);
  // With no loader in the project, stock Yarn does not resolve imports either.
  if (flags.hasYarnsLoader() || !Module.register || !fs.existsSync(loader)) return undefined;
  // The loaders' own thread, which `register` has started.
  if (threads.isInternalThread) return undefined;

  const loaderUrl = pathToFileURL(loader).href;
  flags.supportOtherLoaders(loaderUrl);
  if (resolver && HAS_SYNC_HOOKS) return registerHook(resolver, loaderUrl);
  if (threads.isMainThread || threads.isInternalThread === false) Module.register(loaderUrl);
  return undefined;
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
        // Node's own list is frozen. Any other comes from another hook, and is meant.
        state.addedConditions = Object.isFrozen(context.conditions);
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

  const { register } = Module;
  let isActive = true;
  function handOver() {
    if (!isActive) return;
    isActive = false;
    hook.deregister();
    register(loaderUrl);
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
  return conditions.find((name) => name === "require" || name === "import") === "require";
}

module.exports = { provideImports };
