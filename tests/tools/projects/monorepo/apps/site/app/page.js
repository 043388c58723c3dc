import { duration } from "@repo/text";
import { Badge } from "@repo/ui";

export default () => <main><Badge />{duration(60000)}</main>;
