// The strip that maps a transcript: a cell for each step, as tall as its prompt was long.
import { el } from "./dom.js";

const ACTIONS = {
  "does-search": "Search",
  "does-read": "Read",
  "does-edit": "Edit",
  "does-run": "Run",
  "tests-passed": "Tests passed",
  "tests-failed": "Tests failed",
  "tests-unknown": "Tests, result unknown",
  "does-git": "Git",
  "does-install": "Install",
  "does-network": "Network",
  "does-other": "Other",
};

const markOf = (kind, passed) => (kind === "test" ? `tests-${passed === null ? "unknown" : passed ? "passed" : "failed"}` : `does-${kind}`);

// Under a coding agent's step is a mark for the action that leads it.
function drawAction({ n, did }, go) {
  const title = [`Step ${n}`, ...(did?.kinds ?? []).map((kind) => ACTIONS[markOf(kind, did.passed)].toLowerCase())].join(", ");
  return el(did ? `div.action.${markOf(did.kind, did.passed)}` : "div", { title, onclick: () => go({ step: n }) });
}

// `errorIn` gives the place of a step's first failed call, which may be in a sub-agent below it.
export function drawStrip(doc, { isFailed, isAstray, errorIn, go }) {
  const most = doc.steps.reduce((top, step) => Math.max(top, step.input_tokens ?? 0), 0);
  const cells = doc.steps.map((step) => {
    const error = errorIn(step);
    const title = [`Step ${step.n}`, error && "tool error", isFailed(step.n) && "failed", step.input_tokens && `${step.input_tokens} tokens in`];
    const kind = isFailed(step.n) ? ".judged" : error ? ".error" : "";
    const cell = el(`div.${step.role}${kind}${isAstray(step.n) ? ".astray" : ""}`, { title: title.filter(Boolean).join(", "), onclick: () => go(error ?? { step: step.n }) });
    cell.style.setProperty("--fill", `${step.role === "agent" ? (most ? 15 + (85 * step.input_tokens) / most : 50) : 8}%`);
    return cell;
  });
  const dense = cells.length > 150 ? ".dense" : "";
  const entries = [
    ["agent", most ? "Agent step, by tokens in" : "Agent step"],
    ["user", "User or system"],
    ["error", "Tool error"],
    ["judged", "Failed by a grader or label"],
    ["astray", "From the mistake to its effect"],
  ].filter(([kind]) => cells.some((cell) => cell.classList.contains(kind)));
  const actions = doc.changes ? doc.steps.map((step) => drawAction(step, go)) : [];
  const done = Object.entries(ACTIONS).filter(([mark]) => actions.some((cell) => cell.classList.contains(mark)));
  const legend = [...entries, ...done.map(([mark, words]) => [`action.${mark}`, words])].map(([kind, words]) => el("span", null, el(`i.${kind}`), words));
  const select = (row) => cells.forEach((cell, index) => cell.classList.toggle("current", index === row));
  return { node: el(`div.map${dense}${actions.length > 60 ? ".crowded" : ""}`, null, el("div.strip", null, cells), doc.changes && el("div.actions", null, actions), el("div.legend.quiet", null, legend)), select };
}
