import ms from "ms";

console.log(String(ms("2s")));
