// What the JavaScript here expects of Yarn, of the server and of `redirect`. Only `tsc` reads this.

interface PackageJson {
  main?: string;
  type?: string;
  exports?: unknown;
}
type Entry = import("fs").Dirent | import("fs").Stats;
type Scope = false | { data: PackageJson; path: string };

// The Plug'n'Play API and its data.

type Reference = string | [name: string, reference: string];
type Dependencies = Map<string, Reference | null>;
interface Locator {
  name: string | null;
  reference: string | null;
}
interface ResolveOptions {
  conditions?: Iterable<string>;
  extensions?: string[];
}
interface PnpApi {
  findPackageLocator(file: string): Locator | null;
  getLocator(name: string, reference: Reference): Locator;
  getPackageInformation(
    locator: Locator,
  ): { packageLocation: string; packageDependencies: Dependencies } | null;
  resolveToUnqualified(request: string, issuer: string | null): string | null;
  resolveRequest(request: string, issuer: string | null, options?: ResolveOptions): string | null;
}
interface PnpManager {
  getApiPathFromParent(parent: null): string;
  getApiEntry(path: string, refresh: boolean): { instance: PnpApi };
}
type ResolveImports = (options: {
  name: string;
  base: URL;
  conditions: Set<string>;
  readFileSyncFn: (file: string) => string | undefined;
}) => URL | string;
interface PackageData {
  packageLocation: string;
  zipoverlayOriginal?: string;
}
interface ManifestData {
  ignorePatternData: unknown;
  zipoverlayOriginal?: unknown;
  packageRegistryData: [string | null, [string | null, PackageData][]][];
}
interface RuntimeState {
  packageLocatorsByLocations: Map<string, unknown>;
}
type Hydrate = (data: ManifestData, options: object) => RuntimeState;

/** The parts of Yarn's .pnp.cjs that the preamble hands to the other modules. */
interface Yarn {
  api: PnpApi;
  manager: PnpManager;
  realFs: typeof import("fs");
  resolveImports: ResolveImports | null;
  wrapScopeReader(wrap: (read: typeof readPackageScope) => typeof readPackageScope): void;
}

// In the preamble's scope: from `redirect`, and from Yarn's own code.

interface Settings {
  view: string;
  packages: string;
  ready: string;
  stepsAside: boolean;
}
declare const SETTINGS: Settings;
declare const MODULES: Record<string, (module: object, require: (name: string) => any) => void>;
declare let $$SETUP_STATE: (hydrate: Hydrate, basePath?: string) => RuntimeState;
declare let applyPatch: (api: PnpApi, options: { manager: PnpManager }) => void;
declare let readPackageScope: (file: string) => Scope;
declare const packageImportsResolve: ResolveImports | undefined;
declare const localFs: typeof import("fs");

// The plugin's side: Yarn's core, and the server.

interface YarnIdent {
  scope: string | null;
  name: string;
}
interface YarnLocator extends YarnIdent {
  reference: string;
  locatorHash: string;
}
interface YarnProject {
  cwd: string;
  configuration: { startingCwd: string; get(setting: string): any };
  accessibleLocators: Set<string>;
  storedResolutions: Map<string, string>;
  storedPackages: Map<
    string,
    YarnLocator & { dependencies: Map<string, YarnIdent & { descriptorHash: string }> }
  >;
  tryWorkspaceByFilePath(file: string): { cwd: string; anchoredLocator: YarnLocator } | null;
}
interface YarnModules {
  npath: { fromPortablePath(file: string): string; toPortablePath(file: string): string };
  structUtils: { slugifyLocator(locator: YarnLocator): string };
  miscUtils: {
    CachingStrategy: { NoCache: number };
    dynamicRequire(file: string, options: { cachingStrategy: number }): PnpApi;
  };
}
interface ServerMessage {
  mounted?: boolean;
  error?: string;
  notice?: string;
  busy?: boolean;
  idle?: boolean;
  mountpoint?: string;
  options?: { node_modules: string | null };
}
