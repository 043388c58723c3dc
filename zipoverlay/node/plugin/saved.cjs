// Saved installs: what Yarn has computed once on this machine, it does not compute again.
//
// Saved are the resolution, the lockfile's text, what Yarn learns from each zip, and a new tree's
// layout. All else is left to Yarn, so its validation and its builds are those of any other install.
"use strict";

const fs = require("fs");
const path = require("path").posix;
const { Entries } = require("./saved-entries.cjs");
const { physical } = require("./tree-manifest.cjs");
const { reportsDuring, wrapMethods } = require("./wrapping.cjs");
const { checkHere, checkInThread } = require("./zip-checks.cjs");

/** The linkers that keep facts about each package, and open no zip whose facts they have. */
const LINKERS = /** @type {Record<string, string>} */ ({
  "node-modules": "NodeModulesLinker",
  pnp: "PnpLinker",
});

class SavedInstall {
  /**
   * @param {any} project
   * @param {Yarn} yarn
   * @param {InstallOptions} options
   * @returns {SavedInstall | undefined} Undefined if this install must be computed in full.
   */
  static open(project, yarn, options) {
    const { configuration } = project;
    if (!yarn.YarnVersion?.startsWith("4.")) return undefined;
    const known = new Set(["@@core", "zipoverlay", ...yarn.builtinPlugins()]);
    const hasOtherPlugin = [...configuration.plugins.keys()].some((name) => !known.has(name));
    if (hasOtherPlugin || configuration.get("enableHardenedMode") || options.cache.check) return undefined;
    try {
      // The plugin's last line is a note about the project that it was written for.
      const [plugin] = fs.readFileSync(__filename, "utf8").split("\n// For `zipoverlay disable`");
      const common = [fs.readFileSync(process.argv[1]), plugin, process.version, process.platform];
      return new SavedInstall(project, yarn, options, new Entries([`${yarn.YarnVersion}`, ...common]));
    } catch {
      return undefined;
    }
  }

  /**
   * @param {any} project
   * @param {Yarn} yarn
   * @param {InstallOptions} options
   * @param {Entries} entries
   */
  constructor(project, yarn, options, entries) {
    this.project = project;
    this.yarn = yarn;
    this.options = options;
    this.entries = entries;
    /** @type {Map<string, SavedZip>} Those that match their checksums, by the locator's hash. */
    this.zips = new Map();
    /** @type {string | undefined} The resolution's, if that is a saved one. */
    this.key = undefined;
  }

  /** @param {() => Promise<void>} resolve Yarn's own step. */
  async resolve(resolve) {
    const { project, entries } = this;
    const compute = async () => void (await Promise.all([this.checkZips(checkInThread), resolve()]));
    const key = this.resolutionKey();
    if (!key) return compute();
    // Yarn marks those that it has used, and then warns of the others.
    const byIdent = [...(await project.configuration.getPackageExtensions()).values()];
    const extensions = byIdent.flat().flatMap(([, each]) => each);
    const saved = entries.read(key);
    if (saved) {
      this.key = key;
      extensions.forEach((extension, index) => (extension.status = saved.statuses[index]));
      return void Object.assign(project, saved.fields);
    }

    const [before, locked] = [{ ...project }, new Map(project.storedResolutions)];
    const [, hasReported] = await reportsDuring(this.options.report, compute);
    // A range that was not locked has been looked up in the registry, whose answer can change.
    const isAllLocked = [...project.storedResolutions].every(([range, to]) => {
      const pkg = project.originalPackages.get(to);
      return locked.get(range) === to || !pkg || project.tryWorkspaceByLocator(pkg) !== null;
    });
    if (hasReported || !isAllLocked) return undefined; // A restore would tell the user nothing.
    // Yarn ends by replacing each field that holds a result. Which those are depends on its version.
    const fields = Object.entries(project).filter(([name, value]) => value !== before[name]);
    const statuses = extensions.map((extension) => extension.status);
    this.key = key;
    return entries.write(key, { fields: Object.fromEntries(fields), statuses });
  }

  /**
   * The key of something that follows from the resolution. Undefined unless that is a saved one.
   * @param {string} name
   * @param {unknown} inputs What else it depends on.
   */
  keyOfResult(name, inputs) {
    return this.key && this.entries.keyOf(name, this.key, toText([this.project.storedChecksums, inputs]));
  }

  /** @param {() => string} generate Yarn's own step. */
  lockfile(generate) {
    const key = this.keyOfResult("lockfile", null);
    const saved = key && this.entries.read(key);
    const text = saved || generate();
    if (key && !saved) this.entries.write(key, text);
    return text;
  }

  /** @param {YarnLocator} pkg Its zip, if that matches its checksum. */
  zipOf(pkg) {
    return this.zips.get(physical(pkg, this.yarn).locatorHash);
  }

  /**
   * Commands such as `add` and `up` change the project in memory, so that is where the key looks.
   * @returns {string | undefined} Undefined if the resolution depends on more than a key can hold.
   */
  resolutionKey() {
    const { project, options } = this;
    const { configuration } = project;
    const isRechecked = options.checkResolutions || project.lockfileNeedsRefresh;
    if (isRechecked || options.resolver || options.lockfileOnly) return undefined;
    const patches = [...project.originalPackages.values()].flatMap((pkg) => this.patchesOf(pkg.reference));
    if (patches.includes(null)) return undefined;
    const inputs = [
      project.lockFileChecksum,
      [project.storedResolutions, project.resolutionAliases, [...project.originalPackages.keys()]],
      project.workspaces.map((/** @type {any} */ each) => [each.relativeCwd, each.manifest.exportTo({})]),
      [configuration.getSupportedArchitectures(), this.yarn.nodeUtils.getArchitectureSet()],
      patches,
    ];
    const settings = toText(configuration.values).replaceAll(`"${project.cwd}/`, '"\0/');
    return this.entries.keyOf("resolution", toText(inputs), settings);
  }

  /**
   * @param {string} reference
   * @returns {(string | null)[]} The texts of its patches. Null stands for a source outside the key.
   */
  patchesOf(reference) {
    const { project, yarn } = this;
    if (!reference.startsWith("patch:")) return /^(npm|workspace|https?):/.test(reference) ? [] : [null];
    const { source, selector, params } = yarn.structUtils.parseRange(reference);
    const parent = params?.locator && yarn.structUtils.parseLocator(`${params.locator}`);
    const texts = selector.split("&").map((flagged) => {
      const file = flagged.replace(/^.*!/, "");
      if (/^builtin<.+>$/.test(file)) return file;
      const owner = file.startsWith("~/") ? project : parent && project.tryWorkspaceByLocator(parent);
      if (!owner || path.isAbsolute(file)) return null;
      const found = path.join(owner.cwd, file.replace(/^~\//, ""));
      return yarn.xfs.existsSync(found) ? yarn.xfs.readFileSync(found, "utf8") : null;
    });
    return [...texts, ...(/^@?[^@]+@npm:/.test(source ?? "") ? [] : [null])];
  }

  /**
   * Check the zips that are in the cache. Whatever is wrong with one is for Yarn to find and say.
   * @param {typeof checkHere | typeof checkInThread} check
   */
  async checkZips(check = checkHere) {
    const { project, entries, yarn } = this;
    const { cache } = this.options;
    const unchecked = [...project.originalPackages.values()].flatMap((pkg) => {
      const checksum = project.storedChecksums.get(pkg.locatorHash);
      if (this.zips.has(pkg.locatorHash) || !checksum?.startsWith(`${cache.cacheKey}/`)) return [];
      if (pkg.linkType !== "HARD" || project.conditionalLocators.has(pkg.locatorHash)) return [];
      const file = yarn.npath.fromPortablePath(cache.getLocatorPath(pkg, checksum));
      const key = entries.keyOf(pkg.locatorHash, checksum);
      return [{ hash: pkg.locatorHash, file, checksum, key, saved: entries.read(key) }];
    });
    (await check(unchecked)).forEach((entry, index) => {
      const { hash, saved, ...zip } = unchecked[index];
      if (entry) this.zips.set(hash, { ...zip, entry, isNew: !saved });
    });
  }

  /** @param {() => Promise<void>} fetch Yarn's own step. */
  async fetch(fetch) {
    await this.checkZips();
    const { cache } = this.options;
    const unwrap = wrapMethods(cache, {
      fetchPackageFromCache: (fetchPackage, locator, checksum, options) => {
        const zip = this.zips.get(locator.locatorHash);
        if (!zip || zip.checksum !== checksum) return fetchPackage(locator, checksum, options);
        // Yarn never downloads a marked zip, which it would then leave unchecked.
        cache.markedFiles.add(this.yarn.npath.toPortablePath(zip.file));
        return fetchPackage(locator, checksum, { ...options, skipIntegrityCheck: true });
      },
    });
    await fetch().finally(unwrap);
  }

  /**
   * Give the linker its facts about the packages, as the state file of an earlier install would.
   * @param {() => Promise<void>} link Yarn's own step.
   */
  async link(link) {
    const { project, yarn } = this;
    const name = LINKERS[project.configuration.get("nodeLinker")];
    const keys = project.configuration.getLinkers().map((/** @type {any} */ each) => each.getCustomDataKey());
    const linker = keys.find((/** @type {string} */ key) => key.includes(`"${name}"`));
    await this.checkZips(); // Those that have been fetched since.

    const data = project.linkersCustomData.get(linker) ?? { store: new Map() };
    if (linker) project.linkersCustomData.set(linker, data);
    /** @type {[string, SavedZip][]} Only what Yarn reads now is known to be from the checked zip. */
    const unknown = [];
    for (const hash of linker ? project.accessibleLocators : []) {
      const pkg = project.storedPackages.get(hash);
      const [zip, slot] = [this.zipOf(pkg), name === LINKERS.pnp ? physical(pkg, yarn).locatorHash : hash];
      if (!zip || data.store.has(slot)) continue;
      if (zip.entry.facts[linker]) data.store.set(slot, zip.entry.facts[linker]);
      else unknown.push([slot, zip]);
    }

    await link();
    for (const [slot, zip] of unknown) {
      if (!data.store.has(slot)) continue;
      zip.entry.facts[linker] = data.store.get(slot);
      zip.isNew = true;
    }
    for (const zip of this.zips.values()) if (zip.isNew) this.entries.write(zip.key, zip.entry);
  }
}

/** @param {unknown} value */
const toText = (value) =>
  JSON.stringify(value, (_, each) => (each instanceof Map || each instanceof Set ? [...each] : each));

module.exports = { SavedInstall };
