// The linter knows none of the browser's own names, so each module takes those that it uses.
const { CSS, document, Highlight, NodeFilter, Range } = globalThis;

// Every element is made here. Strings become text nodes, so no transcript can become markup.
export function el(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = Object.assign(document.createElement(name), props);
  if (classes.length) node.className = classes.join(" ");
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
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

// One range of the page is marked at a time.
export function mark(range) {
  CSS.highlights?.set("quote", range ? new Highlight(range) : new Highlight());
  return range;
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
  if (!wanted) return mark(null);
  const start = letters.indexOf(wanted);
  const [last, offset] = places[start + wanted.length - 1];
  const range = new Range();
  range.setStart(...places[start]);
  range.setEnd(last, offset + 1);
  return mark(range);
}
