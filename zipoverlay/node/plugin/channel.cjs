// Finding a project's server, and talking to it. The protocol is that of server/control.py.
"use strict";

const crypto = require("crypto");
const fs = require("fs");
const net = require("net");
const os = require("os");
const path = require("path");
const { Failure, onMessages, say } = require("./messages.cjs");

const TIMEOUT_MS = 30_000;

class Channel {
  /**
   * @param {string | undefined} address
   * @returns {Promise<Channel | null>} Null if nothing listens there.
   */
  static connect(address) {
    return new Promise((resolve) => {
      if (!address) return resolve(null);
      const socket = net.connect(address, () => resolve(new Channel(socket, address)));
      socket.on("error", () => resolve(null));
    });
  }

  /**
   * @param {net.Socket} socket
   * @param {string} address
   */
  constructor(socket, address) {
    this.socket = socket.unref();
    this.address = address;
    /** @type {(message: ServerMessage) => void} */
    this.onAnswer = () => {};
    onMessages(socket, (/** @type {ServerMessage} */ message) => {
      if (message.notice) say(message.notice);
      else if (!message.busy) this.onAnswer(message);
    });
    socket.on("close", () => this.onAnswer({ mounted: false }));
    socket.on("timeout", () => {
      this.onAnswer({ error: "the server does not answer: run `zipoverlay unmount --force`" });
    });
  }

  /**
   * One request at a time.
   * @param {object} request
   * @returns {Promise<ServerMessage | null>} The server's state, or null if it has ended.
   */
  async ask(request) {
    if (this.socket.destroyed) return null;
    this.socket.ref().setTimeout(TIMEOUT_MS).write(`${JSON.stringify(request)}\n`);
    /** @type {ServerMessage} */
    const answer = await new Promise((resolve) => (this.onAnswer = resolve));
    this.socket.unref().setTimeout(0);
    if (answer.error) throw new Failure(answer.error);
    return answer.mounted ? answer : null;
  }
}

/**
 * Where the server of a view listens, or undefined if others could have put a socket there.
 * @param {string} mountpoint
 */
function addressOf(mountpoint) {
  const namespaceLink = "/proc/self/ns/mnt";
  const isLinux = process.platform === "linux";
  const namespace = isLinux && fs.existsSync(namespaceLink) ? fs.readlinkSync(namespaceLink) : "";
  const hash = crypto.createHash("sha256").update(`${namespace} ${mountpoint}`).digest("hex");
  const key = hash.slice(0, 16);
  if (process.platform === "win32") return pipeOf(key);

  const user = process.geteuid?.();
  const folder = process.env.ZIPOVERLAY_RUNTIME_DIR || `/tmp/zipoverlay-${user}`;
  const found = fs.existsSync(folder) && fs.lstatSync(folder);
  if (!found || found.uid !== user || found.mode & 0o077) return undefined;
  return path.join(folder, `${key}.sock`);
}

/**
 * On Windows a file in the runtime folder holds the name of the server's pipe.
 * @param {string} key
 */
function pipeOf(key) {
  const { ZIPOVERLAY_RUNTIME_DIR: chosen } = process.env;
  try {
    const folder = chosen || path.join(os.userInfo().homedir, "AppData", "Local", "zipoverlay");
    return fs.readFileSync(path.join(folder, `${key}.pipe`), "utf8");
  } catch {
    return undefined;
  }
}

module.exports = { Channel, addressOf };
