import { scaleLinear } from "d3";
import { expect, test } from "vitest";

test("a scale", () => expect(scaleLinear([0, 10], [0, 100])(2)).toBe(20));
