// Lines of JSON to and from zipoverlay's processes, and lines for the user.
"use strict";

/** A problem that is shown as one line, without a stack. Yarn knows such errors by these fields. */
class Failure extends Error {
  name = "zipoverlay";
  clipanion = { type: "none" };
  reportCode = 0;
}

/** @param {string} text */
const say = (text) => process.stderr.write(`zipoverlay: ${text}\n`);

/**
 * @param {import("stream").Readable} stream
 * @param {(message: any) => void} receive
 */
function onMessages(stream, receive) {
  let unread = "";
  stream.setEncoding("utf8").on("data", (text) => {
    const lines = (unread + text).split("\n");
    unread = lines.pop() ?? "";
    for (const line of lines) receive(JSON.parse(line));
  });
}

module.exports = { Failure, onMessages, say };
