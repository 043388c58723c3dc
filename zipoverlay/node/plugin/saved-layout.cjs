// The layout of a new `node_modules`, saved as the calls with which Yarn's linker wrote it.
// Making those calls again spares the hoisting. A tree that exists is always left to the linker.
"use strict";

const path = require("path").posix;
const { reportsDuring, wrapMethods } = require("./wrapping.cjs");

/** The linker's calls that write, each with the position of the path that it writes to. */
const WRITES = /** @type {Record<string, number>} */ ({ mkdir: 0, chmod: 0, changeFile: 0, symlink: 1, copyFile: 1 });
/** Stands for the project's folder in a saved path. */
const ROOT = "\0";

/** @typedef {[name: string, ...given: any[]]} Call */
/** @typedef {{ calls: Call[], seal: string, builds: { locator: YarnLocator, buildLocations: string[] }[] }} Layout */

class SavedLayout {
  /**
   * @param {import("./saved.cjs").SavedInstall} install
   * @param {import("./tree.cjs").TreeLinking} tree
   */
  constructor(install, tree) {
    this.install = install;
    this.tree = tree;
    /** @type {{ key: string, layout: Layout } | undefined} */
    this.recorded = undefined;
  }

  /**
   * @param {any} installer
   * @param {() => Promise<any>} finalize Its own step, which hoists and writes.
   */
  async finalize(installer, finalize) {
    const { entries, project } = this.install;
    const key = this.keyOf(installer);
    if (!key) return finalize();
    const saved = entries.read(key);
    if (!saved) return this.record(key, finalize);
    await this.tree.beforeChanges();
    return this.replay(JSON.parse(saved, moving(ROOT, project.cwd)), installer);
  }

  /**
   * @param {any} installer
   * @returns {string | undefined} Undefined if the calls depend on more than a key can hold.
   */
  keyOf({ localStore }) {
    const { install, tree } = this;
    const { configuration, cwd, workspaces } = install.project;
    // Hard links lead to a store, and on Windows the commands are not written through `xfs`.
    const isPlain = configuration.get("nmMode") === "classic" && process.platform !== "win32";
    if (!localStore || !isPlain || !tree.leavesEmpty) return undefined;
    const { xfs } = install.yarn;
    /** @type {(string | null | false)[]} Yarn links those that exist, and sets the mode of the project's own. */
    const commands = [];
    for (const workspace of workspaces) {
      if (xfs.existsSync(`${workspace.cwd}/node_modules`)) return undefined;
      const files = [...workspace.manifest.bin.values()].map((file) => path.join(workspace.cwd, file));
      commands.push(...files.map((file) => xfs.existsSync(file) && path.relative(cwd, xfs.realpathSync(file))));
    }
    const unpacked = [...tree.packages.values()].filter(({ isReal, pkg }) => isReal && pkg.linkType === "HARD");
    if (!unpacked.every(({ pkg }) => install.zipOf(pkg))) return undefined;
    const facts = [...localStore].map(([hash, slot]) => [hash, slot.customPackageData]);
    return install.keyOfResult("layout", [commands, facts]);
  }

  /**
   * @param {string} key
   * @param {() => Promise<any>} finalize
   */
  async record(key, finalize) {
    const { xfs, VirtualFS } = this.install.yarn;
    /** @type {Call[]} */
    const calls = [];
    /** @type {(name: string) => [string, (write: any, ...given: any[]) => Promise<void>]} */
    const noting = (name) => [`${name}Promise`, (write, ...given) => (calls.push([name, ...given]), write(...given))];
    const unwrap = [
      wrapMethods(xfs, Object.fromEntries(Object.keys(WRITES).map(noting))),
      wrapMethods(VirtualFS.prototype, Object.fromEntries([noting("copyFile")])),
    ];
    /** @type {any} */
    let result;
    const work = async () => void (result = await finalize().finally(() => unwrap.forEach((each) => each())));
    if (await reportsDuring(this.install.options.report, work)) return result;
    for (const call of calls) if (call[0] === "copyFile") call[1] = VirtualFS.resolveVirtual(call[1]);
    this.recorded = { key, layout: { calls, seal: String(this.tree.sealText), builds: result.records } };
    return result;
  }

  /** Once the stubs' files are deleted, so that the calls which wrote those can be left out. */
  save() {
    if (!this.recorded) return;
    const { entries, project, yarn } = this.install;
    const { key, layout } = this.recorded;
    const isKept = (/** @type {Call} */ [name, ...given]) =>
      given[WRITES[name]] !== this.tree.seal && yarn.xfs.lstatSync(given[WRITES[name]], { throwIfNoEntry: false });
    // The text of such a link depends on where the checkout is.
    const leadsOut = (/** @type {Call} */ [name, target, link]) =>
      name === "symlink" && !`${path.resolve(link, "..", target)}/`.startsWith(`${project.cwd}/`);
    if (layout.calls.some(leadsOut)) return;
    const builds = layout.builds.map(({ locator, buildLocations }) => ({ locator, buildLocations }));
    const kept = { ...layout, calls: layout.calls.filter(isKept), builds };
    entries.write(key, JSON.stringify(kept, moving(project.cwd, ROOT)));
  }

  /**
   * @param {Layout} layout
   * @param {any} installer
   */
  replay({ calls, seal, builds }, installer) {
    const { tree } = this;
    const { project, yarn } = this.install;
    const zips = new yarn.ZipOpenFS({ maxOpenFiles: 80, readOnlyArchives: true });
    project.storedBuildState.clear();
    tree.unseal();
    for (const [name, ...given] of calls) {
      (name === "copyFile" ? zips : yarn.xfs)[`${name}Sync`](...given);
      if (name === "mkdir") tree.made.add(given[0]);
    }
    zips.discardAndClose();
    tree.sealText = seal;
    const records = builds.map((build) => {
      const { pkg, customPackageData, dependencyMeta } = installer.localStore.get(build.locator.locatorHash);
      return { ...build, buildRequest: yarn.extractBuildRequest(pkg, customPackageData, dependencyMeta, project) };
    });
    return { customData: installer.customData, records };
  }
}

/** @type {(from: string, to: string) => (name: string, value: any) => any} For JSON's paths. */
const moving = (from, to) => (_, value) =>
  typeof value === "string" && value.startsWith(`${from}/`) ? to + value.slice(from.length) : value;

module.exports = { SavedLayout };
