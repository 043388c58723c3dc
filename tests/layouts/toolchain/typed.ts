import ms from "ms";

const delay: number = ms("2s");
console.log(String(delay));
