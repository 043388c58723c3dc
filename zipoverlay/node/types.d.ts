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
  __info: unknown;
  ignorePatternData: unknown;
  zipoverlayOriginal?: unknown;
  packageRegistryData: [string | null, [string | null, PackageData][]][];
}
interface RuntimeState {
  packageLocatorsByLocations: Map<string, unknown>;
}
type Hydrate = (data: ManifestData, options: object) => RuntimeState;

/** The parts of Yarn's .pnp.cjs that the preamble hands to the other modules. */
interface PnpInternals {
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
declare function load(name: string): any;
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
type YarnDescriptor = YarnIdent & { descriptorHash: string };
interface YarnPackage extends YarnLocator {
  linkType: string;
  dependencies: Map<string, YarnDescriptor>;
  bin?: Map<string, string>;
  peerDependencies?: Map<string, YarnDescriptor>;
}
interface YarnWorkspace {
  cwd: string;
  anchoredLocator: YarnLocator;
  manifest: { raw: { zipoverlay?: { backend?: string } } };
}
interface YarnProject {
  cwd: string;
  configuration: { startingCwd: string; values: Map<string, any>; get(setting: string): any };
  workspaces: YarnWorkspace[];
  topLevelWorkspace: YarnWorkspace;
  accessibleLocators: Set<string>;
  storedChecksums: Map<string, string>;
  disabledLocators: Set<string>;
  linkersCustomData?: Map<string, { locatorByPath?: Map<string, string> }>;
  storedResolutions: Map<string, string>;
  storedPackages: Map<string, YarnPackage>;
  tryWorkspaceByFilePath(file: string): YarnWorkspace | null;
}
/** One of fslib's file systems, whose paths have slashes on every platform. */
interface YarnFs {
  chmodPromise(file: string, mode: number): Promise<void>;
  copyFilePromise(file: string, other: string): Promise<void>;
  existsSync(file: string): boolean;
  getRealPath(): string;
  mktempSync(): string;
  readFileSync(file: string, encoding: "utf8"): string;
  readdirSync(folder: string): string[];
  removeSync(file: string): void;
  statSync(file: string): import("fs").Stats;
}
interface FetchResult {
  packageFs: YarnFs;
  prefixPath: string;
}
interface InstallOptions {
  cache: {
    cwd: string;
    cacheKey: string;
    check: boolean;
    markedFiles: Set<string>;
    getLocatorPath(locator: YarnLocator, checksum: string | null): string;
  };
  report: object;
  mode?: string;
  checkResolutions?: boolean;
  lockfileOnly?: boolean;
  resolver?: object;
}
/** What is saved of a zip: the key and tag of its GMAC, and each linker's facts about it. */
interface ZipEntry {
  secret: Buffer;
  tag: Buffer;
  facts: Record<string, object>;
}
interface SavedZip {
  file: string;
  checksum: string;
  key: string;
  entry: ZipEntry;
  /** Whether the entry has yet to be written. */
  isNew: boolean;
}
/** What the plugin takes from Yarn's modules. */
interface Yarn {
  Project: any;
  VirtualFS: { resolveVirtual(file: string): string };
  YarnVersion: string | null;
  builtinPlugins(): Set<string>;
  nodeUtils: { getArchitectureSet(): object };
  npath: { fromPortablePath(file: string): string; toPortablePath(file: string): string };
  parseSyml(
    text: string,
  ): Record<string, { locations: string[]; bin?: Record<string, Record<string, string>> }>;
  structUtils: {
    devirtualizeLocator(locator: YarnLocator): YarnLocator;
    isVirtualLocator(locator: YarnLocator): boolean;
    parseLocator(text: string): YarnLocator;
    parseRange(text: string): { source: string; selector: string; params?: { locator?: string } };
    slugifyLocator(locator: YarnLocator): string;
    stringifyIdent(ident: YarnIdent): string;
  };
  xfs: YarnFs;
}
/** A package as the linker has installed it. */
interface LinkedPackage {
  pkg: YarnPackage;
  /** Its folder in its zip, or on disk. */
  source: string;
  /** Its folders in the tree, from the project's root. */
  places: string[];
  /** Whether Yarn writes its files, or only links to them. */
  isReal: boolean;
}
interface PackageSummary {
  needsRealFiles: boolean;
  hasNodeModules: boolean;
  /** The files that its `bin` names. */
  commands: string[];
}
interface HelperAnswer {
  ended?: boolean;
  error?: string;
  content?: string;
  lines?: string[];
}
interface ServerMessage {
  mounted?: boolean;
  error?: string;
  notice?: string;
  busy?: boolean;
  mountpoint?: string;
  options?: { node_modules: string | null };
}
