// Why a transcript failed: its diagnosis, the expected calls with the agent's own, and reviewers' notes.
import { code, drawData, prose } from "./content.js";
import { el } from "./dom.js";
import { drawQuote } from "./judgements.js";

const CALLS = {
  wrong_argument: ["fail", "✕ differs"],
  missing: ["fail", "✕ missing"],
  unexpected: ["fail", "✕ not expected"],
  made: ["pass", "✓ made"],
};

const toStep = (step, jump, words = "Step") => step && el("button.link", { onclick: () => jump(step) }, `${words} ${step}`);

function drawDiagnosis({ criterion, cause, origin, step, note, blame, by, quotes }, jump) {
  const facts = [criterion && `On ${criterion}`, blame && `Blame: ${blame}`, `by ${by}`, "with hindsight"];
  return el(
    "div.judgement.diagnosis",
    null,
    el("b", null, cause),
    prose(note),
    quotes.map((quote) => drawQuote(quote, jump)),
    el("div.quiet", null, origin && origin < step && [toStep(origin, jump, "Began at step"), " · "], toStep(step, jump, origin ? "Took effect at step" : "Step"), step && " · ", facts.filter(Boolean).join(" · ")),
  );
}

function drawExpected({ kind, tool, step, argument, sides: [expected, actual] }, jump, index) {
  const [look, word] = CALLS[kind];
  const side = (title, text) => text && el("div", null, el("div.quiet", null, title), el("div.recorded", null, drawData(text, code)));
  return el(
    "details.judgement.expected",
    { open: index === 0 && kind !== "made" },
    el("summary", null, el(`span.badge.${look}`, null, word), ` ${tool}`, argument && `: ${argument}`),
    el("div.sides", null, side("Expected", expected), side(kind === "missing" ? "Tried, and failed" : "Actual", actual)),
    toStep(step, jump),
  );
}

function drawNote({ seq, step, reviewer, note, tags, own }, { jump, removeNote }) {
  return el(
    "div.judgement.label.note",
    null,
    note && prose(note),
    el("div.quiet", null, toStep(step, jump), step && " · ", [reviewer, ...tags].join(" · "), " ", own && el("button.link", { onclick: () => removeNote(seq) }, "Remove")),
  );
}

export function drawExplanations({ diagnoses, expected, notes }, actions) {
  const { jump, addNote } = actions;
  return [
    diagnoses.length > 0 && [el("h3", null, "Why it failed"), ...diagnoses.map((one) => drawDiagnosis(one, jump))],
    expected.length > 0 && [el("h3", null, "Expected calls"), expected.map((call, index) => drawExpected(call, jump, index))],
    el("h3.progress", null, "Notes", el("button.link", { onclick: addNote }, "Add a note")),
    notes.map((note) => drawNote(note, actions)),
  ];
}
