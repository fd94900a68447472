// The rubric editor's text box. A draft stays in this browser until it is saved or discarded.
import { el } from "./dom.js";

const PAUSE_MS = 600;

export default function ({ data, parentElement, setStateValue }) {
  if (parentElement.querySelector("textarea")) return;
  const keep = (key, text) => (text === null ? localStorage.removeItem(key) : localStorage.setItem(key, text));
  // The server's last order is sent with every run, and must be obeyed only once.
  if (data.order && sessionStorage.getItem("stepmark-draft-order") !== data.order.id) {
    sessionStorage.setItem("stepmark-draft-order", data.order.id);
    for (const [key, text] of Object.entries(data.order.drafts)) keep(key, text);
  }

  const value = localStorage.getItem(data.draft) ?? data.saved;
  const box = parentElement.appendChild(el("textarea.editor", { value, spellcheck: false }));
  box.setAttribute("aria-label", "Rubric, as YAML");
  let sent = data.known;
  let timer;
  const send = () => {
    clearTimeout(timer);
    if (box.value !== sent) setStateValue("text", (sent = box.value));
  };
  box.oninput = () => {
    keep(data.draft, box.value === data.saved ? null : box.value);
    clearTimeout(timer);
    timer = setTimeout(send, PAUSE_MS);
  };
  box.onblur = send;
  // Streamlit's own shortcuts would take single letters.
  box.onkeydown = (event) => event.stopPropagation();
  send();
}
