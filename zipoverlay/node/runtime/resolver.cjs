// The fast path of `pnpapi.resolveRequest`, for requests that end at a plain file in the view.
//
// It gives Yarn's answer or none. Every error, fallback, symlink and unusual spelling is left to
// Yarn's own code. It follows Yarn's order of candidates, which is not quite Node's.
"use strict";

const Module = require("module");
const path = require("path");
const { remember } = require("./files.cjs");

const RELATIVE = /^\.\.?(?:\/|$)/;
const BARE = /^((?:@[^/]+\/)?[^/.#][^/]*)((?:\/[^/.][^/]*)*)$/;
// Yarn gives these a meaning of its own.
const UNUSUAL = /[/\\]$|\.zip\b|^pnpapi$/;
const ENDS_WITH_SEP = path.sep === "/" ? /\/$/ : /[/\\]$/;

class Resolver {
  /**
   * @param {PnpApi} api
   * @param {import("./files.cjs").Files} files
   */
  constructor(api, files) {
    this.api = api;
    this.files = files;
    this.askYarn = api.resolveRequest;
    /** @type {Map<string, Dependencies | null>} By the folder or file that makes a request. */
    this.owners = new Map();
    /** @type {Map<string, string | null>} Yarn's answers for packages that have `exports`. */
    this.exported = new Map();
  }

  /**
   * @param {string} request
   * @param {string | null} issuer A file, or a folder with a final slash.
   * @param {ResolveOptions} [options]
   * @returns {string | null} Null if Yarn has to decide.
   */
  resolve(request, issuer, options = {}) {
    if (!issuer || !path.isAbsolute(issuer) || UNUSUAL.test(request)) return null;
    const folder = ENDS_WITH_SEP.test(issuer) ? issuer.slice(0, -1) : path.dirname(issuer);
    try {
      const dependencies = this.dependenciesOf(this.files.holds(folder) ? folder : issuer);
      if (dependencies === null) return null;
      if (Module.isBuiltin(request)) return null;
      const found =
        RELATIVE.test(request) || path.isAbsolute(request)
          ? this.findFile(path.resolve(folder, request), options.extensions)
          : this.findInPackage(request, issuer, dependencies, options);
      // It was found in what is remembered.
      return found && this.files.exists(found) ? found : null;
    } catch {
      return null;
    }
  }

  /**
   * What the package that owns `file` may load, or null if Plug'n'Play does not rule there.
   * @param {string} file
   */
  dependenciesOf(file) {
    return remember(this.owners, file, () => {
      const locator = this.api.findPackageLocator(file);
      return (locator && this.api.getPackageInformation(locator)?.packageDependencies) ?? null;
    });
  }

  /**
   * @param {string} request
   * @param {string} issuer
   * @param {Dependencies} dependencies
   * @param {ResolveOptions} options
   */
  findInPackage(request, issuer, dependencies, options) {
    const [, name, subpath] = BARE.exec(request) ?? [];
    const reference = dependencies.get(name);
    if (!reference || request.includes("\\")) return null;
    const location = this.api.getPackageInformation(this.api.getLocator(name, reference));
    if (!location || !this.files.holds(location.packageLocation)) return null;

    const folder = location.packageLocation.slice(0, -1);
    if (this.files.manifest(folder)?.exports == null) {
      // For the package itself Yarn looks into the folder, and not for `<folder>.js`.
      if (subpath === "") return this.findInFolder(folder, options.extensions, { beside: false });
      return this.findFile(path.join(folder, subpath), options.extensions);
    }
    const key = [folder, subpath, options.extensions ?? "*", ...(options.conditions ?? ["*"])];
    return remember(this.exported, key.join("\0"), () => this.askYarn(request, issuer, options));
  }

  /**
   * The file that `target` stands for, or null if there is none. Throws where Yarn must decide.
   * @param {string} target
   * @param {string[]} [extensions]
   * @returns {string | null}
   */
  findFile(target, extensions) {
    if (!this.files.holds(target)) throw new Error("outside the view");
    const entry = this.files.entry(target);
    if (entry === undefined) return this.withExtension(target, extensions);
    if (entry.isDirectory()) return this.findInFolder(target, extensions, { beside: true });
    if (entry.isFile() && this.files.isReal(path.dirname(target))) return target;
    throw new Error("not a plain file");
  }

  /**
   * @param {string} folder
   * @param {string[] | undefined} extensions
   * @param {{ beside: boolean }} options Whether `<folder>.js` comes before `<folder>/index.js`.
   */
  findInFolder(folder, extensions, { beside }) {
    const main = this.files.manifest(folder)?.main;
    const target = main ? path.resolve(folder, main) : folder;
    return (
      (target === folder ? null : this.findFile(target, extensions)) ??
      (beside ? this.withExtension(folder, extensions) : null) ??
      this.withExtension(`${folder}${path.sep}index`, extensions)
    );
  }

  /**
   * @param {string} stem
   * @param {string[]} [extensions]
   */
  withExtension(stem, extensions = Object.keys(/** @type {any} */ (Module)._extensions)) {
    const extension = extensions.find((suffix) => this.files.entry(stem + suffix));
    return extension === undefined ? null : stem + extension;
  }
}

module.exports = { Resolver };
