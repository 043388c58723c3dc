// The dev server asks the registry for a newer Next, and has no setting against that.
const fetch = globalThis.fetch;
globalThis.fetch = (url, ...rest) =>
  String(url).startsWith("https:") ? Promise.reject(new Error("offline")) : fetch(url, ...rest);

export default {};
