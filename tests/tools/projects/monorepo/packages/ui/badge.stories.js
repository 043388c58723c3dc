import { Badge } from "./index.js";

export default { title: "Badge", component: Badge };
export const Plain = {};
