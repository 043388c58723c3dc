// Yarn's `--experimental-loader` flag: whether a process has it, and putting it back or dropping it.
//
// Node loads a loader that is named by a flag before any of our code can help it to its packages.
// So whatever is started with a loader of its own must have Yarn's in front, as on stock Yarn.
"use strict";

const threads = require("worker_threads");

const ANY_LOADER = /(?:^|[\s"])--(?:experimental[-_])?loader[\s="]/;
const YARNS_LOADER = /\s*--experimental-loader[ =]\S*\.pnp\.loader\.mjs/;
const VARIABLE = "NODE_OPTIONS=";

const ownFlags = () => [process.env.NODE_OPTIONS, ...process.execArgv, ""].join(" ");

const hasYarnsLoader = () => YARNS_LOADER.test(ownFlags());

/** @param {string} flags */
const lacksYarnsLoader = (flags) => ANY_LOADER.test(flags) && !YARNS_LOADER.test(flags);

/**
 * Add Yarn's loader wherever there is another: to this process, its children and its workers.
 * @param {string} loaderUrl
 */
function supportOtherLoaders(loaderUrl) {
  const flag = `--experimental-loader ${loaderUrl}`;
  if (lacksYarnsLoader(ownFlags())) restart(`${flag} ${process.env.NODE_OPTIONS ?? ""}`);

  // A child could not restart itself without losing its channel to us.
  require("diagnostics_channel").subscribe("child_process", (message) => {
    const child = /** @type {any} */ (message).process;
    const { spawn } = child;
    child.spawn = (/** @type {{ args: string[], envPairs: string[] }} */ options) => {
      const at = options.envPairs.findIndex((pair) => pair.startsWith(VARIABLE));
      const inherited = options.envPairs[at]?.slice(VARIABLE.length) ?? "";
      const flags = [inherited, ...options.args, ""].join(" ");
      if (inherited.includes(".pnp.cjs") && lacksYarnsLoader(flags)) {
        options.envPairs[at] = `${VARIABLE}${flag} ${inherited}`;
      }
      return spawn.call(child, options);
    };
  });

  /** @type {any} */ (threads).Worker = new Proxy(threads.Worker, {
    construct(Worker, [file, options], subclass) {
      if (Array.isArray(options?.execArgv) && lacksYarnsLoader(`${options.execArgv.join(" ")} `)) {
        options = { ...options, execArgv: [...flag.split(" "), ...options.execArgv] };
      }
      return Reflect.construct(Worker, [file, options], subclass);
    },
  });
}

/** For children in any case, and for this process unless a debugger would lose hold of it. */
function dropYarnsLoader() {
  const { env } = process;
  if (!env.NODE_OPTIONS || !YARNS_LOADER.test(env.NODE_OPTIONS)) return;
  const isDebugged = ownFlags().includes("--inspect");
  env.NODE_OPTIONS = env.NODE_OPTIONS.replace(YARNS_LOADER, "");
  if (!isDebugged) restart(env.NODE_OPTIONS);
}

/**
 * Start this process again, before any of its program has run. Returns if that cannot be done.
 * @param {string} nodeOptions
 */
function restart(nodeOptions) {
  if (!threads.isMainThread || process.channel || process.platform === "win32") return;
  const [, ...operands] = process.argv;
  const separator = operands[0]?.startsWith("-") && operands[0] !== "-" ? ["--"] : [];
  const argv = [process.argv0, ...process.execArgv, ...separator, ...operands];
  process.execve?.(process.execPath, argv, { ...process.env, NODE_OPTIONS: nodeOptions });
}

module.exports = { dropYarnsLoader, hasYarnsLoader, supportOtherLoaders };
