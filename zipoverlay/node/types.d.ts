// What the JavaScript here expects of Yarn, of the server and of `redirect`. Only `tsc` reads this.

interface PackageJson {
  main?: string;
  type?: string;
  exports?: unknown;
}
type Entry = import("fs").Dirent | import("fs").Stats;
type Scope = false | { data: PackageJson; path: string };

// The Plug'n'Play API and its data.

type PnpApi = import("@yarnpkg/pnp").PnpApi;
type Dependencies = import("@yarnpkg/pnp").PackageInformation<string>["packageDependencies"];
type ResolveOptions = import("@yarnpkg/pnp").ResolveRequestOptions;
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

type YarnLocator = import("@yarnpkg/core").Locator;
type YarnPackage = YarnLocator &
  Pick<Package, "dependencies"> &
  Partial<Pick<Package, "bin" | "peerDependencies">> & { linkType: string };
type Package = import("@yarnpkg/core").Package;
/** The core leaves the settings and the data of its linkers untyped. */
type YarnProject = {
  configuration: { get(setting: string): any };
  linkersCustomData: Map<string, any>;
} & import("@yarnpkg/core").Project;
type InstallOptions = Parameters<YarnProject["install"]>[0];
/** One of fslib's file systems, whose paths have slashes on every platform. */
type YarnFs = import("@yarnpkg/fslib").FakeFS<import("@yarnpkg/fslib").Path>;
interface FetchResult {
  packageFs: YarnFs;
  prefixPath: string;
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
type Yarn = typeof import("@yarnpkg/core") & {
  VirtualFS: { prototype: object; resolveVirtual(file: string): string };
  ZipOpenFS: any;
  builtinPlugins(): Set<string>;
  jsInstallUtils: any;
  npath: typeof import("@yarnpkg/fslib").npath;
  parseSyml(text: string): Record<string, any>;
  xfs: YarnFs & { mktempSync(): string };
};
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
