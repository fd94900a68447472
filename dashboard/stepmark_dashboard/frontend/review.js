// The Review page's component. Each answer names the item that was on screen, and stays in an outbox
// until the server says that it is saved, so that no speed of typing can lose or misplace one.
import { prose } from "./content.js";
import { el, mounted, seenIds } from "./dom.js";
import { drawVerdict, failsFirst, SIGNS } from "./judgements.js";
import { drawTranscript } from "./transcript.js";

const { document } = globalThis;
const KEYS = { pass: "p", fail: "f", unknown: "u", a: "a", b: "b", tie: "s" };
const TITLES = { pass: "Pass", fail: "Fail", unknown: "Unknown", a: "A is better", b: "B is better", tie: "Same" };

// An item's transcript, or a pair's two side by side.
function drawItem(docs, options) {
  const drawn = docs.map((doc) => drawTranscript(doc, docs.length === 1 ? options : {}));
  const sides = drawn.map(({ node }, index) => el("div.main", null, el("b", null, `Attempt ${"AB"[index]}`), node));
  return { node: docs.length === 1 ? drawn[0].node : el("div.attempts", null, sides), jump: drawn[0].jump, lists: drawn.map((one) => one.list) };
}

// One reviewer's or grader's answer to a criterion, in a word or two. For steps it is the first that failed.
function gist(answers) {
  const failed = answers.filter((one) => one.step !== null && one.verdict === "fail").map((one) => one.step);
  if (failed.length) return `first bad step ${Math.min(...failed)}`;
  const said = [...new Set(answers.map((one) => one.verdict ?? "unscored"))].join(", ");
  return answers[0].step !== null && said === "pass" ? "no bad step" : said;
}

const gists = (all, criterion, who) => [...Map.groupBy(all.filter((one) => one.criterion === criterion), (one) => one[who])];

class Session {
  client = Math.random().toString(36).slice(2);
  sent = 0;
  outbox = [];
  known = new Map();
  step = null;
  // The note and tags of each question, so that they stay with it through a deferral, an undo or a change.
  drafts = new Map();
  // The criterion that is being answered again, after its verdicts were seen.
  changing = null;

  constructor(root) {
    this.root = root;
    this.note = el("textarea", { placeholder: "Note (N)", ariaLabel: "Note", rows: 2, maxLength: 10000 });
    this.tags = el("input", { placeholder: "Failure tags, with commas (T)", ariaLabel: "Failure tags", maxLength: 500 });
    this.note.onblur = this.tags.onblur = () => this.item || this.draw();
    this.question = el("div");
    this.footer = el("div.footer");
    this.main = el("div.main");
    root.append(this.main, el("div.panel", null, this.question, this.note, this.tags, this.footer));
  }

  update(data, setStateValue, setTriggerValue) {
    Object.assign(this, { data, setStateValue, setTriggerValue });
    this.outbox = this.outbox.filter((event) => event.n > (data.saved[this.client] ?? 0));
    this.known = new Map(data.items.map((item) => [item.key, item.docs ? item : this.known.get(item.key)]).filter(([, item]) => item));
    if (this.known.size < data.items.length) this.report();
    this.draw();
    if (this.outbox.length) return;
    const clicked = this.clicked;
    this.clicked = null;
    clicked?.click();
  }

  // Leaving the page or the queue would drop the answers that are still on their way, so a click waits for them.
  holdClick(event) {
    if (!this.outbox.length || event.composedPath().includes(this.root)) return;
    event.preventDefault();
    event.stopPropagation();
    this.clicked = event.target.closest("a, button, [role=option]");
  }

  get revealed() {
    return this.outbox.some((event) => event.type === "hide" || event.type === "undo") ? null : this.data.revealed;
  }

  // The server's items, less what is already answered here. After an undo only the server knows what is next.
  current() {
    if (this.outbox.some((event) => event.type === "undo" || event.type === "reveal")) return null;
    const criterion = (id) => this.data.criteria.find((one) => one.id === id);
    if (this.revealed) return this.changing && { ...this.revealed, criterion: criterion(this.changing) };
    for (const { key, criteria } of this.data.items) {
      const events = this.outbox.filter((event) => event.item === key);
      const ask = criteria.find((id) => !events.some((event) => event.type === "defer" || event.criterion === id));
      if (ask) return this.known.has(key) ? { ...this.known.get(key), criterion: criterion(ask) } : null;
    }
    return null;
  }

  report() {
    this.setStateValue("outbox", { client: this.client, events: [...this.outbox], have: [...this.known.keys()] });
  }

  send(event) {
    this.outbox.push(Object.assign(event, { n: ++this.sent }));
    this.changing = null;
    this.draw();
    if (!this.revealed) event.next = this.item?.key;
    this.report();
  }

  agentSteps() {
    return this.item.docs[0].steps.filter((step) => step.role === "agent").map((step) => step.n);
  }

  answer(verdict) {
    const { key, docs, criterion } = this.item;
    const needsStep = criterion.level === "step" && verdict !== "pass";
    const step = this.agentSteps().includes(this.step) ? this.step : verdict === "unknown" ? this.agentSteps()[0] : null;
    if (needsStep && !step) return this.draw("Pick one of the agent's steps first, with J and K or a click.");
    const tags = this.tags.value.split(",").map((tag) => tag.trim()).filter(Boolean);
    const seen = docs.some((doc) => seenIds().includes(doc.id));
    this.send({ type: "answer", item: key, criterion: criterion.id, verdict, step: needsStep ? step : null, note: this.note.value.trim(), tags, seen });
  }

  move(by) {
    const steps = this.agentSteps();
    const next = by > 0 ? steps.find((n) => n > (this.step ?? 0)) : steps.findLast((n) => n < (this.step ?? Infinity));
    if (next) this.view.jump(next);
  }

  // [key, title, meaning, action] for each answer, or for each label that can be changed.
  answers() {
    if (!this.item) {
      const change = (id) => () => ((this.changing = id), this.draw());
      return this.revealed ? this.data.criteria.slice(0, 9).map(({ id }, index) => [`${index + 1}`, id, "", change(id)]) : [];
    }
    const { criterion } = this.item;
    const titles = criterion.level === "step" ? { pass: "No bad step", fail: `First bad step${this.step ? `: ${this.step}` : ""}` } : {};
    const isTyped = criterion.answers.every(([value]) => value in KEYS || /^\d$/.test(value));
    return criterion.answers.map(([value, meaning], index) => [
      KEYS[value] ?? (isTyped ? value : "1234567890"[index] ?? ""),
      `${SIGNS[value] ?? ""} ${titles[value] ?? TITLES[value] ?? value}`.trim(),
      meaning,
      () => this.answer(value),
    ]);
  }

  commands() {
    const moves = this.item?.docs.length === 1 ? [["j", "Next step", () => this.move(1)], ["k", "Previous", () => this.move(-1)]] : [];
    if (this.revealed) return [...moves, ["r", "Back to the queue", () => this.send({ type: "hide" })]];
    const canReveal = this.data.last || this.outbox.some((event) => event.type === "answer");
    return [
      ...moves,
      this.item && ["d", "Defer", () => this.send({ type: "defer", item: this.item.key })],
      ["z", "Undo", () => this.send({ type: "undo" })],
      canReveal && ["r", "Graders on your last", () => this.send({ type: "reveal" })],
    ].filter(Boolean);
  }

  press(event) {
    const target = event.composedPath()[0];
    if (target === this.note || target === this.tags) {
      if (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey)) event.preventDefault(), target.blur();
      return event.stopPropagation();
    }
    if (event.key === "Escape" && this.root.contains(target)) return target.blur();
    if (target.matches?.("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (document.querySelector("[role=dialog]")) return;
    const actions = Object.fromEntries([...this.answers(), ...this.commands()].map((row) => [row[0], row.at(-1)]));
    const scroll = (by) => () => this.view?.lists.forEach((list) => list.scrollBy(0, by));
    const find = () => this.main.querySelector("input[type=search]")?.focus();
    // The box takes the keys even with no question on screen, or the note's letters would be read as answers.
    const write = (box) => () => Object.assign(box, { hidden: false }).focus();
    Object.assign(actions, { n: write(this.note), t: write(this.tags), "/": find });
    Object.assign(actions, { arrowdown: scroll(90), arrowup: scroll(-90), " ": scroll(event.shiftKey ? -400 : 400) });
    const key = event.key.toLowerCase();
    if (!Object.hasOwn(actions, key)) return;
    // Streamlit has its own uses for some of these keys.
    event.preventDefault();
    event.stopPropagation();
    // A key that is held down must not label a run of unseen transcripts.
    if (!event.repeat || ["j", "k", "arrowdown", "arrowup", " "].includes(key)) actions[key]();
  }

  drawMain() {
    const subject = this.revealed ?? this.item;
    const isWaiting = this.outbox.length || this.data.items.length;
    const shown = subject ? `${subject.key} ${subject === this.revealed}` : isWaiting ? "waiting" : `done ${this.data.done}`;
    if (shown === this.shown) return;
    Object.assign(this, { shown, step: null });
    const onSelect = (n) => ((this.step = n), this.draw());
    this.showPrompt = (seq) => this.setTriggerValue("prompt", seq);
    this.view = subject && drawItem(subject.docs, { verdicts: subject.verdicts, labels: subject.labels, showPrompt: this.showPrompt, onSelect });
    const left = this.data.total - this.data.done;
    const rest = left
      ? `The other ${left} in this queue ${left === 1 ? "is" : "are"} open on other reviewers' screens. Reload later to check.`
      : "This queue is finished. The Calibration page shows how the graders compare with your labels.";
    this.main.replaceChildren(this.view?.node ?? el("p.rest", null, isWaiting ? "Saving…" : rest));
  }

  drawDraft() {
    const asked = this.item && `${this.item.key} ${this.item.criterion.id}`;
    if (asked !== this.asked) {
      if (this.asked) this.drafts.set(this.asked, [this.note.value, this.tags.value]);
      const own = this.changing && this.revealed?.labels.find((one) => one.reviewer === this.data.reviewer && one.criterion === this.changing && !one.implied);
      [this.note.value, this.tags.value] = own ? [own.note ?? "", own.tags.join(", ")] : this.drafts.get(asked) ?? ["", ""];
      this.asked = asked;
    }
    this.note.placeholder = asked ? "Note (N)" : "A note goes with an answer. Press Enter, then pick a label to change.";
    for (const box of [this.note, this.tags]) Object.assign(box, { readOnly: !asked, hidden: !asked && !box.matches(":focus") });
  }

  drawQuestion(button) {
    const { criterion, labels } = this.item;
    const others = this.data.adjudicating ? gists(labels, criterion.id, "reviewer") : [];
    const notes = (answers) => answers.flatMap((one) => [one.note, ...one.tags]).filter(Boolean).join(" · ");
    return [
      el("div.quiet", null, `${criterion.id} · question ${this.data.criteria.indexOf(criterion) + 1} of ${this.data.criteria.length}`),
      el("h3.question", null, criterion.question),
      criterion.standard.map((text) => el("p.quiet.standard", null, text)),
      this.changing && el("p.warning.standard", null, "You have seen the verdicts, so this label is recorded as not blind."),
      others.map(([name, answers]) => el("div.judgement.label.standard", null, el("b", null, `${name}: ${gist(answers)}`), prose(notes(answers)))),
      this.answers().map(([key, title, meaning, action]) => button("answer", key, action, el("b", null, title), meaning && el("span.quiet", null, ` ${meaning}`))),
    ];
  }

  drawComparison(button) {
    const { reviewer, verdicts, labels, scores } = this.revealed;
    const mine = labels.filter((label) => label.reviewer === reviewer);
    const rows = this.answers().map(([key, id, , action]) => {
      const own = gists(mine, id, "reviewer").map(([, answers]) => gist(answers))[0];
      const lines = [...gists(verdicts, id, "grader"), ...gists(labels.filter((label) => !mine.includes(label)), id, "reviewer")].map(([name, answers]) =>
        el("div", null, el("span.quiet", null, `${name}: `), gist(answers), own && gist(answers) !== own && [" ", el("span.badge.unknown", null, "≠ differs")]),
      );
      return button("answer", key, action, el("b", null, id), el("div", null, `You: ${own ?? "no label"}`), lines.length ? lines : el("div.quiet", null, "Not graded."));
    });
    return [
      el("h3.question", null, "Your labels beside the graders'"),
      el("p.quiet.standard", null, `Press a number to change a label. Recorded score: ${scores.map((score) => score ?? "none").join(" and ")}.`),
      rows,
      failsFirst(verdicts.filter((one) => one.step === null && this.data.criteria.some(({ id }) => id === one.criterion)))
        .map((verdict) => el("div.standard", null, drawVerdict(verdict, { jump: this.view.jump, showPrompt: this.showPrompt }))),
    ];
  }

  draw(warning = this.data.problem) {
    this.item = this.current();
    this.drawMain();
    const state = { transcript: this.item?.key ?? "", criterion: this.item?.criterion.id ?? "", revealed: this.revealed?.key ?? "" };
    Object.assign(this.root.dataset, state, { unsaved: this.outbox.length });
    this.drawDraft();
    const button = (kind, key, onclick, ...children) => el(`button.${kind}`, { onclick }, el("kbd", null, key.toUpperCase()), el("span", null, children));
    const { done, total, adjudicating } = this.data;
    const count = `${done.toLocaleString("en")} of ${total.toLocaleString("en")} ${adjudicating ? "conflicts settled" : "done"}`;
    this.question.replaceChildren(el(
      "div",
      null,
      el("div.quiet.progress", null, el("span", null, count), el("span", null, this.outbox.length ? "Saving…" : "Saved")),
      el("progress", { value: done, max: total || 1 }),
      warning && el("p.warning.standard", { role: "alert" }, warning),
      this.item ? this.drawQuestion(button) : this.revealed && this.drawComparison(button),
    ));
    this.footer.replaceChildren(...this.commands().map(([key, title, action]) => button("command", key, action, title)));
  }
}

export default function ({ data, parentElement, setStateValue, setTriggerValue }) {
  const isNew = !parentElement.stepmark;
  const session = mounted(parentElement, (root) => new Session(root));
  // Take the focus from the box that the reviewer has just filled in, or the first keys would go there.
  if (isNew) document.activeElement?.blur();
  document.cookie = `stepmark_reviewer=${encodeURIComponent(data.reviewer)}; path=/; max-age=31536000; samesite=lax`;
  session.update(data, setStateValue, setTriggerValue);
  session.listening?.abort();
  const { signal } = (session.listening = new AbortController());
  addEventListener("keydown", (event) => session.press(event), { signal, capture: true });
  addEventListener("click", (event) => session.holdClick(event), { signal, capture: true });
  addEventListener("beforeunload", (event) => session.outbox.length && event.preventDefault(), { signal });
  return () => session.listening.abort();
}
