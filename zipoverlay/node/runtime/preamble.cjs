// This runs at the top of .pnp.cjs, in the scope of Yarn's own code. Function declarations are
// hoisted, so it can replace Yarn's before they are first called. It is the only file that names
// them; types.d.ts lists what it expects.

/** @type {Map<string, unknown>} */
const loaded = new Map();

/** @type {(name: string) => any} */
const load = (name) => {
  if (!(name in MODULES)) return require(name);
  if (!loaded.has(name)) {
    const module = { exports: {} };
    MODULES[name](module, load);
    loaded.set(name, module.exports);
  }
  return loaded.get(name);
};

/** @type {typeof import("./state.cjs")} */
const state = load("./state.cjs");
const view = state.findView(__dirname, SETTINGS);

const setUpState = $$SETUP_STATE;
const adapt = view === null ? state.withoutView : state.withView;
$$SETUP_STATE = (hydrate, basePath) => setUpState(adapt(hydrate), basePath);

// Before Yarn 3.1 these functions are out of reach, and only the locations change.
if (typeof applyPatch === "function") {
  const patchNode = applyPatch;
  applyPatch = (api, options) => {
    /** @type {typeof import("./setup.cjs")} */
    const setup = load("./setup.cjs");
    if (view !== null && SETTINGS.stepsAside) return setup.stepAside();

    patchNode(api, options);
    if (view === null) return setup.fallBack(__dirname);
    setup.speedUp(__filename, view, {
      api,
      manager: options.manager,
      realFs: localFs,
      resolveImports: typeof packageImportsResolve === "function" ? packageImportsResolve : null,
      wrapScopeReader(wrap) {
        if (typeof readPackageScope === "function") readPackageScope = wrap(readPackageScope);
      },
    });
  };
}
