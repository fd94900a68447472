// The Transcripts page's component: a transcript beside its verdicts and labels.
import { el, mounted } from "./dom.js";
import { drawOutcome } from "./judgements.js";
import { drawTranscript } from "./transcript.js";

const { history } = globalThis;

export default function ({ data, parentElement, setTriggerValue }) {
  const state = mounted(parentElement, (root) => ({ root }));
  const drawn = JSON.stringify([data.doc.id, data.doc.steps.length, data.verdicts, data.labels]);
  if (state.drawn === drawn) return;
  state.drawn = drawn;

  const showPrompt = (seq) => setTriggerValue("prompt", seq);
  const onSelect = (place) => {
    const url = new URL(location);
    for (const [name, value] of Object.entries(place)) value ? url.searchParams.set(name, value) : url.searchParams.delete(name);
    history.replaceState(history.state, "", url);
  };
  const { node, open, jump } = drawTranscript(data.doc, { ...data, showPrompt, onSelect });
  state.root.replaceChildren(node, el("div.panel", null, drawOutcome(data, { jump, showPrompt })));
  open(data.wanted, data.passage);
}
