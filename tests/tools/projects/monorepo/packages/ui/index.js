import clsx from "clsx";
import { createElement, useId } from "react";

import { label } from "../label.js";

// The hook fails if the app and this package load two Reacts.
export const Badge = () => createElement("b", { id: useId(), className: clsx("a", "b") }, label, "-first");
