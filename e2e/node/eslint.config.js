import js from "@eslint/js";

export default [
  { ignores: ["target", "**/node_modules"] },
  js.configs.recommended,
  // tsc knows the browser's globals.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } },
  {
    files: ["**/*.jsx"],
    languageOptions: { parserOptions: { ecmaFeatures: { jsx: true } } },
    rules: { "no-unused-vars": ["error", { varsIgnorePattern: "^[A-Z]" }] },
  },
  // These files use each other's top-level names.
  {
    files: ["drivers/browser/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-unused-vars": ["error", { vars: "local" }] },
  },
];
