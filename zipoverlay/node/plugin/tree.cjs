// Has Yarn's `node-modules` or `pnpm` linker lay out its tree with the packages' folders left empty.
//
// Hoisting, `.bin` and the links are then Yarn's own by construction. A package with an install
// script is left to Yarn whole, so its build runs on real files, once for each of its folders.
"use strict";

const fs = require("fs");
const path = require("path").posix;
const { describeTree, digestOf, physical, placesInState, umaskOf } = require("./tree-manifest.cjs");
const { say } = require("./messages.cjs");
const { PROGRAM_PACKAGE } = require("./program.cjs");
const { SavedLayout } = require("./saved-layout.cjs");
const { wrapMethods } = require("./wrapping.cjs");

const INSTALL_SCRIPTS = ["preinstall", "install", "postinstall"];
/** By each linker's last file. While it is missing, a tree does not look installed. */
const SEALS = /** @type {Record<string, string>} */ ({
  "node-modules": "node_modules/.yarn-state.yml",
  pnpm: "node_modules/.package-map.json",
});

class TreeLinking {
  /**
   * @param {import("./view.cjs").View} view
   * @param {boolean} leavesEmpty False only to watch a stock install.
   * @param {() => Promise<void>} beforeChanges The `node-modules` linker awaits it before it writes.
   * @param {import("./saved.cjs").SavedInstall} [saved]
   */
  constructor(view, leavesEmpty, beforeChanges, saved) {
    const { project, yarn } = view;
    /** @type {import("./view.cjs").View} */
    this.view = view;
    this.linker = project.configuration.get("nodeLinker");
    this.seal = path.join(project.cwd, SEALS[this.linker]);
    this.leavesEmpty = leavesEmpty;
    this.beforeChanges = beforeChanges;
    this.layout = saved && this.linker === "node-modules" ? new SavedLayout(saved, this) : undefined;
    const store = project.configuration.values.get("pnpmStoreFolder"); // Since Yarn 4.6.
    if (this.linker === "pnpm" && store && store !== `${project.cwd}/node_modules/.store`) {
      this.installAsStock("pnpmStoreFolder is set");
    }
    /** @type {Map<string, LinkedPackage>} By the hash of its locator. */
    this.packages = new Map();
    /** @type {Set<string>} For the `pnpm` linker: the sources of the folders to leave empty. */
    this.emptySources = new Set();
    /** @type {Set<string>} The folders that Yarn has made, or has found empty. */
    this.made = new Set();
    /** @type {string | null} What Yarn has tried to write to the seal. */
    this.sealText = null;
    this.isChanging = false;
    this.xfs = yarn.xfs;
    this.stubs = this.xfs.mktempSync();
    /** @type {Map<string, PackageSummary>} The stubs, by their folders. */
    this.stubbed = new Map();
  }

  /** @param {string} reason */
  installAsStock(reason) {
    if (this.leavesEmpty) say(`Yarn unpacks the packages by itself, because ${reason}`);
    this.leavesEmpty = false;
  }

  /** @returns {() => void} Undoes what this changes in Yarn. */
  begin() {
    const { project, yarn } = this.view;
    const unwrapFiles = this.wrapFiles();
    /** @type {(change: any, file: string, ...rest: any[]) => Promise<any>} */
    const wait = async (change, file, ...rest) => {
      if (file.includes("/node_modules")) await this.beforeChanges();
      return change(file, ...rest);
    };
    const stopWaiting = wrapMethods(this.xfs, { mkdirPromise: wait, rmdirPromise: wait, unlinkPromise: wait });
    const unwrapLinkers = wrapMethods(project.configuration, {
      getLinkers: (getLinkers) => getLinkers().map((/** @type {any} */ each) => this.wrap(each)),
    });
    const unwrapListing = wrapMethods(yarn.VirtualFS.prototype, { readdirPromise: this.listStub.bind(this) });
    return () => [stopWaiting, unwrapFiles, unwrapLinkers, unwrapListing].forEach((unwrap) => unwrap());
  }

  /** @param {any} linker */
  wrap(linker) {
    wrapMethods(linker, {
      makeInstaller: (makeInstaller, options) => {
        const installer = makeInstaller(options);
        wrapMethods(installer, {
          installPackage: (install, pkg, fetched, api) =>
            this.installPackage(installer, pkg, fetched, () => install(pkg, fetched, api)),
          finalizeInstall: async (finalize) => {
            // It begins by reading the old tree, which unless it is a copy may have yet to appear.
            if (this.view.backendRecord()?.backend !== "copy") await this.beforeChanges();
            return this.layout ? this.layout.finalize(installer, finalize) : finalize();
          },
        });
        return installer;
      },
    });
    return linker;
  }

  /**
   * @param {any} installer
   * @param {YarnPackage} pkg
   * @param {FetchResult} fetched
   * @param {() => Promise<{ packageLocation: string | null }>} install
   */
  async installPackage(installer, pkg, fetched, install) {
    const { project, yarn } = this.view;
    const real = path.resolve(fetched.packageFs.getRealPath(), fetched.prefixPath);
    const source = yarn.VirtualFS.resolveVirtual(real);
    /** @type {LinkedPackage} */
    const linked = { pkg, source, places: [], isReal: pkg.linkType !== "HARD" };
    // A package of another platform has no zip, and the `pnpm` linker writes a stand-in for it.
    const isDisabled = project.disabledLocators.has(physical(pkg, yarn).locatorHash);
    if (!isDisabled) this.packages.set(pkg.locatorHash, linked);
    if (isDisabled || linked.isReal) return install();

    if (this.linker === "pnpm") {
      linked.isReal = isLeftToYarn(pkg, source, summarize(fetched));
      if (!linked.isReal) this.emptySources.add(source);
      const result = await install();
      linked.places.push(path.relative(project.cwd, String(result.packageLocation)));
      return result;
    }
    const result = await install();
    if (result.packageLocation === null) return result; // It is for another platform, but required.
    const slot = installer.localStore?.get(pkg.locatorHash);
    if (!slot?.pnpNode || !installer.realLocatorChecksums) {
      this.installAsStock("this Yarn's linker is unknown to zipoverlay");
      return result;
    }
    // Yarn keeps this object from one install to the next, which spares opening the zip.
    const summary = (slot.customPackageData.zipoverlay ??= summarize(fetched, slot));
    linked.isReal = isLeftToYarn(pkg, source, summary);
    if (this.leavesEmpty && !linked.isReal) {
      const stub = `${this.stubs}/${physical(pkg, yarn).locatorHash.slice(0, 32)}`;
      this.stubbed.set(stub, summary);
      slot.pnpNode.packageLocation = `${yarn.npath.fromPortablePath(stub)}/`;
      // With `nmMode: hardlinks-global`, Yarn would file the stub under the package's checksum.
      installer.realLocatorChecksums.set(physical(pkg, yarn).locatorHash, null);
    }
    return result;
  }

  /**
   * A stub has only what Yarn looks for in a package: its commands, as empty files. It is made when
   * Yarn lists it. Most are empty, and making and removing those would add a tenth to an install.
   * @param {(folder: string, options: object) => Promise<unknown[]>} list Yarn's own call.
   * @param {string} folder
   * @param {object} options
   */
  async listStub(list, folder, options) {
    const stub = this.stubbed.get(folder.replace(/\/$/, ""));
    if (!stub) return list(folder, options);
    if (!stub.hasNodeModules && stub.commands.length === 0) return [];
    const native = (/** @type {string} */ inside) => this.view.yarn.npath.fromPortablePath(path.join(folder, inside));
    fs.mkdirSync(native(stub.hasNodeModules ? "node_modules" : "."), { recursive: true });
    for (const file of stub.commands) {
      fs.mkdirSync(native(path.dirname(file)), { recursive: true });
      fs.writeFileSync(native(file), "");
    }
    return list(folder, options);
  }

  removeStubs() {
    fs.rmSync(this.view.yarn.npath.fromPortablePath(this.stubs), { recursive: true, force: true });
  }

  wrapFiles() {
    const { xfs } = this;
    /** @type {(original: any, file: string, ...rest: any[]) => any} */
    const changing = (original, file, ...rest) => {
      if (file.includes("/node_modules/")) this.unseal();
      return original(file, ...rest);
    };
    return wrapMethods(xfs, {
      unlinkPromise: (unlink, file) => (file === this.seal ? this.unseal() : changing(unlink, file)),
      mkdirPromise: (mkdir, folder, options) => {
        if (this.linker === "node-modules") this.made.add(folder);
        return xfs.existsSync(folder) ? mkdir(folder, options) : changing(mkdir, folder, options);
      },
      // Yarn 3 ends each install by removing node_modules if it is empty, and it may be a mount.
      rmdirPromise: (rmdir, folder, options) =>
        rmdir(folder, options).catch((/** @type {NodeJS.ErrnoException} */ error) => {
          throw error.code === "EBUSY" ? Object.assign(error, { code: "ENOTEMPTY" }) : error;
        }),
      changeFilePromise: (change, file, content, options) => {
        if (file === this.seal) this.sealText = content;
        return file === this.seal && this.leavesEmpty ? undefined : change(file, content, options);
      },
      // The `pnpm` linker's way to unpack. Its hard links would share each write among projects.
      copyPromise: (copy, folder, inner, options) => {
        const source = options?.overwrite === false && path.resolve(options.baseFs.getRealPath(), inner);
        if (!source || !this.leavesEmpty) return copy(folder, inner, options);
        const isEmpty = this.emptySources.has(this.view.yarn.VirtualFS.resolveVirtual(source));
        if (!isEmpty) return copy(folder, inner, { ...options, linkStrategy: null });
        const native = this.view.yarn.npath.fromPortablePath(folder);
        fs.chmodSync(native, 0o755); // As in the zip.
        // Yarn 3 goes on to replace what the zip has in its own `node_modules` with links.
        const isKept = !options.linkStrategy && options.baseFs.existsSync(`${inner}/node_modules`);
        return isKept && fs.mkdirSync(`${native}/node_modules`, { recursive: true, mode: 0o755 });
      },
    });
  }

  /** Before Yarn's first change, so that a killed install leaves no tree that looks whole. */
  unseal() {
    if (this.isChanging || !this.leavesEmpty) return;
    this.isChanging = true;
    fs.writeFileSync(`${this.view.state}/linking`, String(process.pid));
    fs.rmSync(this.view.yarn.npath.fromPortablePath(this.seal), { force: true });
  }

  /** What the helper needs to fill the tree. Undefined if Yarn has refused to lay it out. */
  end() {
    const { view, xfs, sealText, packages } = this;
    const { cwd } = view.project;
    if (this.linker === "node-modules" && sealText === null) return undefined;
    const executables = this.linker === "pnpm" ? [] : placesInState(view, String(sealText), packages);
    const places = [...packages.values()].flatMap((each) => (each.isReal ? [] : each.places));
    const relaid = places.filter((place) => this.leavesEmpty && this.made.has(path.join(cwd, place)));
    // They hold a stub, or a clone of the package's other folder.
    for (const folder of relaid.map((place) => path.join(cwd, place))) {
      const names = xfs.readdirSync(folder).filter((name) => name !== "node_modules");
      for (const name of names) xfs.removeSync(path.join(folder, name));
    }
    this.layout?.save();
    const seal = sealText === null ? null : SEALS[this.linker];
    const manifest = describeTree(view, [...packages.values()], executables, seal, sealText);
    return { manifest, relaid, seal: this.leavesEmpty ? sealText : null };
  }
}

/**
 * @param {FetchResult} fetched
 * @param {any} [slot] What the `node-modules` linker has read of the package.
 * @returns {PackageSummary}
 */
function summarize({ packageFs, prefixPath }, slot) {
  const has = (/** @type {string} */ name) => packageFs.existsSync(path.join(prefixPath, name));
  const known = slot?.customPackageData.manifest;
  const scripts = known ? Object.fromEntries(known.scripts) : scriptsIn(packageFs, prefixPath);
  /** @type {string[]} */
  const commands = [...(known?.bin.values() ?? [])].map((file) => path.normalize(file));
  const isFile = (/** @type {string} */ file) =>
    has(file) && packageFs.statSync(path.join(prefixPath, file)).isFile();
  // A command that is a folder, or lies outside the package, is beyond a stub.
  const isOdd = (/** @type {string} */ file) =>
    /^(\.\.|node_modules)\//.test(file) || (file !== "." && has(file) && !isFile(file));
  return {
    needsRealFiles: hasBuild(scripts, has) || commands.some(isOdd),
    hasNodeModules: has("node_modules"),
    commands: commands.filter((file) => !isOdd(file) && isFile(file)),
  };
}

/**
 * @param {{ readFileSync(file: string, encoding: "utf8"): string }} files
 * @param {string} folder
 */
function scriptsIn(files, folder) {
  try {
    const text = files.readFileSync(path.join(folder, "package.json"), "utf8");
    return JSON.parse(text.replace(/^\uFEFF/, "")).scripts ?? {};
  } catch {
    return {};
  }
}

/**
 * Whether or not scripts are enabled, so that a package never changes sides.
 * @param {Record<string, unknown>} scripts
 * @param {(name: string) => boolean} has
 */
const hasBuild = (scripts, has) => INSTALL_SCRIPTS.some((name) => scripts[name]) || has("binding.gyp");

/**
 * zipoverlay's own program must not lie in its own mount.
 * @param {YarnLocator} pkg
 * @param {string} source
 * @param {PackageSummary} summary
 */
const isLeftToYarn = (pkg, source, summary) =>
  summary.needsRealFiles || pkg.name === PROGRAM_PACKAGE || !source.includes(".zip/node_modules/");

/**
 * What the helper can unpack while Yarn lays out a tree from nothing. Undefined for any other.
 * @param {import("./view.cjs").View} view
 * @param {InstallOptions["cache"]} cache
 */
function describeNewTree({ project, yarn }, cache) {
  const linker = project.configuration.get("nodeLinker");
  if (linker !== "node-modules" || yarn.xfs.existsSync(`${project.cwd}/node_modules`)) return undefined;
  const packages = [...project.storedPackages.values()].flatMap((instance) => {
    const pkg = physical(instance, yarn);
    const isUsed = project.accessibleLocators.has(instance.locatorHash) && !project.disabledLocators.has(pkg.locatorHash);
    const zip = isUsed && cache.getLocatorPath(pkg, project.storedChecksums.get(pkg.locatorHash) ?? null);
    if (!zip || instance.linkType !== "HARD") return [];
    const commands = process.platform === "win32" ? [] : [...(instance.bin?.values() ?? [])].map(path.normalize);
    return [[yarn.npath.fromPortablePath(zip), `node_modules/${yarn.structUtils.stringifyIdent(pkg)}`, commands]];
  });
  return { packages, umask: umaskOf(linker) };
}

/**
 * The manifest of a tree that a Yarn without the plugin has installed; null if there is none.
 * @param {import("./view.cjs").View} view
 * @param {{ cwd: string }} cache
 */
function describeFoundTree(view, cache) {
  const { project, yarn } = view;
  const { xfs, structUtils } = yarn;
  const isHoisted = project.configuration.get("nodeLinker") === "node-modules";
  const file = path.join(project.cwd, SEALS["node-modules"]);
  const text = isHoisted && xfs.existsSync(file) ? xfs.readFileSync(file, "utf8") : null;
  const recorded = `${view.state}/tree.json`;
  const ours = fs.existsSync(recorded) ? fs.readFileSync(recorded, "utf8") : null;
  if (isHoisted ? text === null || ours?.includes(digestOf(text)) : ours !== null) return null;

  const zips = xfs.existsSync(cache.cwd) ? xfs.readdirSync(cache.cwd) : [];
  const bySlug = new Map(zips.map((name) => [name.replace(/-[^-]+\.zip$/, ""), name]));
  /** @type {Map<string, LinkedPackage>} */
  const packages = new Map();
  /** @type {(locator: string, folders: string[]) => void} */
  const add = (locator, folders) => {
    const pkg = { ...structUtils.parseLocator(locator), linkType: "HARD", dependencies: new Map() };
    const zip = bySlug.get(structUtils.slugifyLocator(physical(pkg, yarn)));
    const folder = path.resolve(project.cwd, folders[0]);
    if (!zip || !xfs.existsSync(folder)) return;
    const source = `${cache.cwd}/${zip}/node_modules/${structUtils.stringifyIdent(pkg)}`;
    const has = (/** @type {string} */ name) => xfs.existsSync(path.join(folder, name));
    const isReal = hasBuild(scriptsIn(xfs, folder), has) || pkg.name === PROGRAM_PACKAGE;
    const places = isHoisted ? [] : [path.relative(project.cwd, folder)];
    packages.set(pkg.locatorHash, { pkg, source, places, isReal });
  };
  for (const [locator, { locations }] of Object.entries(text ? yarn.parseSyml(text) : {})) {
    if (locations) add(locator, locations);
  }
  for (const data of isHoisted ? [] : (project.linkersCustomData?.values() ?? [])) {
    for (const [folder, locator] of data.locatorByPath ?? []) add(locator, [folder]);
  }
  if (packages.size === 0) return null;
  const executables = text === null ? [] : placesInState(view, text, packages);
  const seal = text === null ? null : SEALS["node-modules"];
  return describeTree(view, [...packages.values()], executables, seal, text);
}

/**
 * `nmMode` and the `pnpm` linker make hard links, which cannot lead into a mount or out of one.
 * @param {YarnFs} xfs
 */
const copyWhereLinksFail = (xfs) =>
  wrapMethods(xfs, {
    linkPromise: (link, file, other) =>
      link(file, other).catch(async (/** @type {NodeJS.ErrnoException} */ error) => {
        if (error.code !== "EXDEV" || !other.includes("/node_modules/")) throw error;
        await xfs.copyFilePromise(file, other);
        // The `pnpm` linker sets the mode later, and only in its index, where it ends the name.
        const mode = /\/[0-9a-f]{40}([0-7]{3})\.dat$/.exec(file)?.[1];
        if (mode) await xfs.chmodPromise(other, parseInt(mode, 8));
      }),
  });

module.exports = { TreeLinking, copyWhereLinksFail, describeFoundTree, describeNewTree };
