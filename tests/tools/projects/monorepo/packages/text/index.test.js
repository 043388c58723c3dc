test("a minute", () => expect(require("./index").duration(60000)).toBe("1m"));
