const ms = require("ms");

exports.duration = (time) => (time > 0 ? ms(time) : "now");
