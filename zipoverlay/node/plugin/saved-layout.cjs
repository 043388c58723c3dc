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
    /** @type {{ key: string, layout: Layout } | undefined} */
    this.recorded = undefined;
  }

  /**
   * @param {any} installer
   * @param {() => Promise<any>} finalize Its own step, which hoists and writes.
   */
  async finalize(installer, finalize) {
    if (!installer.localStore || !this.isNewTree()) return finalize();
    await this.tree.beforeChanges(); // Which may bring an old tree back.
    const key = this.isNewTree() && this.keyOf(installer);
    if (!key) return finalize();
    const saved = this.install.entries.read(key);
    return saved ? this.replay(saved, installer) : this.record(key, finalize);
  }

  isNewTree() {
    /** @type {{ project: YarnProject, yarn: Yarn }} */
    const { project, yarn } = this.install;
    return !project.workspaces.some(({ cwd }) => yarn.xfs.existsSync(`${cwd}/node_modules`));
  }

  /**
   * @param {any} installer
   * @returns {string | undefined} Undefined if the calls depend on more than a key can hold.
   */
  keyOf({ localStore }) {
    const { install, tree } = this;
    /** @type {{ project: YarnProject, yarn: Yarn }} */
    const { project, yarn } = install;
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
    const { xfs, VirtualFS } = this.install.yarn;
    /** @type {Layout["calls"]} */
    const calls = [];
    /** @type {(files: object, name: string) => () => void} */
    const note = (files, name) =>
      wrapMethods(files, {
        [`${name}Promise`]: (write, ...given) => {
          const [first, ...rest] = given;
          calls.push([name, name === "copyFile" ? VirtualFS.resolveVirtual(first) : first, ...rest]);
          return write(...given);
        },
      });
    const unwraps = Object.keys(WRITES).map((name) => note(xfs, name));
    unwraps.push(note(VirtualFS.prototype, "copyFile")); // Its way out of a zip.
    const work = () => finalize().finally(() => unwraps.forEach((unwrap) => unwrap()));
    const [result, hasReported] = await reportsDuring(this.install.options.report, work);
    if (hasReported) return result;
    this.recorded = { key, layout: { calls, seal: this.tree.sealText, builds: result.records } };
    return result;
  }

  /** Once the stubs' files are deleted, so that the calls which wrote those can be left out. */
  save() {
    if (!this.recorded) return;
    const { entries, project, yarn } = this.install;
    const { key, layout } = this.recorded;
    // The text of a link that leads out of the project depends on where the checkout is.
    const links = layout.calls.filter(([name]) => name === "symlink");
    const targets = links.map(([, target, link]) => path.resolve(link, "..", target));
    if (targets.some((target) => !`${target}/`.startsWith(`${project.cwd}/`))) return;
    const calls = layout.calls.filter(([name, ...given]) =>
      yarn.xfs.lstatSync(given[WRITES[name]], { throwIfNoEntry: false }),
    );
    entries.write(key, moved({ ...layout, calls }, project.cwd, ROOT));
  }

  /**
   * @param {Layout} saved
   * @param {any} installer
   */
  replay(saved, installer) {
    const { tree } = this;
    const { project, yarn } = this.install;
    const { calls, seal, builds } = moved(saved, ROOT, project.cwd);
    const zips = new yarn.ZipOpenFS({ maxOpenFiles: 80, readOnlyArchives: true }); // As the linker's.
    project.storedBuildState.clear();
    tree.unseal();
    for (const [name, ...given] of calls) {
      (name === "copyFile" ? zips : yarn.xfs)[`${name}Sync`](...given);
      if (name === "mkdir") tree.made.add(given[0]);
    }
    zips.discardAndClose();
    tree.sealText = seal;
    const { extractBuildRequest } = yarn.jsInstallUtils;
    const records = builds.map((build) => {
      const { pkg, customPackageData, dependencyMeta } = installer.localStore.get(build.locator.locatorHash);
      return { ...build, buildRequest: extractBuildRequest(pkg, customPackageData, dependencyMeta, project) };
    });
    return { customData: installer.customData, records };
  }
}

/** @type {(layout: Layout, from: string, to: string) => Layout} With its paths in another folder. */
function moved({ calls, seal, builds }, from, to) {
  /** @param {any} each */
  const move = (each) =>
    typeof each === "string" && each.startsWith(`${from}/`) ? to + each.slice(from.length) : each;
  return {
    calls: calls.map((call) => call.map(move)),
    seal,
    builds: builds.map((each) => ({ locator: each.locator, buildLocations: each.buildLocations.map(move) })),
  };
}

module.exports = { SavedLayout };
