// Running the program as a child, where Node cannot become it: on Windows, and before Node 22.15.
"use strict";

const { spawn } = require("child_process");
const { constants } = require("os");

/** @type {NodeJS.Signals[]} */
const FORWARDED = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM"];

// Prints the name of each signal that it gets, until its input ends.
const PROBE = `
for name; do trap "echo $name; again=1" "\${name#SIG}"; done
while again=; read -r _; [ "$again" ]; do :; done
`;

/**
 * Tells a signal to the whole process group, such as Ctrl-C, from one to this process alone. It is
 * an idle shell in the group, which only the first kind reaches.
 */
class GroupSignalProbe {
  constructor() {
    this.shell = spawn("/bin/sh", ["-c", PROBE, "sh", ...FORWARDED], { env: {} });
    let names = "";
    this.shell.stdout.on("data", (text) => (names += text));
    /** @type {Promise<string[]>} */
    this.seen = new Promise((resolve) => {
      // A signal that comes before the traps are set kills it.
      this.shell.on("close", (_, signal) => resolve(`${names}${signal ?? ""}`.split("\n")));
      this.shell.on("error", () => resolve([]));
    });
  }

  /** Ends the probe, and resolves with the signals that the group has had. */
  finish() {
    this.shell.stdin.destroy();
    return this.seen;
  }
}

/**
 * Pass on each signal that the child has not had as a member of our process group.
 * @param {(signal: NodeJS.Signals) => void} send
 */
function forwardSignals(send) {
  const toGroup = new Set();
  let probe = new GroupSignalProbe();
  let turn = Promise.resolve();
  /** @param {NodeJS.Signals} signal */
  async function forward(signal) {
    const previous = probe;
    probe = new GroupSignalProbe(); // First, so that no signal goes unseen.
    for (const name of await previous.finish()) toGroup.add(name);
    if (!toGroup.delete(signal)) send(signal);
  }
  for (const signal of FORWARDED) {
    process.on(signal, () => (turn = turn.then(() => forward(signal))));
  }
}

/**
 * @param {string} program
 * @param {string[]} words
 * @param {(text: string) => never} fail
 */
function supervise(program, words, fail) {
  if (process.platform === "win32") {
    // The console tells each of its processes itself.
    for (const signal of ["SIGINT", "SIGBREAK"]) process.on(signal, () => {});
  } else {
    forwardSignals((signal) => child.kill(signal));
  }
  const child = spawn(program, words, { stdio: "inherit" });
  child.on("error", (error) => fail(`cannot run ${program} (${error.message})`));
  child.on("exit", (status, signal) => {
    if (!signal) process.exit(status);
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
    process.exit(128 + constants.signals[signal]); // For one that Node ignores, such as SIGPIPE.
  });
}

module.exports = { supervise };
