// The linter knows none of the browser's own names, so each module takes those that it uses.
const { CSS, document, Highlight, NodeFilter, Range } = globalThis;

// Every element is made here. Strings become text nodes, so no transcript can become markup.
export function el(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = Object.assign(document.createElement(name), props);
  if (classes.length) node.className = classes.join(" ");
  for (const child of children.flat(3)) if (child || child === 0) node.append(child);
  return node;
}

// A <details> whose body is built when it is first opened.
export function folded(summary, build) {
  const details = el("details", null, el("summary", null, summary));
  details.unfold = () => {
    if (details.children.length === 1) details.append(build());
    details.open = true;
  };
  details.ontoggle = () => details.open && details.unfold();
  return details;
}

// The component's function runs again whenever its data changes; its root and state persist.
export function mounted(parent, create) {
  return (parent.stepmark ??= create(parent.appendChild(el("div.stepmark"))));
}

// Mark a passage, ignoring the spacing and punctuation that formatting changes.
export function highlight(node, passage) {
  const isKept = (character) => /[\p{L}\p{N}]/u.test(character);
  const places = [];
  let letters = "";
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  for (let text; (text = walker.nextNode()); ) {
    for (let offset = 0; offset < text.data.length; offset++) {
      if (!isKept(text.data[offset])) continue;
      letters += text.data[offset].toLowerCase()[0];
      places.push([text, offset]);
    }
  }
  const spellings = [passage, passage.replace(/\\[nt]/g, " ")].map((words) =>
    words.split("").filter(isKept).map((character) => character.toLowerCase()[0]).join(""),
  );
  const wanted = spellings.find((words) => words && letters.includes(words));
  CSS.highlights?.delete("quote");
  if (!wanted) return null;
  const start = letters.indexOf(wanted);
  const [last, offset] = places[start + wanted.length - 1];
  const range = new Range();
  range.setStart(...places[start]);
  range.setEnd(last, offset + 1);
  CSS.highlights?.set("quote", new Highlight(range));
  return range;
}

// The transcripts whose verdicts this browser has shown. A label on one of them is not blind.
export const seenIds = () => JSON.parse(localStorage.getItem("stepmark-seen") ?? "[]");
export const markSeen = (id) => localStorage.setItem("stepmark-seen", JSON.stringify([...new Set([...seenIds(), id])].slice(-20000)));
