test("a dependency loads", () => expect(require("ms")("2s")).toBe(2000));
