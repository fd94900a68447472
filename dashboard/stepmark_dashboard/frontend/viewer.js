// The Transcripts page's component: a transcript beside its verdicts and labels.
import { el, markSeen, mounted } from "./dom.js";
import { drawOutcome } from "./judgements.js";
import { drawTranscript } from "./transcript.js";

const { history } = globalThis;

export default function ({ data, parentElement, setTriggerValue }) {
  const state = mounted(parentElement, (root) => ({ root }));
  const drawn = JSON.stringify([data.doc.id, data.doc.steps.length, data.verdicts, data.labels]);
  if (state.drawn === drawn) return;
  state.drawn = drawn;
  markSeen(data.doc.id);

  const showPrompt = (seq) => setTriggerValue("prompt", seq);
  const onSelect = (n) => {
    const url = new URL(location);
    url.searchParams.set("step", n);
    history.replaceState(history.state, "", url);
  };
  const { node, jump, find } = drawTranscript(data.doc, { ...data, showPrompt, onSelect });
  state.root.replaceChildren(node, el("div.panel", null, drawOutcome(data, { jump, showPrompt })));
  jump(data.step ?? (data.passage && find(data.passage)[0]), data.passage);
}
