// For the JavaScript that zipoverlay ships. scripts/lint-js runs it.
import { createRequire } from "node:module";

const require = createRequire(new URL(".tools/lint/", import.meta.url));
const { recommended } = require("@eslint/js").configs;

export default [
  {
    files: ["zipoverlay/**/*.cjs", "npm/**/*.js"],
    languageOptions: { sourceType: "commonjs", ecmaVersion: 2022 },
    rules: {
      ...recommended.rules,
      "no-undef": "off", // tsc does this, and knows Node's globals and Yarn's.
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
