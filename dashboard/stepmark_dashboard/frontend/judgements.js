// Verdicts and labels. A word and a sign say what the colour says.
import { code, drawData, long, prose } from "./content.js";
import { el, folded } from "./dom.js";

export const SIGNS = { pass: "✓", fail: "✕", unknown: "?" };
export const FOUND = { fail: "found", pass: "not found" };
const TESTS_SHOWN = 2;
const MODES = { sweep: "had hindsight", self_review: "self-review", recorded: "recorded", imported: "imported", saw_reasoning: "saw the agent's reasoning" };

export function badge(verdict, unscored) {
  if (!verdict) return el("span.badge.unknown", null, `! unscored: ${unscored.replace("_", " ")}`);
  return el(`span.badge.${verdict in SIGNS ? verdict : "point"}`, null, `${SIGNS[verdict] ?? ""} ${verdict}`.trim());
}

// What a question finds need not be a fault.
const badgeOf = ({ verdict, unscored, is_question }) =>
  is_question && verdict in FOUND ? el(verdict === "fail" ? "span.badge.found" : "span.badge", null, FOUND[verdict]) : badge(verdict, unscored);

export function drawQuote({ step, text, found, agent }, jump) {
  const warning = !found && el("span.badge.unknown", null, "! not found there");
  return el("button.quote", { onclick: () => jump(step, text, agent) }, el("span.quiet", null, `${agent ? "Sub-agent's step" : "Step"} ${step} `), warning, ` ${text}`);
}

function drawVerdict(verdict, { jump, showPrompt }) {
  const confidence = verdict.confidence !== null && `${Math.round(verdict.confidence * 100)}% sure`;
  const { seen, windows, stage, votes, evidence = [], to_review } = verdict.details;
  const facts = [
    verdict.grader,
    MODES[verdict.mode],
    confidence,
    verdict.repeat > 1 && `repeat ${verdict.repeat}`,
    stage && `answered by ${stage}`,
    seen < 1 && `saw ${Math.max(1, Math.floor(seen * 100))}% of the text`,
    windows && `read in ${windows} windows`,
    to_review && "needs review",
    verdict.swapped && "saw them the other way round, so its a is B here",
  ];
  const body = el(
    "div",
    null,
    el("div.quiet", null, facts.filter(Boolean).join(" · ")),
    votes && el("div.quiet", null, Object.entries(votes).map(([name, vote]) => `${name}: ${vote ?? "unscored"}`).join(" · ")),
    prose(verdict.explanation),
    verdict.quotes.map((quote) => drawQuote(quote, jump)),
    verdict.fix && el("div.prose", null, el("b", null, "Fix: "), verdict.fix),
    evidence.map((call) => folded(`The grader called ${call.tool}`, () => code(`${call.arguments}\n\n${call.result}`))),
    verdict.reply && folded("The raw reply", () => code(verdict.reply)),
    verdict.has_prompt && showPrompt && el("button.link", { onclick: () => showPrompt(verdict.seq) }, "What the grader saw"),
  );
  const summary = el("summary", null, badgeOf(verdict), ` ${verdict.criterion}`);
  return el("details.judgement", { open: verdict.verdict !== "pass" }, summary, body);
}

export function drawLabel(label) {
  const facts = [label.reviewer, label.kind !== "human" && label.kind, label.implied && "implied", label.blind === false && label.kind === "human" && "not blind", ...label.tags];
  return el(
    "div.judgement.label",
    null,
    el("div", null, badgeOf(label), ` ${label.criterion}`),
    el("div.quiet", null, `Label: ${facts.filter(Boolean).join(" · ")}`),
    label.note && prose(label.note),
  );
}

const failsFirst = (list) => list.toSorted((a, b) => (a.verdict === "pass") - (b.verdict === "pass"));

// Failures come first. Code checks that passed have nothing to explain, so they share a line.
export function drawVerdicts(verdicts, actions) {
  const passed = verdicts.filter((one) => one.judged_by === "code" && one.verdict === "pass");
  const draw = (list) => failsFirst(list).map((one) => drawVerdict(one, actions));
  if (passed.length < 2) return draw(verdicts);
  const line = el("details.judgement.checks", null, el("summary", null, badge("pass"), ` ${passed.length} code checks`), draw(passed));
  return [draw(verdicts.filter((one) => !passed.includes(one))), line];
}

// The tests that the verifier failed, under the score that they explain.
function drawFailing({ score, passed, lists }) {
  const drawNames = (names, more) => el("ul", null, names.map((name) => el("li", null, name)), more > 0 && el("li.quiet", null, `and ${more.toLocaleString("en")} more`));
  const drawList = ({ heading, names, count }) => [
    el("div", null, el("b", null, `${heading}: ${count.toLocaleString("en")}`)),
    drawNames(names.slice(0, TESTS_SHOWN)),
    count > TESTS_SHOWN && folded(`${(count - TESTS_SHOWN).toLocaleString("en")} more`, () => drawNames(names.slice(TESTS_SHOWN), count - names.length)),
  ];
  const title = el("h3", null, score === null ? "Failing tests " : `Recorded score ${+score.toPrecision(6)} `, passed !== null && badge(passed ? "pass" : "fail"));
  return [title, el("div.judgement.failing", null, lists.map(drawList))];
}

// What the source recorded about the task. A blind reviewer is never sent it.
export const drawRecorded = (recorded) => [recorded.failing && drawFailing(recorded.failing), drawRest(recorded)];

function drawRest({ reference, verifier, metadata, scores }) {
  const whole = (text) => el("div.recorded", null, drawData(text, code));
  return [
    reference && [el("h3", null, "Reference answer"), el("div.recorded.reference", null, drawData(reference, (block) => long(block, code)))],
    verifier && [el("h3", null, "Verifier output"), el("div.recorded.verifier", null, long(verifier, code))],
    scores && folded("Recorded scores", () => whole(scores)),
    metadata && folded("Metadata", () => whole(metadata)),
  ];
}

// `explanations` go between the failing tests and the rest.
export function drawOutcome({ verdicts, labels, recorded }, actions, explanations) {
  const [graded, labelled] = [verdicts, labels].map((list) => failsFirst(list.filter((one) => one.step === null)));
  return [
    recorded.failing && drawFailing(recorded.failing),
    explanations,
    drawRest(recorded),
    el("h3", null, "Graders"),
    graded.length ? drawVerdicts(graded, actions) : el("p.quiet", null, "Not graded yet. The Grade page does that."),
    el("h3", null, "Labels"),
    labelled.length ? labelled.map(drawLabel) : el("p.quiet", null, "No labels yet. The Review page takes them."),
  ];
}
