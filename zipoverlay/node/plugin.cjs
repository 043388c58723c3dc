// The Yarn plugin of zipoverlay. Commit this file; `zipoverlay enable` updates it.
//
// Before Yarn locates a package or starts a script, it takes a lease on the project's zipoverlay
// server, which it starts if need be. The lease ends just before the Yarn process.
"use strict";

const childProcess = require("child_process");
const crypto = require("crypto");
const fs = require("fs");
const Module = require("module");
const net = require("net");
const os = require("os");
const path = require("path");

const VERSION = "0";
const INSTALLED_AS = ".yarn/plugins/zipoverlay.cjs";
const TIMEOUT_MS = 30_000;
const ATTEMPTS = 5;
// An idle server that was started under other values gives way to a new one.
const REMOTE_SETTINGS = ["AHEAD", "MAX_BYTES", "TIMEOUT", "TOKEN"].map((name) => `REMOTE_${name}`);
const SERVER_SETTINGS = ["ALLOW_UNVERIFIED", "BACKEND", "LINGER", "REMOTE", ...REMOTE_SETTINGS];
const YARNS_LOADER = / --experimental-loader \S*\.pnp\.loader\.mjs/;
// The hook that replaces Yarn's ESM loader has not been tested on Windows.
const HAS_SYNC_HOOKS = "registerHooks" in Module && process.platform !== "win32";

/** A problem that is shown as one line, without a stack. Yarn knows such errors by this field. */
class Failure extends Error {
  name = "zipoverlay";
  clipanion = { type: "none" };
}

/** A connection to a server. The protocol is that of zipoverlay/server/control.py. */
class Channel {
  /**
   * @param {string} address
   * @returns {Promise<Channel | null>} Null if nothing listens there.
   */
  static connect(address) {
    return new Promise((resolve) => {
      const socket = net.connect(address, () => resolve(new Channel(socket, address)));
      socket.on("error", () => resolve(null));
    });
  }

  /**
   * @param {net.Socket} socket
   * @param {string} address
   */
  constructor(socket, address) {
    this.socket = socket;
    this.address = address;
    /** @type {(message: ServerMessage) => void} */
    this.onAnswer = () => {};
    let unread = "";
    socket.setEncoding("utf8").unref();
    socket.on("data", (text) => {
      const lines = (unread + text).split("\n");
      unread = lines.pop() ?? "";
      for (const line of lines) this.receive(JSON.parse(line));
    });
    socket.on("close", () => this.onAnswer({ mounted: false }));
    socket.on("timeout", () => {
      this.onAnswer({ error: "the server does not answer: run `zipoverlay unmount --force`" });
    });
  }

  /** @param {ServerMessage} message */
  receive(message) {
    if (message.notice) say(message.notice);
    else if (!message.busy) this.onAnswer(message);
  }

  /**
   * One wish at a time.
   * @param {object} wish
   * @returns {Promise<ServerMessage | null>} The server's state, or null if it has ended.
   */
  async ask(wish) {
    if (this.socket.destroyed) return null;
    const line = JSON.stringify({ ...wish, git_index: process.env.GIT_INDEX_FILE });
    this.socket.ref().setTimeout(TIMEOUT_MS).write(`${line}\n`);
    /** @type {ServerMessage} */
    const answer = await new Promise((resolve) => (this.onAnswer = resolve));
    this.socket.unref().setTimeout(0);
    if (answer.error) throw new Failure(answer.error);
    return answer.mounted ? answer : null;
  }
}

/** One project's view, as this Yarn process uses it. */
class View {
  /**
   * @param {YarnProject} project
   * @param {YarnModules} yarn
   */
  constructor(project, yarn) {
    this.project = project;
    this.yarn = yarn;
    this.root = yarn.npath.fromPortablePath(project.cwd);
    this.manifest = path.join(this.root, ".pnp.cjs");
    /** @type {Channel | null} */
    this.channel = null;
    /** @type {Promise<ServerMessage | null> | undefined} The latest call of `sync`. */
    this.synced = undefined;
    /** @type {"missing" | "out of reach" | null} Why there is no point in starting a server. */
    this.obstacle = null;
  }

  /** Resolves once the manifest is redirected: with the server's state, or null without a server. */
  ready() {
    return this.synced ?? this.sync();
  }

  /** Like `ready`, but asks again, as is needed after an install has written to the project. */
  sync({ start = true } = {}) {
    const ask = async () => (await this.channel?.ask({ do: "sync" })) ?? this.lease(start);
    return (this.synced = this.synced ? this.synced.then(ask) : ask());
  }

  /** @param {boolean} start Whether to start or wake a server, in a project that is enabled. */
  async lease(start) {
    if (this.project.configuration.get("nodeLinker") !== "pnp") return null;
    const mountpoint = path.join(realPath(path.join(this.root, ".yarn")), "view");
    const mayStart = start && !this.obstacle && this.isEnabled();
    for (const address of new Set([process.env.ZIPOVERLAY_SERVER, addressOf(mountpoint)])) {
      const channel = address ? await Channel.connect(address) : null;
      const found = await channel?.ask({ do: "describe" });
      const fits = found?.mountpoint === mountpoint && (mayStart || !found.idle);
      const state = channel && fits && (await this.leaseFrom(channel));
      if (state) return state;
      channel?.socket.destroy();
    }
    return mayStart ? this.start() : null;
  }

  /** @param {Channel} channel */
  leaseFrom(channel) {
    const names = SERVER_SETTINGS.map((name) => `ZIPOVERLAY_${name}`);
    const environment = Object.fromEntries(names.map((name) => [name, process.env[name] ?? null]));
    this.channel = channel;
    return channel.ask({ do: "lease", version: VERSION, environment });
  }

  /** Whatever follows Yarn, such as git, must not race the server as it restores the manifest. */
  async release() {
    await this.channel?.ask({ do: "release" }).catch((error) => say(error.message));
  }

  /** `run` passes this plugin to every Yarn below it, and `yarn dlx` copies .yarnrc.yml. */
  isEnabled() {
    const settings = path.join(this.root, this.project.configuration.get("rcFilename"));
    return (
      [settings, path.join(this.root, INSTALLED_AS)].every(fs.existsSync) &&
      fs.readFileSync(settings, "utf8").includes(INSTALLED_AS)
    );
  }

  async start() {
    // A server can end between its start and our lease, if another command has told it to.
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const address = await serve(this.program(), this.root);
      if (address === null) this.sayNotInstalled();
      if (!address) {
        this.obstacle = address === null ? "missing" : "out of reach";
        return null;
      }
      const channel = await Channel.connect(address);
      const state = channel && (await this.leaseFrom(channel));
      if (state) return state;
    }
    throw new Failure("the server keeps ending: run `zipoverlay doctor`");
  }

  /** The program of the project's own `zipoverlay` dependency, or else the one on the PATH. */
  program() {
    const name = `zipoverlay-${process.platform}-${process.arch}`;
    const found = [...this.project.storedPackages.values()].find((each) => each.name === name);
    if (!found || found.scope) return globalProgram();
    // Yarn's own copy of the manifest must not be loaded before the redirect.
    const { dynamicRequire, CachingStrategy } = this.yarn.miscUtils;
    const api = dynamicRequire(this.manifest, { cachingStrategy: CachingStrategy.NoCache });
    const folder = api.getPackageInformation({ name, reference: found.reference })?.packageLocation;
    return folder ? [path.join(folder, "bin", "zipoverlay")] : globalProgram();
  }

  /** The install is about to delete the folders of unplugged packages that it no longer needs. */
  keepUnpluggedEdits() {
    const { npath, structUtils } = this.yarn;
    const top = npath.fromPortablePath(this.project.configuration.get("pnpUnpluggedFolder"));
    if (![top, this.manifest].every(fs.existsSync)) return;
    // What a patch starts from is stored too, but is not linked.
    const { storedPackages, accessibleLocators } = this.project;
    const linked = [...storedPackages.values()].filter((p) => accessibleLocators.has(p.locatorHash));
    const needed = new Set(linked.map(structUtils.slugifyLocator));
    const leaving = fs.readdirSync(top).filter((name) => !needed.has(name));
    const [program, ...first] = leaving.length > 0 ? this.program() : [];
    if (!program) return;
    childProcess.spawnSync(program, [...first, "keep", top, ...leaving], {
      cwd: this.root,
      stdio: ["ignore", "ignore", "inherit"],
      windowsHide: true,
    });
  }

  sayNotInstalled() {
    if (process.env.ZIPOVERLAY_NOT_INSTALLED === this.root) return;
    const overlay = path.join(this.root, ".yarn", "overlay");
    const hasEdits = fs.existsSync(overlay) && fs.readdirSync(overlay).some(isLayer);
    const outcome = hasEdits ? "WITHOUT the edits in .yarn/overlay" : "on stock Yarn";
    const cure = "install it with `pipx install .` in a checkout of zipoverlay";
    say(`not installed, so this runs ${outcome}; ${cure}`);
  }

  /** @param {NodeJS.ProcessEnv} env */
  async prepare(env) {
    const state = await this.sync();
    if (this.obstacle === "missing") env.ZIPOVERLAY_NOT_INSTALLED = this.root;
    if (!state) return;
    env.ZIPOVERLAY_SERVER = this.channel?.address;
    // The redirected manifest does the work of Yarn's ESM loader, and needs no thread for it.
    if ((HAS_SYNC_HOOKS && env.ZIPOVERLAY_RESOLVER !== "yarn") || state.options?.node_modules) {
      env.NODE_OPTIONS = env.NODE_OPTIONS?.replace(YARNS_LOADER, "");
    }
  }
}

/** @param {string} name */
const isLayer = (name) => name.endsWith(".zip");

/** @param {string} text */
const say = (text) => process.stderr.write(`zipoverlay: ${text}\n`);

/** @param {string} file */
const realPath = (file) => (fs.existsSync(file) ? fs.realpathSync.native(file) : file);

/** @param {string} file */
function isDeadMount(file) {
  try {
    fs.statSync(file);
    return false;
  } catch (error) {
    return /** @type {NodeJS.ErrnoException} */ (error).code === "ENOTCONN";
  }
}

/**
 * Where the server of a view listens, or undefined if others could have put a socket there.
 * @param {string} mountpoint
 */
function addressOf(mountpoint) {
  const namespaceLink = "/proc/self/ns/mnt";
  const isLinux = process.platform === "linux";
  const namespace = isLinux && fs.existsSync(namespaceLink) ? fs.readlinkSync(namespaceLink) : "";
  const hash = crypto.createHash("sha256").update(`${namespace} ${mountpoint}`).digest("hex");
  const key = hash.slice(0, 16);
  if (process.platform === "win32") return pipeOf(key);

  const user = process.geteuid?.();
  const folder = process.env.ZIPOVERLAY_RUNTIME_DIR || `/tmp/zipoverlay-${user}`;
  const found = fs.existsSync(folder) && fs.lstatSync(folder);
  if (!found || found.uid !== user || found.mode & 0o077) return undefined;
  return path.join(folder, `${key}.sock`);
}

/**
 * On Windows a file in the runtime folder holds the name of the server's pipe.
 * @param {string} key
 */
function pipeOf(key) {
  const { ZIPOVERLAY_RUNTIME_DIR: chosen } = process.env;
  try {
    const folder = chosen || path.join(os.userInfo().homedir, "AppData", "Local", "zipoverlay");
    return fs.readFileSync(path.join(folder, `${key}.pipe`), "utf8");
  } catch {
    return undefined;
  }
}

/** Node finds only an .exe on Windows' PATH, and npm installs a batch file beside its packages. */
function globalProgram() {
  if (process.platform !== "win32") return ["zipoverlay"];
  for (const folder of (process.env.PATH ?? "").split(path.delimiter).filter(path.isAbsolute)) {
    const program = path.join(folder, "zipoverlay.exe");
    const launcher = path.join(folder, "node_modules", "zipoverlay", "zipoverlay.js");
    if (fs.existsSync(program)) return [program];
    if (fs.existsSync(launcher)) return [process.execPath, launcher];
  }
  return [];
}

/**
 * Run `zipoverlay serve`, which prints the server's address. For a mount whose server is out of
 * reach, such as a host's in its container, it prints an empty line and holds it until we end.
 * @param {string[]} command The program and its first arguments; empty if there is none.
 * @param {string} cwd
 * @returns {Promise<string | null>} That line, or null if there is no such program.
 */
function serve([program, ...first], cwd) {
  if (!program) return Promise.resolve(null);
  return new Promise((resolve, reject) => {
    const child = childProcess.spawn(program, [...first, "serve"], {
      cwd,
      stdio: ["pipe", "pipe", "inherit"],
      windowsHide: true,
    });
    let output = "";
    child.stdout.setEncoding("utf8").on("data", (text) => {
      output += text;
      if (!output.endsWith("\n")) return;
      child.stdout.destroy();
      child.unref();
      resolve(output.trim());
    });
    child.on("error", () => resolve(null));
    child.on("close", () => {
      reject(new Failure("cannot start; to run without it, set ZIPOVERLAY_DISABLE=1"));
    });
  });
}

/**
 * A hoisted package can have several copies, and the manifest names one. A binary must run from
 * the copy that the current workspace imports, or the program would be loaded twice.
 * @param {YarnProject} project
 * @param {YarnLocator} locator
 * @param {YarnModules["npath"]} npath
 * @returns {string | undefined} Its folder, if `locator` is a dependency of that workspace.
 */
function nearestCopy(project, locator, npath) {
  const workspace = project.tryWorkspaceByFilePath(project.configuration.startingCwd);
  const owner = workspace && project.storedPackages.get(workspace.anchoredLocator.locatorHash);
  if (!workspace || !owner || locator.reference.includes("workspace:")) return undefined;
  const dependency = [...owner.dependencies.values()].find(
    (each) => project.storedResolutions.get(each.descriptorHash) === locator.locatorHash,
  );
  if (!dependency) return undefined;
  const name = dependency.scope ? `@${dependency.scope}/${dependency.name}` : dependency.name;
  for (let above = workspace.cwd; above.length >= project.cwd.length; ) {
    const folder = npath.fromPortablePath(`${above}/node_modules/${name}`);
    if (fs.existsSync(folder)) return npath.toPortablePath(realPath(folder));
    above = above.slice(0, above.lastIndexOf("/"));
  }
  return undefined;
}

/** `yarn zipoverlay unmount` must work whatever state the server is in, and must not start one. */
function standsBack() {
  const [first, second] = process.argv.slice(2);
  const command = first === "run" || first === "exec" ? second : first;
  return command === "zipoverlay" || process.env.ZIPOVERLAY_DISABLE === "1";
}

/** @param {(name: string) => any} fromYarn */
function makePlugin(fromYarn) {
  if (standsBack()) return {};
  const { Project, miscUtils, structUtils } = fromYarn("@yarnpkg/core");
  const { npath } = fromYarn("@yarnpkg/fslib");
  const { PnpLinker } = fromYarn("@yarnpkg/plugin-pnp");

  /** @type {Map<string, View>} */
  const views = new Map();
  /** @param {YarnProject} project */
  function viewOf(project) {
    const view = views.get(project.cwd) ?? new View(project, { miscUtils, npath, structUtils });
    views.set(project.cwd, view);
    view.project = project;
    return view;
  }
  process.once("beforeExit", () => views.forEach((view) => view.release()));

  // No hook runs before Yarn looks up a binary, or between an install and its check for changes.
  const { findPackageLocation } = PnpLinker.prototype;
  /** @type {(locator: YarnLocator, options: { project: YarnProject }) => Promise<string>} */
  PnpLinker.prototype.findPackageLocation = async function (locator, options) {
    const view = viewOf(options.project);
    const state = fs.existsSync(view.manifest) ? await view.ready() : null;
    const nearest = state?.options?.node_modules && nearestCopy(options.project, locator, npath);
    return nearest || findPackageLocation.call(this, locator, options);
  };

  // Yarn takes a manifest under a dead mount for a missing one. A new server clears that mount.
  const { restoreInstallState } = Project.prototype;
  /** @type {(this: YarnProject, options?: object) => Promise<void>} */
  Project.prototype.restoreInstallState = async function (options) {
    const view = viewOf(this);
    if (isDeadMount(view.manifest)) await view.sync();
    return restoreInstallState.call(this, options);
  };

  // Fetching ends by deleting the old zips, without which an edit cannot be told from the rest.
  const { fetchEverything } = Project.prototype;
  /** @type {(this: YarnProject, options: object) => Promise<void>} */
  Project.prototype.fetchEverything = function (options) {
    viewOf(this).keepUnpluggedEdits();
    return fetchEverything.call(this, options);
  };

  const { linkEverything } = Project.prototype;
  /** @type {(this: YarnProject, options: object) => Promise<void>} */
  Project.prototype.linkEverything = async function (options) {
    const view = viewOf(this);
    view.synced = undefined;
    try {
      await linkEverything.call(this, options);
    } finally {
      await view.sync({ start: false });
      view.synced = undefined;
    }
  };

  const hooks = {
    /** @type {(project: YarnProject, env: NodeJS.ProcessEnv) => Promise<void>} */
    async setupScriptEnvironment(project, env) {
      const view = viewOf(project);
      if (fs.existsSync(view.manifest)) await view.prepare(env);
    },
    /** @param {YarnProject} project */
    async validateProject(project) {
      // `immutablePatterns` may name the manifest, which must look the same before and after.
      const view = viewOf(project);
      const isCompared = project.configuration.get("immutablePatterns").length > 0;
      // The install may be the cure for whatever keeps the server from starting.
      if (isCompared && fs.existsSync(view.manifest)) await view.ready().catch(() => {});
    },
  };
  return { hooks };
}

/** @type {object | undefined} Yarn asks again each time that it reads its configuration. */
let plugin;

/** @param {(name: string) => any} fromYarn */
const factory = (fromYarn) => (plugin ??= makePlugin(fromYarn));

module.exports = { name: "zipoverlay", factory };
