// Resolves `import` as Yarn's ESM loader does, but at once and on the importing thread.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");
const { fileURLToPath, pathToFileURL } = require("url");
const { findScope } = require("./files.cjs");

const RELATIVE = /^\.{0,2}\//;
const PACKAGE_ONLY = /^(?!\.{1,2}(?:\/|$))((?:@[^/]+\/)?[^/]+)\/*$/;
/** @type {Record<string, string | undefined>} */
const FORMATS = { ".mjs": "module", ".cjs": "commonjs", ".json": "json" };

class ImportResolver {
  /**
   * @param {import("./files.cjs").Files} files
   * @param {ResolveImports} resolveImports Yarn's lookup in the `imports` of a package.json.
   */
  constructor(files, resolveImports) {
    this.files = files;
    this.resolveImports = resolveImports;
    /** @type {{ url: string | undefined, file: string, api: PnpApi | null } | undefined} */
    this.lastIssuer = undefined;
  }

  /**
   * @param {string} specifier
   * @param {Module.ResolveHookContext} context
   * @returns {{ url: string, format?: string } | null} Null for what Yarn leaves to Node.
   */
  resolve(specifier, context) {
    if (Module.isBuiltin(specifier)) return null;
    const base = RELATIVE.test(specifier) ? context.parentURL : undefined;
    const url = URL.canParse(specifier, base) ? new URL(specifier, base) : null;
    if (url && url.protocol !== "file:") return null;

    const request = url ? fileURLToPath(url) : specifier;
    const issuer = this.issuer(context.parentURL);
    const api = issuer.api ?? (url && findApi(request));
    if (!api) return null;

    const conditions = new Set(context.conditions);
    if (request.startsWith("#")) {
      const options = { name: request, base: pathToFileURL(issuer.file), conditions };
      const target = this.resolveImports({ ...options, readFileSyncFn: readIfPresent });
      if (target instanceof URL) return this.describe(target, fileURLToPath(target));
      if (target.startsWith("#")) {
        throw new Error("Mapping from one private import to another isn't allowed");
      }
      return Module.isBuiltin(target) ? { url: builtinUrl(target) } : this.resolve(target, context);
    }

    const extensions = !url && this.hasOnlyMain(api, request, issuer.file) ? undefined : [];
    const file = resolveRequest(api, request, issuer.file, { conditions, extensions });
    const found = pathToFileURL(file);
    if (url?.search) found.search = url.search;
    if (url?.hash) found.hash = url.hash;
    return this.describe(found, file);
  }

  /**
   * A module's imports are resolved one after another, so the last answer is usually the next.
   * @param {string | undefined} url
   */
  issuer(url) {
    if (!url?.startsWith("file:")) return { file: process.cwd(), api: findApi(process.cwd()) };
    if (this.lastIssuer?.url !== url) {
      const file = fileURLToPath(url);
      this.lastIssuer = { url, file, api: findApi(file) };
    }
    return this.lastIssuer;
  }

  /**
   * Whether `request` names a package without `exports`, whose `main` may omit the extension.
   * @param {PnpApi} api
   * @param {string} request
   * @param {string} issuer
   */
  hasOnlyMain(api, request, issuer) {
    const name = PACKAGE_ONLY.exec(request)?.[1];
    if (name === undefined || name === "pnpapi") return false;
    const file = api.resolveToUnqualified(`${name}/package.json`, issuer);
    const manifest = file && this.manifest(path.dirname(file));
    return Boolean(manifest && manifest.exports == null);
  }

  /**
   * @param {URL} url
   * @param {string} file
   */
  describe(url, file) {
    const extension = path.extname(file);
    if (extension !== ".js") return { url: url.href, format: FORMATS[extension] };
    const scope = findScope(file, (folder) => this.manifest(folder));
    return { url: url.href, format: (scope && scope.data.type) || "commonjs" };
  }

  /**
   * @param {string} folder
   * @returns {PackageJson | null}
   */
  manifest(folder) {
    if (this.files.holds(folder)) return this.files.manifest(folder);
    return JSON.parse(readIfPresent(path.join(folder, "package.json")) || "null");
  }
}

/**
 * @param {PnpApi} api
 * @param {string} request
 * @param {string} issuer
 * @param {ResolveOptions} options
 */
function resolveRequest(api, request, issuer, options) {
  let file;
  try {
    file = api.resolveRequest(request, issuer, options);
  } catch (/** @type {any} */ error) {
    if (error?.code === "MODULE_NOT_FOUND") error.code = "ERR_MODULE_NOT_FOUND";
    throw error;
  }
  if (!file) throw new Error(`Resolving '${request}' from '${issuer}' failed`);
  return file;
}

/** @type {(file: string) => PnpApi | null} */
const findApi = (file) => /** @type {any} */ (Module).findPnpApi(file);

/** @param {string} name */
const builtinUrl = (name) => (name.startsWith("node:") ? name : `node:${name}`);

/** @param {string} file */
const readIfPresent = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : undefined);

module.exports = { ImportResolver, builtinUrl };
