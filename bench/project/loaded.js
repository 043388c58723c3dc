// Prints the modules that a run loaded, so that two runs can be shown to have done the same work.
if (require('worker_threads').isMainThread) {
  process.on('exit', () => console.log(Object.keys(require.cache).join('\n')));
}
