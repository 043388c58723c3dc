// The layout of a new `node_modules`, saved as the calls with which Yarn's linker wrote it.
// Making those calls again spares the hoisting. A tree that exists is always left to the linker.
"use strict";

const path = require("path").posix;
const { reportsDuring, wrapMethods } = require("./wrapping.cjs");

/** @type {Record<string, number>} The linker's calls that write, and which argument they write to. */
const WRITES = { mkdir: 0, chmod: 0, writeFile: 0, symlink: 1, copyFile: 1 };
/** Stands for the project's folder in a saved path. */
const ROOT = "\0";

class SavedLayout {
  /**
   * @param {import("./saved.cjs").SavedInstall} install
   * @param {import("./tree.cjs").TreeLinking} tree
   */
  constructor(install, tree) {
    this.install = install;
    this.tree = tree;
    /** Saves what was recorded, if anything. Call it once the stubs' files are deleted. */
    this.save = () => {};
  }

  /**
   * @param {any} installer
   * @param {() => Promise<any>} finalize Its own step, which hoists and writes.
   */
  async finalize(installer, finalize) {
    const { project, yarn } = this.tree.view;
    const isNew = () => !project.workspaces.some(({ cwd }) => yarn.xfs.existsSync(`${cwd}/node_modules`));
    if (!installer.localStore || !isNew()) return finalize();
    await this.tree.beforeChanges(); // Which may bring an old tree back.
    const key = isNew() && this.keyOf(installer);
    if (!key) return finalize();
    const saved = this.install.entries.read(key);
    return saved ? this.replay(saved, installer) : this.record(key, finalize);
  }

  /** @param {any} installer */
  keyOf({ localStore }) {
    const { install, tree } = this;
    const { project, yarn } = tree.view;
    // Hard links lead to a store, and on Windows the commands are not written through `xfs`.
    const isPlain = project.configuration.get("nmMode") === "classic" && process.platform !== "win32";
    const hasUncheckedFiles = [...tree.packages.values()].some(
      ({ isReal, pkg }) => isReal && pkg.linkType === "HARD" && !install.zipOf(pkg),
    );
    if (!isPlain || !tree.leavesEmpty || hasUncheckedFiles) return undefined;
    // Yarn links a workspace's command if it exists, and sets its mode if it is the project's own.
    const commands = project.workspaces
      .flatMap(({ cwd, manifest }) => [...manifest.bin.values()].map((file) => path.join(cwd, file)))
      .map((file) => yarn.xfs.existsSync(file) && path.relative(project.cwd, yarn.xfs.realpathSync(file)));
    const facts = [...localStore].map(([hash, slot]) => [hash, slot.customPackageData]);
    return install.keyOfResult("layout", [commands, facts]);
  }

  /**
   * @param {string} key
   * @param {() => Promise<any>} finalize
   */
  async record(key, finalize) {
    const { entries, options, project, yarn } = this.install;
    /** @type {any[][]} Each call's name, and then its arguments. */
    const calls = [];
    /** @type {(files: object, name: string) => () => void} */
    const note = (files, name) =>
      wrapMethods(files, {
        [`${name}Promise`]: (write, first, ...rest) => {
          calls.push([name, name === "copyFile" ? yarn.VirtualFS.resolveVirtual(first) : first, ...rest]);
          return write(first, ...rest);
        },
      });
    const unwraps = Object.keys(WRITES).map((name) => note(yarn.xfs, name));
    unwraps.push(note(yarn.VirtualFS.prototype, "copyFile")); // Its way out of a zip.
    const work = () => finalize().finally(() => unwraps.forEach((unwrap) => unwrap()));
    const [result, hasReported] = await reportsDuring(options.report, work);

    // The text of a link that leads out of the project depends on where the checkout is.
    const links = calls.filter(([name]) => name === "symlink");
    const targets = links.map(([, target, link]) => `${path.resolve(link, "..", target)}/`);
    if (hasReported || targets.some((target) => !target.startsWith(`${project.cwd}/`))) return result;
    this.save = () => {
      const exists = (/** @type {string} */ file) => yarn.xfs.lstatSync(file, { throwIfNoEntry: false });
      const kept = calls.filter(([name, ...given]) => exists(given[WRITES[name]]));
      const builds = result.records.map((/** @type {any} */ each) => [each.locator, ...each.buildLocations]);
      const move = moving(project.cwd, ROOT);
      entries.write(key, { calls: kept.map(move), builds: builds.map(move), seal: this.tree.sealText });
    };
    return result;
  }

  /**
   * @param {{ calls: any[][], builds: any[][], seal: string }} saved
   * @param {any} installer
   */
  replay({ calls, builds, seal }, installer) {
    const { tree } = this;
    const { project, yarn } = this.install;
    const move = moving(ROOT, project.cwd);
    const zips = new yarn.ZipOpenFS({ maxOpenFiles: 80, readOnlyArchives: true }); // As the linker's.
    project.storedBuildState.clear();
    tree.unseal();
    for (const [name, ...given] of calls.map(move)) {
      (name === "copyFile" ? zips : yarn.xfs)[`${name}Sync`](...given);
      if (name === "mkdir") tree.made.add(given[0]);
    }
    zips.discardAndClose();
    tree.sealText = seal;
    const records = builds.map(move).map(([locator, ...buildLocations]) => {
      const { pkg, customPackageData: facts, dependencyMeta } = installer.localStore.get(locator.locatorHash);
      const buildRequest = yarn.jsInstallUtils.extractBuildRequest(pkg, facts, dependencyMeta, project);
      return { locator, buildLocations, buildRequest };
    });
    return { customData: installer.customData, records };
  }
}

/** @type {(from: string, to: string) => (row: any[]) => any[]} Puts a row's paths in another folder. */
const moving = (from, to) => (row) =>
  row.map((each) => (each?.startsWith?.(`${from}/`) ? to + each.slice(from.length) : each));

module.exports = { SavedLayout };
