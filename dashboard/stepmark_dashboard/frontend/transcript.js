// One scrolling conversation, under its task and final answer, with a strip that maps it.
import { drawChanges, drawEdits } from "./changes.js";
import { brief, code, drawCall, long, markdown, prose, withImages, withoutColours } from "./content.js";
import { el, folded, highlight } from "./dom.js";
import { drawFind, foldsOf, markHit, unfold } from "./find.js";
import { afterPreamble, openingLine, requestIn } from "./gist.js";
import { drawLabel, drawVerdicts } from "./judgements.js";
import { readersPlace, scrollTo } from "./scrolling.js";
import { drawStrip } from "./strip.js";

const ROLES = { system: "System", user: "User", agent: "Agent" };
const KINDS = { injected: "added by the harness", compaction: "compaction", stray_result: "tool output with no call" };

const startedBy = (call, subagents) => subagents.find((one) => call.subagent && one.source_id === call.subagent);

const drawPrompt = (text) => brief(text, () => [openingLine(text)], () => prose(text));

function drawText(text, { role, kind }) {
  if (role === "system" || kind === "injected") return drawPrompt(text);
  if (role === "agent") return long(text, markdown, 24);
  const [preamble, rest] = afterPreamble(text);
  return [preamble && drawPrompt(preamble), long(rest, prose, 24)];
}

function drawStep(step, doc, subagents, ends = []) {
  const facts = [step.speaker, KINDS[step.kind], step.input_tokens !== null && `${step.input_tokens.toLocaleString("en")} tokens in`];
  const stored = el("div.stored");
  const showStored = () => stored.replaceChildren(...(stored.firstChild ? [] : [code(JSON.stringify(step, null, 2))]));
  return el(
    "div.turn",
    { step, name: `${doc.id} ${step.n}` },
    el(
      "header",
      null,
      el("b", null, `${step.n} · ${doc.is_side_call && step.role === "agent" ? "Model" : ROLES[step.role]}`),
      doc.source_id !== undefined && el("span.badge", { title: doc.source_id ?? "" }, doc.is_side_call ? "side call" : "sub-agent"),
      step.inherited && el("span.badge", { title: "Copied from another transcript, where it is counted and graded." }, "inherited"),
      step.kind === "abandoned" && el("span.badge.unknown", { title: "The user later rewound the conversation to before this step." }, "abandoned"),
      ends.length > 0 && el("span.badge.unknown", null, `The mistake ${ends.join(", and ")}`),
      el("span.quiet", null, facts.filter(Boolean).join(" · ")),
      el("button.link.json", { onclick: showStored }, "JSON"),
    ),
    stored,
    step.reasoning && folded("Reasoning, hidden from graders", () => prose(step.reasoning)),
    withImages(withoutColours(step.text), doc.images, (text) => drawText(text, step)),
    step.raw.map((block) => folded("A block of an unknown type", () => code(block))),
    step.calls.map((call) => {
      const subagent = startedBy(call, subagents);
      return [drawCall(call, doc.images, drawEdits(call, step, doc)), subagent && drawSubagent(subagent, subagents)];
    }),
  );
}

function drawSubagent(doc, subagents) {
  const errors = doc.steps.flatMap((step) => step.calls).filter((call) => call.error).length;
  const name = doc.is_side_call ? "Side call, hidden from graders" : "Sub-agent";
  const title = [`${name}: ${doc.steps.length} steps `, errors > 0 && el("span.badge.fail", null, `✕ ${errors} failed`)];
  const details = folded(title, () => el("div.subagent", null, doc.steps.map((step) => drawStep(step, doc, subagents))));
  return Object.assign(details, { className: "below", doc });
}

// Every step in reading order, with the row of the list that holds it and the sub-agents that lead down to it.
// A sub-agent that no call started is `unplaced`, and has a row of its own after the last step.
function placesOf(doc) {
  const places = [];
  const reached = new Set();
  const visit = (owner, step, row, path) => {
    places.push({ owner, step, row, path });
    for (const call of step.calls) enter(startedBy(call, doc.subagents), row, path);
  };
  const enter = (subagent, row, path) => {
    if (!subagent || reached.has(subagent)) return;
    reached.add(subagent);
    for (const step of subagent.steps) visit(subagent, step, row, [...path, subagent]);
  };
  doc.steps.forEach((step, row) => visit(doc, step, row, []));
  const unplaced = [];
  const started = new Set(doc.subagents.flatMap((one) => one.steps.flatMap((step) => step.calls.map((call) => call.subagent))));
  for (const subagent of doc.subagents.toSorted((a, b) => started.has(a.source_id) - started.has(b.source_id))) {
    if (!reached.has(subagent)) enter(subagent, doc.steps.length + unplaced.push(subagent) - 1, []);
  }
  return { places, unplaced };
}

// An address names a `step` of the sub-agent `agent` or of the transcript itself, and perhaps one `call` of it, from 1.
// `open` goes to the earliest of some addresses, and to a hit of some words. `jump` marks a passage in a step.
export function drawTranscript(doc, { verdicts = [], labels = [], diagnoses = [], showPrompt, onSelect = () => {}, onPane = () => {} } = {}) {
  const { places, unplaced } = placesOf(doc);
  const placeAt = ({ agent, step }) => places.find((place) => place.owner.id === (agent ?? doc.id) && place.step.n === step);
  const addressOf = ({ owner, step }, call) => ({ agent: owner === doc ? undefined : owner.id, step: step.n, call });
  // A sub-agent's steps exist only once it is unfolded.
  const turnOf = ({ step, row, path }) => {
    for (const subagent of path) [...rows[row].querySelectorAll(".below")].find((one) => one.doc === subagent).unfold();
    return [...rows[row].querySelectorAll(".turn")].find((turn) => turn.step === step);
  };
  let selected = null;
  const select = (place, call, part) => {
    selected = addressOf(place, call);
    strip.select(place.row);
    for (const one of list.querySelectorAll(".selected")) one.classList.remove("selected");
    for (const one of [rows[place.row], part]) one?.classList.add("selected");
    onSelect(selected, doc.steps[place.row]?.n ?? null);
  };
  const point = (place, call) => {
    const turn = turnOf(place);
    const frame = place.path.length ? turn : rows[place.row];
    const card = turn.querySelectorAll(":scope > .call")[call - 1];
    select(place, card && call, card ?? frame);
    return { turn, frame, card };
  };
  const show = (place, { call, marking } = {}) => {
    if (!place) return;
    showChanges(false);
    const { turn, frame, card } = point(place, call);
    scrollTo(list, rows[place.row], frame, marking?.(turn) ?? card?.querySelector(".result") ?? card ?? frame);
  };
  const go = (address) => show(placeAt(address), address);
  const jump = (step, passage, agent) => show(placeAt({ step, agent }), { marking: (turn) => (passage ? highlight(unfold(turn), passage) : null) });
  const onclick = (event) => {
    const step = (event.target.closest(".turn") ?? event.currentTarget.firstChild).step;
    const place = places.find((one) => one.step === step);
    if (place && !event.target.closest("button")) select(place, undefined, place.path.length ? event.target.closest(".turn") : null);
  };

  const [graded, labelled] = [verdicts, labels].map((all) => Map.groupBy(all, (one) => one.step));
  const of = (n) => [...(graded.get(n) ?? []), ...(labelled.get(n) ?? [])];
  const hasAside = [...verdicts, ...labels].some((one) => one.step !== null);
  // From where a diagnosed mistake began to where it took effect.
  const isAstray = (n) => diagnoses.some(({ origin, step }) => origin && origin <= n && n <= step);
  const endsOf = (n) => [diagnoses.some((one) => one.origin === n) && "began here", diagnoses.some((one) => one.origin && one.step === n) && "took effect here"];
  const rows = doc.steps.map((step) =>
    el(
      `section.step.${step.role}${isAstray(step.n) ? ".astray" : ""}`,
      { onclick },
      drawStep(step, doc, doc.subagents, endsOf(step.n).filter(Boolean)),
      hasAside && el("aside", null, drawVerdicts(graded.get(step.n) ?? [], { jump, showPrompt }), (labelled.get(step.n) ?? []).map(drawLabel)),
    ),
  );
  rows.push(...unplaced.map((one) => el("div.turn", { onclick, name: one.id }, drawSubagent(one, doc.subagents))));
  const list = el(`div.steps${hasAside ? ".with-aside" : ""}`, null, rows);

  const failing = Map.groupBy(places.filter(({ step }) => step.calls.some((call) => call.error)), (place) => place.row);
  const errorIn = (step) => {
    const place = failing.get(step.n - 1)?.[0];
    return place && addressOf(place, place.step.calls.findIndex((call) => call.error) + 1);
  };
  const toEdit = ({ edited, ...address }) => {
    const editIn = (turn) => [...turn.querySelectorAll(":scope > .call .edit")].findLast((edit) => edit.querySelector(".path").textContent === edited);
    show(placeAt(address), { ...address, marking: editIn });
  };
  const changes = drawChanges(doc, toEdit);
  const tabs = changes && ["Steps", `Changes (${changes.count.toLocaleString("en")})`].map((title, index) =>
    el("button", { role: "tab", ariaSelected: !index, onclick: () => showChanges(index === 1) }, title),
  );
  if (changes) changes.node.inert = true;
  const isOnChanges = () => list.inert;
  const showChanges = (isWanted) => {
    if (!changes || isWanted === isOnChanges()) return;
    if (isWanted) changes.fill();
    [list.inert, changes.node.inert] = [isWanted, !isWanted];
    [tabs[0].ariaSelected, tabs[1].ariaSelected] = [!isWanted, isWanted];
    onPane(isWanted);
  };
  const strip = drawStrip(doc, { isFailed: (n) => of(n).some((one) => one.verdict === "fail"), isAstray, errorIn, go });
  const search = drawFind(
    places,
    ({ step, owner }) => drawStep(step, owner, []),
    ({ place, words, nth }) => show(place, { marking: (turn) => markHit(turn, words, nth) }),
  );
  const open = (addresses, words) => {
    const [first] = addresses.filter(placeAt).sort((a, b) => places.indexOf(placeAt(a)) - places.indexOf(placeAt(b)));
    const isFound = words && search.start(words, (place) => !first || place === placeAt(first));
    if (!isFound) first ? go(first) : toRequest();
  };

  // Open the selected step's folds, or with none selected all of them. If they are open already, close them.
  const toggleFolds = () => {
    const turns = selected ? [turnOf(placeAt(selected))] : rows.map((row) => row.firstChild);
    const folds = turns.flatMap((turn) => foldsOf(turn, ".brief, .long"));
    const isOpen = folds.every((fold) => fold.open);
    for (const fold of folds) isOpen ? (fold.open = !fold.matches(".brief")) : fold.unfold();
  };

  // Swap this in for a drawing of the same transcript as it was, and leave the reader where they are.
  const takeOver = (old) => {
    const restore = readersPlace(old.list);
    const wasFinding = old.search.input.matches(":focus");
    const inChanges = old.isOnChanges() && old.changes.place();
    old.node.replaceWith(node);
    if (inChanges) showChanges(true), changes?.resume(inChanges);
    const hit = search.resume(old.search);
    if (old.selected() && placeAt(old.selected())) point(placeAt(old.selected()), old.selected().call);
    if (hit) markHit(turnOf(hit.place), hit.words, hit.nth);
    if (wasFinding) search.input.focus();
    restore(list);
  };

  const request = requestIn(doc.steps);
  const toRequest = () => {
    const row = rows[doc.steps.indexOf(request.step)];
    if (row) scrollTo(list, row, row, row);
  };
  const last = doc.steps.findLast((step) => step.role === "agent");
  const answer = doc.steps.findLast((step) => step.role === "agent" && step.text);
  const pin = (title, step, text) =>
    el("button.pin", { onclick: () => step && jump(step.n) }, el("b", null, title), el("span", null, text.slice(0, 600).replace(/\*\*|^#+ /gm, "")));
  const node = el(
    "div.transcript",
    null,
    el("div.pins", null, pin("Task", request.step, request.text ?? doc.task ?? "Not recorded"), pin(answer === last && !last?.calls.length ? "Final answer" : "Last words", answer, answer?.text ?? "The agent only made calls.")),
    [doc, ...doc.subagents].some((one) => one.content_lost) &&
      el("div.lost", null, el("span.badge.unknown", null, "Content lost"), " Part of this transcript was lost in tracing. A gap in it is not the agent's doing."),
    el("div.tools", null, strip.node, changes ? el("div.switches", null, search.node, el("div.tabs", { role: "tablist" }, tabs)) : search.node),
    changes ? el("div.panes", null, list, changes.node) : list,
  );
  node.dataset.id = doc.id;
  const pane = () => (isOnChanges() ? changes.node : list);
  return { node, open, jump, list, search, selected: () => selected, toRequest, toggleFolds, takeOver, changes, showChanges, isOnChanges, pane };
}
