// The Review page's component. Each answer names the item that was on screen and goes into the outbox at once,
// so that no speed of typing can lose or misplace one.
import { prose } from "./content.js";
import { el, mounted } from "./dom.js";
import { drawRecorded, drawVerdict, failsFirst, SIGNS } from "./judgements.js";
import * as outbox from "./outbox.js";
import { seenIds } from "./seen.js";
import { standing } from "./standing.js";
import { drawTranscript } from "./transcript.js";

const { document } = globalThis;
const LATE_MS = 3000;
const TYPED = "stepmark-typed";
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

// An adjudicator may have labelled the item before, and the two answers must not run together.
const signed = (label) => (label.kind === "adjudicated" ? { ...label, reviewer: `${label.reviewer}, adjudicating` } : label);

const tagsOf = (text) => text.toWellFormed().split(",").map((tag) => tag.trim()).filter(Boolean);

// The browser completes the whole box, so each offer starts with the tags that are typed already.
function completions(text, known) {
  const typed = text.match(/^(.*,\s*)?/)[0];
  const begun = text.slice(typed.length).toLowerCase();
  return known.filter((tag) => tag.toLowerCase().includes(begun)).map((tag) => el("option", { value: typed + tag }));
}

class Session {
  known = new Map();
  step = null;
  // The note and tags of each question, so that they stay with it through a deferral, an undo or a change.
  drafts = new Map();
  putOff = [];
  // The number of the report that asked for the verdicts, while they are wanted.
  revealing = null;
  // The criterion that is being answered again, after its verdicts were seen.
  changing = null;

  constructor(root, data) {
    this.root = root;
    this.unsaved = outbox.open(data.scope).filter((event) => event.key === data.key);
    for (const { item, answer, notes = {} } of this.unsaved) {
      const written = answer ? { [answer.criterion]: [answer.note, answer.tags] } : notes;
      for (const [id, [note, tags]] of Object.entries(written)) this.drafts.set(`${item} ${id}`, [note, tags.join(", ")]);
    }
    // What is being typed outlives a reload, though it is saved only with its answer.
    const [key, asked, typed] = JSON.parse(sessionStorage.getItem(TYPED) ?? "[]");
    if (key === data.key) this.drafts.set(asked, typed);
    root.oninput = () => sessionStorage.setItem(TYPED, JSON.stringify([data.key, this.asked, [this.note.value, this.tags.value]]));
    this.note = el("textarea", { placeholder: "Note (N)", ariaLabel: "Note", rows: 2, maxLength: 10000 });
    this.tags = el("input", { placeholder: "Failure tags, with commas (T)", ariaLabel: "Failure tags", maxLength: 500 });
    this.offered = el("datalist", { id: "tags" });
    this.tags.setAttribute("list", this.offered.id);
    this.tags.oninput = this.tags.onfocus = () => this.offered.replaceChildren(...completions(this.tags.value, this.data.tags));
    this.note.onblur = this.tags.onblur = () => this.asked || this.draw();
    this.progress = el("div");
    this.question = el("div.asking");
    this.footer = el("div.footer");
    this.main = el("div.main");
    root.classList.add("reviewing");
    root.append(this.main, el("div.panel", null, this.progress, this.question, this.note, this.tags, this.offered, this.footer));
  }

  update(data, setTriggerValue) {
    Object.assign(this, { data, setTriggerValue });
    this.unsaved = this.unsaved.filter((event) => !outbox.isSaved(event.n, data.saved));
    const hasNoneToReveal = this.revealing && outbox.isSaved(this.revealing, data.saved) && !data.revealed;
    if (hasNoneToReveal) this.revealing = null;
    for (const item of data.items) if (item.docs) this.known.set(item.key, item);
    // The last few are kept, so that an undo need not wait for the server.
    const { items, given } = standing(data, this.unsaved);
    const kept = new Set([...[...data.items, ...items].map((one) => one.key), ...given.slice(-10).map((one) => one.item)]);
    this.known = new Map([...this.known].filter(([key]) => kept.has(key)));
    this.draw(hasNoneToReveal ? "Answer every question on a transcript first. R then shows its verdicts." : null);
    if (data.items.some(({ key }) => !this.known.has(key))) this.report();
  }

  get revealed() {
    return this.revealing && outbox.isSaved(this.revealing, this.data.saved) ? this.data.revealed : null;
  }

  // The question that is being asked, whose transcript may still be on its way.
  current() {
    const [head] = this.standing.items;
    const [key, id] = this.revealing ? [this.revealed?.key, this.changing] : [head?.key, head?.criteria[0]];
    return key && id ? { key, criterion: this.data.criteria.find((one) => one.id === id) } : null;
  }

  report() {
    const { key } = this.data;
    const next = this.standing.items[0]?.key ?? null;
    return outbox.report({ key, next, have: [...this.known.keys()], put_off: this.putOff, revealing: Boolean(this.revealing) });
  }

  send(event) {
    outbox.add(Object.assign(event, { key: this.data.key, sitting: this.data.sitting, at: Date.now() }));
    this.unsaved.push(event);
    sessionStorage.removeItem(TYPED);
    this.changing = null;
    this.draw();
    this.report();
    setTimeout(() => this.drawProgress(), LATE_MS + 50);
  }

  reveal(isWanted) {
    Object.assign(this, { revealing: isWanted, changing: null });
    const n = this.report();
    this.revealing &&= n;
    this.draw();
  }

  draftOf(key, id) {
    if (`${key} ${id}` === this.asked) return [this.note.value, this.tags.value];
    const stored = this.data.notes.find((one) => one.item === key && one.criterion === id);
    return this.drafts.get(`${key} ${id}`) ?? [stored?.note ?? "", stored?.tags.join(", ") ?? ""];
  }

  written(key, id) {
    const [note, tags] = this.draftOf(key, id);
    return [note.toWellFormed().trim(), tagsOf(tags)];
  }

  defer() {
    const [{ key, criteria }] = this.standing.items;
    this.putOff = [...this.putOff.filter((one) => one !== key), key];
    this.send({ type: "defer", item: key, notes: Object.fromEntries(criteria.map((id) => [id, this.written(key, id)])) });
  }

  undo() {
    const last = this.standing.given.at(-1);
    if (!last) return this.draw("You have given no answer in this queue, so there is nothing to undo.");
    this.putOff = this.putOff.filter((key) => key !== last.item);
    this.send({ type: "undo", item: last.item, criterion: last.deferred ? null : last.criterion });
  }

  agentSteps() {
    return this.item.docs[0].steps.filter((step) => step.role === "agent").map((step) => step.n);
  }

  answer(verdict) {
    const { key, docs, criterion } = this.item;
    const needsStep = criterion.level === "step" && verdict !== "pass";
    const step = this.agentSteps().includes(this.step) ? this.step : verdict === "unknown" ? this.agentSteps()[0] : null;
    if (needsStep && !step) return this.draw("Pick one of the agent's steps first, with J and K or a click.");
    const [note, tags] = this.written(key, criterion.id);
    const seen = docs.some((doc) => seenIds().includes(doc.id));
    this.send({ type: "answer", item: key, answer: { item: key, criterion: criterion.id, verdict, step: needsStep ? step : null, note, tags, seen } });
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
    if (this.revealing) return [...moves, ["r", "Back to the queue", () => this.reveal(false)]];
    return [
      ...moves,
      this.item && ["d", "Defer", () => this.defer()],
      ["z", "Undo", () => this.undo()],
      this.standing.given.some((one) => !one.deferred) && ["r", "Graders on your last", () => this.reveal(true)],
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
    if (document.querySelector("[data-testid=stDialog]")) return;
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
    const isWaiting = this.unsaved.length || this.revealing || this.data.items.length;
    const shown = subject ? `${subject.key} ${subject === this.revealed}` : isWaiting ? "waiting" : `done ${this.data.done}`;
    if (shown === this.shown) return;
    Object.assign(this, { shown, step: null });
    const onSelect = (_, n) => ((this.step = n), this.draw());
    this.showPrompt = (seq) => this.setTriggerValue("prompt", seq);
    this.view = subject && drawItem(subject.docs, { verdicts: subject.verdicts, labels: subject.labels, showPrompt: this.showPrompt, onSelect });
    const left = this.data.total - this.data.done;
    const rest = left
      ? `The other ${left} in this queue ${left === 1 ? "is" : "are"} open on other reviewers' screens. Reload later to check.`
      : "This queue is finished. The Calibration page shows how the graders compare with your labels.";
    this.main.replaceChildren(this.view?.node ?? el("p.rest", null, isWaiting ? "Waiting for the server…" : rest));
  }

  drawDraft(question) {
    const asked = question && `${question.key} ${question.criterion.id}`;
    if (asked !== this.asked) {
      if (this.asked) this.drafts.set(this.asked, [this.note.value, this.tags.value]);
      [this.note.value, this.tags.value] = question ? this.draftOf(question.key, question.criterion.id) : ["", ""];
      this.asked = asked;
      this.question.scrollTop = 0;
    }
    this.note.placeholder = asked ? "Note (N)" : "A note goes with an answer. Press Enter, then pick a label to change.";
    for (const box of [this.note, this.tags]) Object.assign(box, { readOnly: !asked, hidden: !asked && !box.matches(":focus") });
  }

  drawQuestion(button) {
    const { criterion, labels, recorded } = this.item;
    const others = this.data.adjudicating ? gists(labels.map(signed), criterion.id, "reviewer") : [];
    const notes = (answers) => answers.flatMap((one) => [one.note, ...one.tags]).filter(Boolean).join(" · ");
    return [
      el("div.quiet", null, `${criterion.id} · question ${this.data.criteria.indexOf(criterion) + 1} of ${this.data.criteria.length}`),
      el("h3.question", null, criterion.question),
      criterion.standard.map((text) => el("p.quiet.standard", null, text)),
      this.changing && el("p.warning.standard", null, "You have seen the verdicts, so this label is recorded as not blind."),
      others.map(([name, answers]) => el("div.judgement.label.standard", null, el("b", null, `${name}: ${gist(answers)}`), prose(notes(answers)))),
      this.answers().map(([key, title, meaning, action]) => button("answer", key, action, el("b", null, title), meaning && el("span.quiet", null, ` ${meaning}`))),
      recorded?.map(drawRecorded),
    ];
  }

  drawComparison(button) {
    const { verdicts, labels, scores, recorded } = this.revealed;
    const { sitting, adjudicating } = this.data;
    const mine = labels.filter((label) => label.reviewer === sitting.reviewer && (label.kind === "adjudicated") === adjudicating);
    const rows = this.answers().map(([key, id, , action]) => {
      const own = gists(mine, id, "reviewer").map(([, answers]) => gist(answers))[0];
      const lines = [...gists(verdicts, id, "grader"), ...gists(labels.filter((label) => !mine.includes(label)).map(signed), id, "reviewer")].map(([name, answers]) =>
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
      recorded.map(drawRecorded),
    ];
  }

  drawProgress() {
    const { done, total, adjudicating } = this.data;
    const count = `${done.toLocaleString("en")} of ${total.toLocaleString("en")} ${adjudicating ? "conflicts settled" : "done"}`;
    const isLate = Date.now() - this.unsaved[0]?.at > LATE_MS;
    const late = `The server has not answered. This browser keeps what you do (${this.unsaved.length} so far), and sends it when the server is back.`;
    this.progress.replaceChildren(el(
      "div",
      null,
      el("div.quiet.progress", null, el("span", null, count), el("span", null, isLate ? "Not saved yet" : this.unsaved.length ? "Saving…" : "Saved")),
      el("progress", { value: done, max: total || 1 }),
      isLate && el("p.warning", { role: "alert" }, late),
    ));
  }

  draw(warning) {
    this.standing = standing(this.data, this.unsaved);
    const question = this.current();
    const subject = question && (this.revealed || this.known.get(question.key));
    this.item = subject ? { ...subject, ...question } : null;
    this.drawMain();
    const state = { transcript: this.item?.key ?? "", criterion: this.item?.criterion.id ?? "", revealed: this.revealed?.key ?? "" };
    Object.assign(this.root.dataset, state, { unsaved: this.unsaved.length });
    this.drawDraft(question);
    this.drawProgress();
    const button = (kind, key, onclick, ...children) => el(`button.${kind}`, { onclick }, el("kbd", null, key.toUpperCase()), el("span", null, children));
    this.question.replaceChildren(el(
      "div",
      null,
      warning && el("p.warning.standard", { role: "alert" }, warning),
      this.item ? this.drawQuestion(button) : this.revealed && this.drawComparison(button),
    ));
    this.footer.replaceChildren(...this.commands().map(([key, title, action]) => button("command", key, action, title)));
  }
}

export default function ({ data, parentElement, setTriggerValue }) {
  const isNew = !parentElement.stepmark;
  const session = mounted(parentElement, (root) => new Session(root, data));
  // Take the focus from the box that the reviewer has just filled in, or the first keys would go there.
  if (isNew) document.activeElement?.blur();
  for (const [name, value] of Object.entries(data.cookies)) {
    document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
  }
  session.update(data, setTriggerValue);
  session.listening?.abort();
  const { signal } = (session.listening = new AbortController());
  addEventListener("keydown", (event) => session.press(event), { signal, capture: true });
  return () => session.listening.abort();
}
