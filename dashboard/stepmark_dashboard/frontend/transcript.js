// One scrolling conversation, under its task and final answer, with a strip that maps it.
import { code, drawCall, long, markdown, prose, withImages, withoutColours } from "./content.js";
import { el, folded, highlight } from "./dom.js";
import { drawLabel, drawVerdict } from "./judgements.js";

const { requestAnimationFrame } = globalThis;
const ROLES = { system: "System", user: "User", agent: "Agent" };
const KINDS = { injected: "added by the harness", compaction: "compaction", stray_result: "tool output with no call" };

function drawStep(step, doc, subagents) {
  const facts = [step.speaker, KINDS[step.kind], step.input_tokens !== null && `${step.input_tokens.toLocaleString("en")} tokens in`];
  const isQuiet = step.role === "system" || step.kind === "injected";
  const draw = step.role === "agent" ? markdown : prose;
  const stored = el("div");
  const showStored = () => stored.replaceChildren(...(stored.firstChild ? [] : [code(JSON.stringify(step, null, 2))]));
  return el(
    "div.turn",
    null,
    el(
      "header",
      null,
      el("b", null, `${step.n} · ${ROLES[step.role]}`),
      step.inherited && el("span.badge", { title: "Copied from another transcript, where it is counted and graded." }, "inherited"),
      step.kind === "abandoned" && el("span.badge.unknown", { title: "The user later rewound the conversation to before this step." }, "abandoned"),
      el("span.quiet", null, facts.filter(Boolean).join(" · ")),
      el("button.link.json", { onclick: showStored }, "JSON"),
    ),
    stored,
    step.reasoning && folded("Reasoning, hidden from graders", () => prose(step.reasoning)),
    withImages(withoutColours(step.text), doc.images, (text) => long(text, draw, isQuiet ? 3 : 24)),
    step.raw.map((block) => folded("A block of an unknown type", () => code(block))),
    step.calls.map((call) => {
      const subagent = subagents.find((one) => call.subagent && one.source_id === call.subagent);
      return [drawCall(call, doc.images), subagent && drawSubagent(subagent, subagents)];
    }),
  );
}

function drawSubagent(doc, subagents) {
  const errors = doc.steps.flatMap((step) => step.calls).filter((call) => call.error).length;
  const title = [`Sub-agent: ${doc.steps.length} steps `, errors > 0 && el("span.badge.fail", null, `✕ ${errors} failed`)];
  return folded(title, () => el("div.subagent", null, doc.steps.map((step) => drawStep(step, doc, subagents))));
}

// The steps, and those of every sub-agent below them.
function withSubagents(steps, subagents) {
  const all = new Set(steps);
  for (const step of all) {
    for (const call of step.calls) subagents.find((one) => call.subagent && one.source_id === call.subagent)?.steps.forEach((below) => all.add(below));
  }
  return [...all];
}

function drawStrip(doc, isFailed, jump) {
  const most = doc.steps.reduce((top, step) => Math.max(top, step.input_tokens ?? 0), 0);
  const cells = doc.steps.map((step) => {
    const hasError = withSubagents([step], doc.subagents).some((one) => one.calls.some((call) => call.error));
    const title = [`Step ${step.n}`, hasError && "tool error", isFailed(step.n) && "failed", step.input_tokens && `${step.input_tokens} tokens in`];
    const kind = isFailed(step.n) ? ".judged" : hasError ? ".error" : "";
    const cell = el(`div.${step.role}${kind}`, { title: title.filter(Boolean).join(", "), onclick: () => jump(step.n) });
    cell.style.setProperty("--fill", `${step.role === "agent" ? (most ? 15 + (85 * step.input_tokens) / most : 50) : 8}%`);
    return cell;
  });
  return el(`div.strip${cells.length > 150 ? ".dense" : ""}`, null, cells);
}

function drawSearch(find, jump) {
  const status = el("span.quiet");
  let place = -1;
  const input = el("input", { type: "search", placeholder: "Find in transcript", ariaLabel: "Find in transcript" });
  input.oninput = () => ((place = -1), (status.textContent = ""));
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || !input.value) return;
    const hits = find(input.value);
    place = (place + 1) % (hits.length || 1);
    status.textContent = hits.length ? `${place + 1} of ${hits.length}` : "Not found";
    if (hits.length) jump(hits[place], input.value);
  };
  return el("div.search", null, input, status);
}

// `jump` selects a step, scrolls to it and marks a passage in it. `find` gives the places to jump to for some words.
export function drawTranscript(doc, { verdicts = [], labels = [], showPrompt, onSelect = () => {} } = {}) {
  let selected = null;
  const select = (n) => {
    rows[selected - 1]?.classList.remove("selected");
    rows[(selected = n) - 1]?.classList.add("selected");
    onSelect(n);
  };
  const jump = (n, passage) => {
    const row = rows[n - 1];
    if (!row) return;
    if (n <= doc.steps.length) select(n);
    // A sub-agent's steps exist only once it is unfolded, and can hold more sub-agents.
    for (let depth = 0; passage && depth <= doc.subagents.length; depth++) {
      for (const part of row.querySelectorAll(".turn > details:not([open])")) part.unfold();
    }
    if (passage) for (const part of row.firstChild.querySelectorAll(".long")) part.unfold();
    const range = passage && highlight(row.firstChild, passage);
    // Steps off screen have estimated heights, so scroll again once the neighbours are laid out.
    const scroll = () => {
      const top = (range || row).getBoundingClientRect().top - list.getBoundingClientRect().top;
      list.scrollTop += top - (range ? Math.min(120, range.getBoundingClientRect().top - row.getBoundingClientRect().top) : 0);
    };
    scroll();
    requestAnimationFrame(() => requestAnimationFrame(scroll));
  };

  const [graded, labelled] = [verdicts, labels].map((all) => Map.groupBy(all, (one) => one.step));
  const of = (n) => [...(graded.get(n) ?? []), ...(labelled.get(n) ?? [])];
  const hasAside = [...verdicts, ...labels].some((one) => one.step !== null);
  const rows = doc.steps.map((step) =>
    el(
      `section.step.${step.role}`,
      { onclick: (event) => event.target.closest("button") || select(step.n) },
      drawStep(step, doc, doc.subagents),
      hasAside && el("aside", null, (graded.get(step.n) ?? []).map((one) => drawVerdict(one, { jump, showPrompt })), (labelled.get(step.n) ?? []).map(drawLabel)),
    ),
  );
  const started = new Set([doc, ...doc.subagents].flatMap((one) => one.steps.flatMap((step) => step.calls.map((call) => call.subagent))));
  const unplaced = doc.subagents.filter((one) => !started.has(one.source_id));
  rows.push(...unplaced.map((one) => el("div.turn", null, drawSubagent(one, doc.subagents))));
  const list = el(`div.steps${hasAside ? ".with-aside" : ""}`, null, rows);
  const find = (words) => {
    const texts = (step) => [step.text, step.reasoning, ...step.calls.flatMap((call) => [call.tool, call.arguments, call.result ?? ""])];
    const has = (steps) => withSubagents(steps, doc.subagents).flatMap(texts).some((text) => text.toLowerCase().includes(words.toLowerCase()));
    return [...doc.steps.map((step) => [step]), ...unplaced.map((one) => one.steps)].flatMap((steps, index) => (has(steps) ? [index + 1] : []));
  };

  const request = doc.steps.find((step) => step.role === "user" && step.kind === "message" && step.text);
  const last = doc.steps.findLast((step) => step.role === "agent");
  const answer = doc.steps.findLast((step) => step.role === "agent" && step.text);
  const pin = (title, step, absent) =>
    el("button.pin", { onclick: () => step && jump(step.n) }, el("b", null, title), el("span", null, step ? step.text.slice(0, 600).replace(/\*\*|^#+ /gm, "") : absent));
  const node = el(
    "div.transcript",
    null,
    el("div.pins", null, pin("Task", request, doc.task ?? "Not recorded"), pin(answer === last && !last?.calls.length ? "Final answer" : "Last words", answer, "The agent only made calls.")),
    el("div.tools", null, drawStrip(doc, (n) => of(n).some((one) => one.verdict === "fail"), jump), drawSearch(find, jump)),
    list,
  );
  node.dataset.id = doc.id;
  return { node, jump, find, list };
}
