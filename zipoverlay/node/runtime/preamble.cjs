// This runs at the top of .pnp.cjs, in the scope of Yarn's own code. Function declarations are
// hoisted, so it can replace Yarn's before they are first called. It is the only file that names
// them; types.d.ts lists what it expects.

/** @type {typeof import("./state.cjs")} */
const state = load("./state.cjs");
/** @type {typeof import("./starting.cjs")} */
const starting = load("./starting.cjs");
/** @type {string | null} The folder of the view's packages. */
let view = null;

const setUpState = $$SETUP_STATE;
$$SETUP_STATE = (hydrate, basePath) =>
  setUpState((data, options) => {
    view = starting.findView(__dirname, SETTINGS, data.__info);
    const original = SETTINGS.stepsAside ? state.withOriginalPattern(data) : data;
    return (view === null ? state.withoutView : state.withView)(hydrate)(original, options);
  }, basePath);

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
  return starting.keepView(__dirname, SETTINGS, api);
};
