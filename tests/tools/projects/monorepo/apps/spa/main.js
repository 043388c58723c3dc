import { Badge } from "@repo/ui";
import { createElement } from "react";
import { createRoot } from "react-dom/client";

createRoot(document.getElementById("root")).render(createElement(Badge));
