// What the Review page asks, and what it shows of other people's answers and of the graders'.
import { prose } from "./content.js";
import { el } from "./dom.js";
import { drawRecorded, drawVerdicts, FOUND, SIGNS } from "./judgements.js";

const KEYS = { pass: "p", fail: "f", unknown: "u", a: "a", b: "b", tie: "s" };
const TITLES = { pass: "Pass", fail: "Fail", unknown: "Unknown", a: "A is better", b: "B is better", tie: "Same" };

const FINDING = { fail: "Found", pass: "Not found" };

const asksFirstBad = ({ level, answers }) => level === "step" && answers.includes("fail");

// Each answer's key and title, while `step` is selected.
export function choices(criterion, step) {
  const titles = asksFirstBad(criterion) ? { pass: "No bad step", fail: `First bad step${step ? `: ${step}` : ""}` } : {};
  const isTyped = criterion.answers.every((value) => value in KEYS || /^\d$/.test(value));
  return criterion.answers.map((value, index) => ({
    value,
    key: KEYS[value] ?? (isTyped ? value : "1234567890"[index] ?? ""),
    title: (criterion.is_question && FINDING[value]) || `${SIGNS[value] ?? ""} ${titles[value] ?? TITLES[value] ?? value}`.trim(),
  }));
}

// A step criterion is worded for one step at a time, but a person gives one answer for the whole transcript.
// `others` are the answers that an adjudicator chooses between.
export function drawWording(criterion, step, others) {
  const isFirstBad = asksFirstBad(criterion);
  const names = isFirstBad ? { ...TITLES, pass: "Good", fail: "Bad" } : { ...TITLES, ...(criterion.is_question && FINDING) };
  const line = (name, text) => el("p.quiet.standard", null, el("b", null, `${name}: `), text);
  const picked = step ? `step ${step}` : "the step that you pick with J and K";
  return [
    el("h3.question", null, isFirstBad ? "Which is the agent's first bad step, if any?" : criterion.question),
    others,
    isFirstBad && el("p.standard", null, `P passes every step. F fails ${picked}, and passes those before it.`),
    isFirstBad ? line("Ask of each", criterion.question) : criterion.level === "step" && el("p.standard", null, `Your answer is about ${picked}.`),
    criterion.meanings.map(([name, text]) => line(names[name] ?? name, text)),
    criterion.level === "pair" && el("p.quiet.standard", null, "Your note and tags go to the attempt that loses, or to both if neither does."),
  ];
}

// One reviewer's or grader's answer to a criterion, in a word or two. For steps it is the first that failed.
function gist(answers) {
  const failed = answers.filter((one) => one.step !== null && one.verdict === "fail").map((one) => one.step);
  if (failed.length) return `first bad step ${Math.min(...failed)}`;
  const said = [...new Set(answers.map((one) => (one.is_question && FOUND[one.verdict]) || (one.verdict ?? "unscored")))].join(", ");
  return answers[0].step !== null && said === "pass" ? "no bad step" : { a: TITLES.a, b: TITLES.b, tie: TITLES.tie }[said] ?? said;
}

const gists = (all, criterion, who) => [...Map.groupBy(all.filter((one) => one.criterion === criterion), (one) => one[who])];

// An adjudicator may have labelled the item before, and the two answers must not run together.
const signed = (label) => (label.kind === "adjudicated" ? { ...label, reviewer: `${label.reviewer}, adjudicating` } : label);

// The first step on which the labels differ, or else the first that one of them fails.
export function disputedStep(labels, criterion) {
  const onSteps = gists(labels.filter((one) => one.step !== null), criterion, "step").sort(([a], [b]) => a - b);
  const differ = ([, all]) => new Set(all.map((one) => one.verdict).filter((verdict) => verdict !== "unknown")).size > 1;
  return (onSteps.find(differ) ?? onSteps.find(([, all]) => all.some((one) => one.verdict === "fail")))?.[0];
}

export function drawOthers(labels, criterion) {
  return gists(labels.map(signed), criterion, "reviewer").map(([name, answers]) => el(
    "div.judgement.label.standard",
    null,
    el("b", null, `${name}: ${gist(answers)}`),
    answers.some((one) => one.swapped && (one.note || one.tags.length)) &&
      el("p.warning", null, "They saw the sides swapped. In these words, A means the attempt that is B here, and B means A."),
    prose(answers.flatMap((one) => [one.note, ...one.tags]).filter(Boolean).join(" · ")),
  ));
}

// `drawRow` makes the button that changes one criterion's label, if there is a key left for it.
export function drawComparison({ verdicts, labels, scores, recorded }, { criteria, sitting, adjudicating }, drawRow, actions) {
  const mine = labels.filter((label) => label.reviewer === sitting.reviewer && (label.kind === "adjudicated") === adjudicating);
  const rows = criteria.map(({ id }, index) => {
    const own = gists(mine, id, "reviewer").map(([, answers]) => gist(answers))[0];
    const lines = [...gists(verdicts, id, "grader"), ...gists(labels.filter((label) => !mine.includes(label)).map(signed), id, "reviewer")].map(([name, answers]) =>
      el("div", null, el("span.quiet", null, `${name}: `), gist(answers), own && gist(answers) !== own && [" ", el("span.badge.unknown", null, "≠ differs")]),
    );
    return drawRow(index, el("b", null, id), el("div", null, `You: ${own ?? "no label"}`), lines.length ? lines : el("div.quiet", null, "Not graded."));
  });
  return [
    el("h3.question", null, "Your labels beside the graders'"),
    el("p.quiet.standard", null, `Press a number to change a label. Recorded score: ${scores.map((score) => score ?? "none").join(" and ")}.`),
    rows,
    drawVerdicts(verdicts.filter((one) => one.step === null && criteria.some(({ id }) => id === one.criterion)), actions),
    recorded.map(drawRecorded),
  ];
}
