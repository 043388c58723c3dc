// Runs a package's program as `yarn NAME` would, without Yarn's own start-up in the timing.
const program = require.resolve(process.argv[2]);
process.argv.splice(1, 2, program);
require(program);
