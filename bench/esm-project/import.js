import * as d3 from "d3";
import * as lodash from "lodash-es";

console.log(`${Object.keys(d3).length} names from d3, ${Object.keys(lodash).length} from lodash-es`);
