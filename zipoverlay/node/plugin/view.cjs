// One project's packages, as this Yarn process uses them: it makes sure that they are there.
"use strict";

const childProcess = require("child_process");
const { once } = require("events");
const fs = require("fs");
const Module = require("module");
const path = require("path");
const { Channel, addressOf } = require("./channel.cjs");
const { Failure, say } = require("./messages.cjs");
const { findProgram } = require("./program.cjs");
const { restoreFile } = require("./redirection.cjs");

const INSTALLED_AS = ".yarn/plugins/zipoverlay.cjs";
const ATTEMPTS = 5;
const YARNS_LOADER = / --experimental-loader \S*\.pnp\.loader\.mjs/;
// The hook that replaces Yarn's ESM loader has not been tested on Windows.
const HAS_SYNC_HOOKS = "registerHooks" in Module && process.platform !== "win32";

class View {
  /**
   * @param {YarnProject} project
   * @param {Yarn} yarn
   */
  constructor(project, yarn) {
    this.project = project;
    this.yarn = yarn;
    this.root = yarn.npath.fromPortablePath(project.cwd);
    this.state = path.join(this.root, ".yarn", "zipoverlay");
    this.pnpFiles = [".pnp.cjs", ".pnp.data.json"].map((name) => path.join(this.root, name));
    /** @type {Channel | null} */
    this.channel = null;
    /** @type {Promise<ServerMessage | null> | undefined} The latest call of `sync`. */
    this.synced = undefined;
    /** Whether there is no point in starting a server. The user has been told, if need be. */
    this.isUnavailable = process.env.ZIPOVERLAY_UNAVAILABLE === this.root;
  }

  /** Whether Yarn lays out `node_modules` folders. */
  get hasTree() {
    return this.project.configuration.get("nodeLinker") !== "pnp";
  }

  /** Resolves once the packages are there: with the server's state, or null without a server. */
  ready() {
    return this.synced ?? this.sync();
  }

  /** Like `ready`, but asks again, as is needed after an install has written to the project. */
  sync() {
    const ask = async () => (await this.channel?.ask({ do: "sync" })) ?? this.lease();
    return (this.synced = this.synced ? this.synced.then(ask, ask) : ask());
  }

  /** Whether an install here is zipoverlay's business. */
  async isInCharge() {
    return this.isEnabled() || (await this.connect()) !== null;
  }

  /** `run` passes this plugin to every Yarn below it, and `yarn dlx` copies .yarnrc.yml. */
  isEnabled() {
    const settings = path.join(this.root, this.project.configuration.get("rcFilename"));
    return (
      [settings, path.join(this.root, INSTALLED_AS)].every(fs.existsSync) &&
      fs.readFileSync(settings, "utf8").replace(/#.*/g, "").includes(INSTALLED_AS)
    );
  }

  async lease() {
    const needs = this.hasTree ? this.treeNeeds() : fs.existsSync(this.pnpFiles[0]) && "server";
    if (!needs) return null;
    let channel = needs === "server" ? await this.connect() : null;
    // A server that was started under other values makes way for a new one.
    const variables = Object.entries(process.env).filter(([name]) => name.startsWith("ZIPOVERLAY"));
    const environment = Object.fromEntries(variables);
    // A server can end between its start and our lease, if another command has told it to.
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const state = await channel?.ask({ do: "lease", environment });
      this.channel = state ? channel : null;
      if (state) return state;
      const address = this.isEnabled() && !this.isUnavailable && (await this.start());
      if (!address) return null;
      channel = await Channel.connect(address);
    }
    throw new Failure("the server keeps ending: run `zipoverlay doctor`");
  }

  async connect() {
    const yarnFolder = path.join(this.root, ".yarn");
    if (!fs.existsSync(yarnFolder)) return null;
    const mountpoint = path.join(fs.realpathSync.native(yarnFolder), "view");
    for (const address of new Set([process.env.ZIPOVERLAY_SERVER, addressOf(mountpoint)])) {
      const channel = await Channel.connect(address);
      if ((await channel?.ask({ do: "describe" }))?.mountpoint === mountpoint) return channel;
      channel?.socket.destroy();
    }
    return null;
  }

  /** @returns {{ backend: string, asked: string } | undefined} As project/trees.py writes it. */
  backendRecord() {
    const file = path.join(this.state, "backend.json");
    return fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")) : undefined;
  }

  /** What a tree needs before its packages are there. A copy is real files, and needs nothing. */
  treeNeeds() {
    const { backend, asked } = this.backendRecord() ?? {};
    if (!backend) return null;
    const inManifest = this.project.topLevelWorkspace.manifest.raw.zipoverlay?.backend;
    const wanted = process.env.ZIPOVERLAY_BACKEND || inManifest || "auto";
    if (!["auto", asked, backend].includes(wanted)) return "another back end";
    return backend === "fuse" ? "server" : null;
  }

  /**
   * Start one of the program's hidden commands. Undefined if zipoverlay is not installed.
   * @param {string} command
   */
  spawn(command) {
    const { npath } = this.yarn;
    const unplugged = npath.fromPortablePath(this.project.configuration.get("pnpUnpluggedFolder"));
    const [program, ...first] = findProgram(this.root, unplugged) ?? [];
    if (!program) return undefined;
    return childProcess.spawn(program, [...first, command], {
      cwd: this.root,
      env: { ...process.env, ZIPOVERLAY_YARN_SETTINGS: this.yarnSettings() },
      stdio: ["pipe", "pipe", "inherit"],
      windowsHide: true,
    });
  }

  /** @returns {Promise<string | void>} The server's address; empty if there is none to reach. */
  async start() {
    const child = this.spawn("start");
    if (!child) return this.doWithout();
    const [output, [status]] = await Promise.all([child.stdout.toArray(), once(child, "close")]);
    if (status !== 0) throw new Failure("cannot start; to run without it, set ZIPOVERLAY_DISABLE=1");
    const address = Buffer.concat(output).toString().trim();
    this.isUnavailable = !address;
    return address;
  }

  /** zipoverlay is not installed, so the project must be as on stock Yarn. */
  doWithout() {
    if (this.isUnavailable) return;
    this.isUnavailable = true;
    this.pnpFiles.forEach(restoreFile);
    const overlay = path.join(this.root, ".yarn", "overlay");
    const names = fs.existsSync(overlay) ? fs.readdirSync(overlay) : [];
    const hasEdits = names.some((name) => name.endsWith(".zip"));
    const outcome = hasEdits ? "WITHOUT the edits in .yarn/overlay" : "on stock Yarn";
    const cure = "install it with `pipx install .` in a checkout of zipoverlay";
    say(`not installed, so this runs ${outcome}; ${cure}`);
  }

  /** What yarn/settings.py would otherwise work out by itself. */
  yarnSettings() {
    const { configuration } = this.project;
    const folders = ["cacheFolder", "globalFolder", "patchFolder", "pnpUnpluggedFolder"].map(
      (name) => [name, this.yarn.npath.fromPortablePath(configuration.get(name))],
    );
    const nodeLinker = configuration.get("nodeLinker");
    return JSON.stringify({ root: this.root, nodeLinker, ...Object.fromEntries(folders) });
  }

  /** @param {NodeJS.ProcessEnv} env The environment of a script that is about to start. */
  async prepare(env) {
    const state = await (this.hasTree ? this.ready() : this.sync());
    env.ZIPOVERLAY_YARN_SETTINGS = this.yarnSettings();
    if (this.isUnavailable && !this.hasTree) env.ZIPOVERLAY_UNAVAILABLE = this.root;
    if (!state || this.hasTree) return;
    env.ZIPOVERLAY_SERVER = this.channel?.address;
    // The redirected manifest does the work of Yarn's ESM loader, and needs no thread for it.
    if ((HAS_SYNC_HOOKS && env.ZIPOVERLAY_RESOLVER !== "yarn") || state.options?.node_modules) {
      env.NODE_OPTIONS = env.NODE_OPTIONS?.replace(YARNS_LOADER, "");
    }
  }
}

module.exports = { View };
