// What a coding agent changed: each edit in its step, and all the files together.
import { diff, long } from "./content.js";
import { el, folded } from "./dom.js";
import { counted } from "./gist.js";

// A diff may have a million lines, so only so much is drawn at a time.
const FILES_AT_ONCE = 100;
const LINES_AT_ONCE = 400;
const LINES_OPEN = 1200;
const HOWS = { create: "Creates", write: "Writes", change: "Edits", delete: "Deletes", restore: "Restores" };

const drawCut = (count, noun) => count > 0 && el("div.quiet.pad", null, `Not shown: ${counted(count, `more ${noun}`)}. \`stepmark sql\` has them all.`);

function paged(items, size, noun, draw) {
  const box = el("div");
  const showFrom = (start) => {
    const left = items.length - start - size;
    const more = el("button.link.pad", { onclick: () => (more.remove(), showFrom(start + size)) }, `Show more (${counted(left, noun)} left)`);
    box.append(el("div", null, draw(items.slice(start, start + size)), left > 0 && more));
  };
  showFrom(0);
  return box;
}

const drawLines = (text) => paged(text.split("\n"), LINES_AT_ONCE, "line", (lines) => diff(lines.join("\n")));

// A command such as `sed` does not show the lines that it changes, but the final diff may.
export function drawEdits(call, step, { changes }) {
  const drawEdit = (edit) => {
    const { path, how, text, cut } = edit;
    const isLast = step.calls.flatMap((one) => one.edits).findLast((one) => one.path === path) === edit;
    const file = !text && isLast && changes.is_final && changes.files.find((one) => one.path === path);
    const final = file ? file.hunks.filter((hunk) => hunk.step === step.n) : [];
    const shown = text.replace(/^@@\n/, "") || final.map((hunk) => hunk.text).join("\n");
    return el(
      "div.edit",
      null,
      el("div.pad", null, el("span.quiet", null, `${HOWS[how]} `), el("span.path", null, path), final.length > 0 && el("span.quiet", null, " · as in the final diff")),
      shown && long(shown, drawLines, 24),
      drawCut(final.reduce((sum, hunk) => sum + hunk.cut, cut), "character"),
    );
  };
  return call.edits?.length > 0 && paged(call.edits, FILES_AT_ONCE, "file", (some) => some.map(drawEdit));
}

const drawCounts = ({ added, removed }) => el("span.counts", null, el("span.plus", null, `+${added.toLocaleString("en")}`), " ", el("span.minus", null, `−${removed.toLocaleString("en")}`));

function drawFile(file, isFinal, go) {
  const toStep = (step, words) => el("button.link", { onclick: () => go(file, step) }, `${words} ${step}`);
  const drawHead = ({ step, text }) => el(
    "div.hunk.pad",
    null,
    el("span.quiet", null, text ? /^@@ .*/.exec(text)?.[0] : "The call does not show the lines that it changed."),
    step ? toStep(step, "Step") : el("span.quiet", null, "Step unknown"),
  );
  // Rows of one list, so that one long hunk and many short ones are paged alike.
  const drawRows = (rows) => [...Map.groupBy(rows, (row) => row.hunk)].map(([hunk, own]) => {
    const lines = own.filter((row) => row.line !== undefined).map((row) => row.line);
    return [own[0].line === undefined && drawHead(hunk), lines.length > 0 && diff(lines.join("\n"))];
  });
  const body = () => {
    const rows = file.hunks.flatMap((hunk) => [{ hunk }, ...(hunk.text ? hunk.text.replace(/^@@.*\n/, "").split("\n") : []).map((line) => ({ hunk, line }))]);
    const none = isFinal ? "The diff shows no lines: the file is binary, empty, renamed or changed in mode." : "No lines are known.";
    return el(
      "div",
      null,
      paged(rows, LINES_AT_ONCE, "line", drawRows),
      drawCut(file.hunks.at(-1)?.cut, "character"),
      drawCut(file.hunks_cut, "hunk"),
      !rows.length && !file.hunks_cut && el("div.quiet.pad", null, none),
      file.step && (file.is_deleted || !file.hunks.some((hunk) => hunk.step)) && el("div.pad", null, toStep(file.step, file.is_deleted ? "Deleted in step" : "Last edited in step")),
    );
  };
  const marks = [file.is_new && "new", file.is_deleted && "deleted", file.is_test && "test", file.agent && "sub-agent"];
  const summary = [el("span.path", null, file.path), marks.map((word) => word && el("span.badge", null, word)), isFinal ? drawCounts(file) : file.hunks.length > 1 && el("span.quiet", null, counted(file.hunks.length + file.hunks_cut, "edit"))];
  return Object.assign(folded(summary, body), { className: "file", file });
}

// Null unless a coding agent is at work. The pane is filled when it is first shown. `go` takes an address.
export function drawChanges(doc, go) {
  const isFinal = Boolean(doc.changes?.is_final);
  const owners = (isFinal ? [doc] : [doc, ...doc.subagents]).filter((one) => one.changes);
  if (!owners.length) return null;
  const files = owners.flatMap((owner) => owner.changes.files.map((file) => ({ ...file, owner, agent: owner === doc ? undefined : owner.id })));
  // Among thousands of generated files, those that the agent is known to have edited come first.
  if (files.length > FILES_AT_ONCE) files.sort((a, b) => !a.step - !b.step);
  const toEdit = ({ owner, agent, path }, step) => {
    const call = owner.steps.find((one) => one.n === step).calls.findLastIndex((one) => one.edits?.some((edit) => edit.path === path));
    go({ agent, step, call: call < 0 ? undefined : call + 1, edited: path });
  };
  const node = el("div.changes");
  const fill = () => {
    if (node.firstChild) return;
    let room = LINES_OPEN;
    const drawFiles = (some) => some.map((file) => {
      const details = drawFile(file, isFinal, toEdit);
      const size = file.hunks.reduce((sum, hunk) => sum + hunk.text.split("\n").length + hunk.text.length / 200, 3);
      if (size <= Math.min(room, LINES_AT_ONCE) || files.length === 1) details.unfold(), (room -= size);
      return details;
    });
    const list = paged(files, FILES_AT_ONCE, "file", drawFiles);
    const toFile = (file) => {
      const details = [...list.querySelectorAll(".file")].find((one) => one.file === file);
      details.unfold();
      node.scrollTop += details.getBoundingClientRect().top - node.getBoundingClientRect().top;
    };
    const total = (name) => files.reduce((sum, file) => sum + file[name], 0);
    const said = isFinal
      ? [`The final diff: ${counted(files.length, "file")}, `, drawCounts({ added: total("added"), removed: total("removed") })]
      : `No final diff is known${files.length ? ", so these are each file's edits, in order. Scripts may have changed more." : ", and no edit was left in place. Scripts may have changed files."}`;
    const index = files.length > 1 && files.length <= FILES_AT_ONCE && el("div.index", null, files.map((file) => el("button.link.path", { onclick: () => toFile(file) }, file.path)));
    node.append(el("div", null, el("p.about", null, said), index, list));
  };
  const folds = () => [...node.querySelectorAll(".file")];
  const nameOf = ({ file }) => `${file.agent} ${file.path}`;
  // Look as another drawing of the same transcript does.
  const resume = ({ opened, scrolled }) => {
    fill();
    for (const fold of folds()) if (opened.has(nameOf(fold))) opened.get(nameOf(fold)) ? fold.unfold() : (fold.open = false);
    node.scrollTop = scrolled;
  };
  const place = () => ({ opened: new Map(folds().map((fold) => [nameOf(fold), fold.open])), scrolled: node.scrollTop });
  return { node, fill, resume, place, count: new Set(files.map((file) => file.path)).size };
}
