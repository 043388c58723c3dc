// Resolves `import` as Yarn's ESM loader does, but at once and on the importing thread.
"use strict";

const Module = require("module");
const path = require("path");
const { fileURLToPath, pathToFileURL } = require("url");
const { readIfPresent } = require("./files.cjs");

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
      if (Module.isBuiltin(target)) return { url: target.replace(/^(node:)?/, "node:") };
      return this.resolve(target, context);
    }

    const extensions = !url && this.hasOnlyMain(api, request, issuer.file) ? undefined : [];
    let file;
    try {
      file = api.resolveRequest(request, issuer.file, { conditions, extensions });
    } catch (/** @type {any} */ error) {
      if (error?.code === "MODULE_NOT_FOUND") error.code = "ERR_MODULE_NOT_FOUND";
      throw error;
    }
    if (!file) throw new Error(`Resolving '${request}' from '${issuer.file}' failed`);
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
    const manifest = file && this.files.manifest(path.dirname(file));
    return Boolean(manifest && manifest.exports == null);
  }

  /**
   * @param {URL} url
   * @param {string} file
   */
  describe(url, file) {
    const extension = path.extname(file);
    if (extension !== ".js") return { url: url.href, format: FORMATS[extension] };
    const scope = this.files.scope(file);
    return { url: url.href, format: (scope && scope.data.type) || "commonjs" };
  }
}

/** @type {(file: string) => PnpApi | null} */
const findApi = (file) => /** @type {any} */ (Module).findPnpApi(file);

module.exports = { ImportResolver };
