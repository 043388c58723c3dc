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

const LOADER = ".pnp.loader.mjs";
const HAS_SYNC_HOOKS = "registerHooks" in Module;
const LOADER_FLAG = /(?:^|[\s"])--(?:experimental[-_])?loader[\s="]/;

/**
 * @param {string} root
 * @param {import("./imports.cjs").ImportResolver | null} resolver Null to use Yarn's loader.
 * @returns {{ addedConditions: boolean } | undefined} The state of the hook, if there is one.
 */
function provideImports(root, resolver) {
  const flags = commandLine();
  const loader = path.join(root, LOADER);
  // With no loader in the project, stock Yarn does not resolve imports either.
  if (flags.includes(LOADER) || !Module.register || !fs.existsSync(loader)) return undefined;

  const loaderUrl = pathToFileURL(loader).href;
  if (LOADER_FLAG.test(flags)) {
    if (threads.isInternalThread) registerBeforeFlags(loaderUrl);
  } else if (threads.isInternalThread) {
    // This is the loaders' thread, which `register` has started for Yarn's loader.
  } else if (resolver && HAS_SYNC_HOOKS) {
    return registerHook(resolver, loaderUrl);
  } else if (threads.isMainThread || threads.isInternalThread === false) {
    Module.register(loaderUrl);
  }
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
 * On the loaders' thread: put Yarn's loader behind those of the command line, and let it load them.
 * `register` cannot be awaited here, so the first of them is swapped for a module that waits.
 * @param {string} loaderUrl
 */
function registerBeforeFlags(loaderUrl) {
  const { builtinUrl } = require("./imports.cjs");
  const hook = Module.registerHooks({
    resolve(specifier, context, next) {
      if (isRequire(context)) return next(specifier, context);
      if (specifier === loaderUrl) return { url: loaderUrl, format: "module", shortCircuit: true };
      if (Module.isBuiltin(specifier)) return { url: builtinUrl(specifier), shortCircuit: true };

      hook.deregister();
      const isPath = /^\.{0,2}\//.test(specifier);
      const first = isPath ? new URL(specifier, context.parentURL).href : specifier;
      const source = `
        import ${JSON.stringify(loaderUrl)};
        await new Promise(setImmediate);
        export const { initialize, resolve, load } = await import(${JSON.stringify(first)});`;
      return { url: `data:text/javascript,${encodeURIComponent(source)}`, shortCircuit: true };
    },
  });
  Module.register(loaderUrl);
}

/**
 * On the loaders' thread, make Yarn's loader an empty module.
 * @param {string} root
 * @returns {boolean} True if it may run on this thread all the same, as it does before Node 22.15.
 */
function disarmYarnsLoader(root) {
  if (!commandLine().includes(LOADER)) return false;
  if (!HAS_SYNC_HOOKS) return !threads.isMainThread;
  if (!threads.isInternalThread) return false;

  const loaderUrl = pathToFileURL(path.join(root, LOADER)).href;
  const hook = Module.registerHooks({
    resolve(specifier, context, next) {
      if (isRequire(context)) return next(specifier, context);
      // Yarn puts its loader first. `next` does not work for imports on this thread.
      hook.deregister();
      const url = specifier === loaderUrl ? "data:text/javascript," : specifier;
      return { url, shortCircuit: true };
    },
  });
  return false;
}

function commandLine() {
  return [process.env.NODE_OPTIONS, ...process.execArgv, ""].join(" ");
}

/**
 * Node lists its own conditions before the user's.
 * @param {Module.ResolveHookContext} context
 */
function isRequire({ conditions }) {
  return conditions.find((name) => name === "require" || name === "import") === "require";
}

module.exports = { disarmYarnsLoader, provideImports };
