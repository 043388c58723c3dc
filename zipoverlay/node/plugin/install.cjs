// One `yarn install`, and the helper process that does zipoverlay's part of it step by step.
// commands/linking.py has the other side.
"use strict";

const { Failure, onMessages, say } = require("./messages.cjs");
const { isRedirectOf } = require("./redirection.cjs");
const { SavedInstall } = require("./saved.cjs");
const { TreeLinking, describeFoundTree, describeNewTree } = require("./tree.cjs");
const { wrapMethods } = require("./wrapping.cjs");

class Helper {
  /** @param {import("child_process").ChildProcessByStdio<any, any, null>} child */
  constructor(child) {
    this.child = child;
    /** @type {((answer: HelperAnswer) => void)[]} */
    this.waiting = [];
    this.hasEnded = false;
    onMessages(child.stdout, (answer) => this.waiting.shift()?.(answer));
    child.stdin.on("error", () => {});
    for (const event of ["error", "close"]) {
      child.on(event, () => {
        this.hasEnded = true;
        for (const resolve of this.waiting.splice(0)) resolve({ ended: true });
      });
    }
  }

  /**
   * @param {string} step
   * @param {object} details
   */
  async ask(step, details = {}) {
    this.child.stdin.write(`${JSON.stringify({ step, ...details })}\n`);
    /** @type {HelperAnswer} */
    const answer = this.hasEnded
      ? { ended: true }
      : await new Promise((resolve) => this.waiting.push(resolve));
    if (answer.ended) throw new Failure("zipoverlay failed; to go without, set ZIPOVERLAY_DISABLE=1");
    if (answer.error) throw new Failure(`zipoverlay: ${answer.error}`);
    return answer;
  }
}

class Install {
  /**
   * The helper starts at once, and works while Yarn resolves.
   * @param {import("./view.cjs").View} view
   * @param {InstallOptions} options
   */
  constructor(view, options) {
    this.view = view;
    this.options = options;
    /** @type {Helper | undefined} */
    this.helper = undefined;
    /** @type {TreeLinking | undefined} */
    this.tree = undefined;
    /** @type {Promise<void> | undefined} */
    this.filled = undefined;
    /** Undoes the changes to Yarn that last while it lays the packages out. */
    this.unwrap = () => {};
    /** @type {Map<string, number>} When each package's first build script started, in ns. */
    this.built = new Map();
    this.preparing = this.prepare();
    // Yarn reads while the helper prepares, but waits before it writes or deletes: without the old
    // zips, an edit could not be told from the rest.
    /** @type {(change: (...rest: any[]) => any, ...rest: any[]) => any} */
    const wait = (change, ...rest) => this.preparing.then(() => change(...rest));
    this.stopWaiting = wrapMethods(view.yarn.xfs, { removePromise: wait, writeFilePromise: wait });
    this.preparing.then(this.stopWaiting, () => {}); // A failure is thrown by `announceLink`.
    /** @type {Promise<unknown> | undefined} */
    this.announced = undefined;
    this.saved = SavedInstall.open(view.project, view.yarn, options);
  }

  async prepare() {
    const { view } = this;
    const child = view.spawn("install");
    this.helper = child && new Helper(child);
    const found = this.helper && view.hasTree ? describeFoundTree(view, this.options.cache) : null;
    await this.helper?.ask("prepare", { found });
  }

  /**
   * @param {() => Promise<void>} resolve Yarn's own step.
   * @param {object} options Not the install's, if a hook resolves for a purpose of its own.
   */
  resolve(resolve, options) {
    return this.saved && options === this.options ? this.saved.resolve(resolve) : resolve();
  }

  /** @param {() => Promise<void>} fetch Yarn's own step. */
  async fetch(fetch) {
    // `immutablePatterns` may name the manifest, which must look the same before and after. The
    // install may be the cure for whatever keeps the server from starting.
    const isCompared = this.view.project.configuration.get("immutablePatterns").length > 0;
    if (isCompared && !this.view.hasTree) await this.preparing.then(() => this.view.ready().catch(() => {}));
    await (this.saved?.fetch(fetch) ?? fetch());
  }

  /** @param {() => Promise<void>} link Yarn's own step, which includes the builds. */
  async link(link) {
    const { view, helper } = this;
    const fresh = describeNewTree(view, this.options.cache);
    if (fresh) this.announceLink(fresh).catch(() => {}); // The next call throws it.
    // Only this linker leaves the disk alone until it has seen every package.
    if (view.project.configuration.get("nodeLinker") !== "node-modules") await this.announceLink();
    if (view.hasTree) {
      this.tree = new TreeLinking(view, helper !== undefined, () => this.announceLink(), this.saved);
      this.unwrap = this.tree.begin();
    } else if (helper) {
      this.unwrap = this.keepRedirect(helper);
    }
    try {
      await (this.saved?.link(link) ?? link());
      await this.fill(); // If there were no builds to come before.
    } finally {
      this.unwrap();
      if (this.filled) await this.filled.then(() => this.finish());
    }
  }

  /** @param {object} [fresh] */
  async announceLink(fresh) {
    await (this.announced ??= this.preparing.then(() => this.helper?.ask("link", { fresh })));
  }

  /**
   * Yarn's own manifest never reaches the disk, so no Node can start without the edits.
   * @param {Helper} helper
   */
  keepRedirect(helper) {
    const { xfs, npath } = this.view.yarn;
    return wrapMethods(xfs, {
      changeFilePromise: async (change, file, content, options) => {
        const native = npath.fromPortablePath(file);
        if (!this.view.pnpFiles.includes(native)) return change(file, content, options);
        if (isRedirectOf(native, content)) return undefined;
        return change(file, (await helper.ask("redirect", { content })).content, options);
      },
    });
  }

  /** Once Yarn has laid the packages out, and before it builds any. */
  fill() {
    const fill = async () => {
      const { view } = this;
      this.unwrap();
      await this.announceLink();
      // The project's own zipoverlay may only just have been installed.
      if (!this.helper) await this.prepare();
      if (!this.helper) return view.doWithout();
      view.synced = undefined;
      // Whatever keeps the server from starting also stops the first script, which says why.
      if (!view.hasTree) await view.sync().catch(() => {});
      const answer = this.helper.ask("fill", { tree: this.tree?.end() });
      this.tree?.removeStubs();
      await answer;
      view.synced = undefined;
      return undefined;
    };
    return (this.filled ??= fill());
  }

  /** @param {NodeJS.ProcessEnv} env */
  noteScript(env) {
    const name = env.npm_package_name ?? "";
    if (this.filled && !this.built.has(name)) this.built.set(name, Date.now() * 1e6);
  }

  async finish() {
    // A lent tree's copy of an unplugged package must show what its build wrote.
    if (this.built.size > 0 && !this.view.hasTree) await this.view.sync().catch(() => {});
    (await this.helper?.ask("finish", { built: Object.fromEntries(this.built) }))?.lines?.forEach(say);
    this.close(); // The helper ends while Yarn writes its own state.
  }

  close() {
    this.stopWaiting();
    this.helper?.child.stdin.end();
  }
}

module.exports = { Install };
