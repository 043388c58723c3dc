import { sum } from "lodash-es";
import { expect, test } from "vitest";

test("a sum", () => expect(sum([40, 2])).toBe(42));
