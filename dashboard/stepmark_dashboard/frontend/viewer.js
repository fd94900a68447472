// The Transcripts page's component: a transcript beside its diagnosis, notes, verdicts and labels.
import { el, mounted } from "./dom.js";
import { drawExplanations } from "./explanations.js";
import { drawOutcome } from "./judgements.js";
import { drawTranscript } from "./transcript.js";

const { history } = globalThis;
// The next transcript opens on the same tab, unless something in its steps is wanted.
let wasOnChanges = false;

function address(parts) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(parts)) value ? url.searchParams.set(name, value) : url.searchParams.delete(name);
  history.replaceState(history.state, "", url);
}

export default function ({ data, parentElement, setTriggerValue }) {
  const state = mounted(parentElement, (root) => ({ root, panel: el("div.panel") }));
  const showPrompt = (seq) => setTriggerValue("prompt", seq);
  const addNote = () => setTriggerValue("note", { step: state.step });
  const removeNote = (seq) => setTriggerValue("removed", seq);
  const onSelect = (place, step) => ((state.step = step), address(place));
  const onPane = (onChanges) => address({ show: (wasOnChanges = onChanges) && "changes" });
  // Each half is drawn again only when its own content changes, as it does while a transcript is still running.
  const hasChanged = (half, ...content) => state[half] !== (state[half] = JSON.stringify([data.doc.id, data.verdicts, data.labels, ...content]));
  if (hasChanged("panelContent", data.diagnoses, data.expected, data.notes, data.recorded)) {
    const actions = { jump: (...to) => state.view.jump(...to), showPrompt, addNote, removeNote };
    state.panel.replaceChildren(...el("div", null, drawOutcome(data, actions, drawExplanations(data, actions))).children);
  }
  if (!hasChanged("viewContent", data.doc, data.diagnoses)) return;
  const old = state.view;
  state.view = drawTranscript(data.doc, { ...data, showPrompt, onSelect, onPane });
  if (old?.node.dataset.id === data.doc.id) return state.view.takeOver(old);
  state.step = null;
  state.root.replaceChildren(state.view.node, state.panel);
  state.view.open(data.wanted, data.passage);
  const isLinked = new URL(location).searchParams.get("show") === "changes";
  state.view.showChanges(isLinked || (wasOnChanges && !data.wanted.length && !data.passage));
}
