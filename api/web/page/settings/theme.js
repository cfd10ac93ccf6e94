// Light, dark, or as the system is.

import { remembered } from "../core/cell.js";

export const THEMES = { "light dark": "As the system", light: "Light", dark: "Dark" };
export const theme = remembered("theme", "light dark");

const apply = () => (document.documentElement.style.colorScheme = theme.value);
theme.follow(apply);
apply();
