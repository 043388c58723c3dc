// Hooks zipoverlay into Yarn. Before Yarn locates a package or starts a script, it takes a lease on
// the project's server, which it starts if need be. An install also has a helper process.

const fs = require("fs");
const { createRequire } = require("module");
const path = require("path");
const { copyWhereLinksFail } = require("./tree.cjs");
const { View } = require("./view.cjs");
const { wrapMethods } = require("./wrapping.cjs");

/**
 * A hoisted package can have several copies, and the manifest names one. A binary must run from
 * the copy that the current workspace imports, or the program would be loaded twice.
 * @param {YarnProject} project
 * @param {YarnLocator} locator
 * @param {Yarn} yarn
 * @returns {string | undefined} Its folder, if `locator` is a dependency of that workspace.
 */
function nearestCopy(project, locator, { npath, structUtils }) {
  const workspace = project.tryWorkspaceByFilePath(project.configuration.startingCwd);
  const owner = workspace && project.storedPackages.get(workspace.anchoredLocator.locatorHash);
  if (!workspace || !owner || locator.reference.includes("workspace:")) return undefined;
  const dependency = [...owner.dependencies.values()].find(
    (each) => project.storedResolutions.get(each.descriptorHash) === locator.locatorHash,
  );
  if (!dependency) return undefined;
  const name = structUtils.stringifyIdent(dependency);
  const searched = createRequire(npath.fromPortablePath(`${workspace.cwd}/_`)).resolve.paths("_");
  const folder = searched?.map((each) => path.join(each, name)).find(fs.existsSync);
  return folder && npath.toPortablePath(fs.realpathSync.native(folder));
}

/** `yarn zipoverlay unmount` must work whatever state the server is in, and must not start one. */
function standsBack() {
  const [first, second] = process.argv.slice(2);
  const command = first === "run" || first === "exec" ? second : first;
  return command === "zipoverlay" || process.env.ZIPOVERLAY_DISABLE === "1";
}

/** @param {(name: string) => any} fromYarn */
function makePlugin(fromYarn) {
  copyWhereLinksFail(fromYarn("@yarnpkg/fslib").xfs); // A mount may be there in any case.
  if (standsBack()) return {};
  const { PnpLinker, jsInstallUtils } = fromYarn("@yarnpkg/plugin-pnp");
  /** @type {Yarn} */
  const yarn = {
    ...fromYarn("@yarnpkg/core"),
    ...fromYarn("@yarnpkg/fslib"),
    ZipOpenFS: fromYarn("@yarnpkg/libzip").ZipOpenFS,
    jsInstallUtils,
    parseSyml: fromYarn("@yarnpkg/parsers").parseSyml,
    builtinPlugins: () => fromYarn("@yarnpkg/cli").getPluginConfiguration().plugins,
  };
  const { Project } = yarn;

  /** @type {Map<string, View>} */
  const views = new Map();
  /** @param {YarnProject} project */
  function viewOf(project) {
    const view = views.get(project.cwd) ?? new View(project, yarn);
    views.set(project.cwd, view);
    view.project = project;
    return view;
  }

  // No hook runs before Yarn looks up a binary.
  const { findPackageLocation } = PnpLinker.prototype;
  /** @type {(locator: YarnLocator, options: { project: YarnProject }) => Promise<string>} */
  PnpLinker.prototype.findPackageLocation = async function (locator, options) {
    const state = await viewOf(options.project).ready();
    const nearest = state?.options?.node_modules && nearestCopy(options.project, locator, yarn);
    return nearest || findPackageLocation.call(this, locator, options);
  };

  // Every command that reads `node_modules` starts here. One that installs restores less.
  const { restoreInstallState } = Project.prototype;
  /** @type {(this: YarnProject, options?: { restoreResolutions?: boolean }) => Promise<void>} */
  Project.prototype.restoreInstallState = async function (options) {
    const view = viewOf(this);
    if (view.hasTree && options?.restoreResolutions !== false) await view.ready();
    return restoreInstallState.call(this, options);
  };

  /** @type {WeakMap<YarnProject, import("./install.cjs").Install>} */
  const installs = new WeakMap();
  const { install } = Project.prototype;

  /** @type {(this: YarnProject, options: InstallOptions) => Promise<void>} */
  Project.prototype.install = async function (options) {
    const view = viewOf(this);
    if (options.mode === "update-lockfile" || !(await view.isInCharge())) {
      return install.call(this, options);
    }
    const { Install } = require("./install.cjs"); // Other commands need not wait for it.
    const current = new Install(view, options);
    installs.set(this, current);
    const unwrap = wrapMethods(this, {
      resolveEverything: (resolve, given) => current.resolve(() => resolve(given), given),
      fetchEverything: (fetch, given) => current.fetch(() => fetch(given)),
      generateLockfile: (generate) => current.saved?.lockfile(generate) ?? generate(),
      linkEverything: (link, given) => current.link(() => link(given)),
    });
    try {
      return await install.call(this, options);
    } finally {
      unwrap();
      installs.delete(this);
      current.close();
    }
  };

  const hooks = {
    /** @type {(project: YarnProject, env: NodeJS.ProcessEnv) => Promise<void>} */
    async setupScriptEnvironment(project, env) {
      installs.get(project)?.noteScript(env);
      await viewOf(project).prepare(env);
    },
    /**
     * Yarn calls this between laying the packages out and building them.
     * @param {YarnProject} project
     */
    async globalHashGeneration(project) {
      await installs.get(project)?.fill();
    },
  };
  return { hooks };
}

/** @type {object | undefined} Yarn asks again each time that it reads its configuration. */
let plugin;

/** @param {(name: string) => any} fromYarn */
const factory = (fromYarn) => (plugin ??= makePlugin(fromYarn));

module.exports = { name: "zipoverlay", factory };
