export const label = "badge";
