import { Badge } from "@repo/ui";
import { createElement } from "react";
import { renderToString } from "react-dom/server";
import { expect, test } from "vitest";

test("renders", () => expect(renderToString(createElement(Badge))).toContain("badge"));
