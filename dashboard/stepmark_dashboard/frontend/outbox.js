// What a reviewer does is kept in the browser's storage, and sent until the server says that it is saved.
// The component is on every page, so leaving Review, a reload and a restart of the server lose nothing.
const RETRY_MS = 3000;
const client = Math.random().toString(36).slice(2);
let scope, send, timer;
let screen = null;
let isOwed = false;
// It rises with each event and each report. The server answers with the last report that it has dealt with.
let clock = 0;
let waiting = [];

const prefix = () => `stepmark-outbox ${scope} `;

// The unsaved events of one workspace, oldest first. Another workspace may be served at the same address.
export function open(wanted) {
  if (scope !== wanted) {
    scope = wanted;
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix()));
    waiting = keys.sort().map((key) => ({ ...JSON.parse(localStorage.getItem(key)), n: ++clock }));
    isOwed ||= waiting.length > 0;
  }
  return waiting;
}

export const isSaved = (n, saved) => saved?.client === client && n <= saved.n;

export function add(event) {
  Object.assign(event, { n: ++clock, id: `${Date.now()}-${`${clock}`.padStart(6, "0")}-${client}` });
  localStorage.setItem(prefix() + event.id, JSON.stringify(event));
  waiting.push(event);
}

// `shown` tells the Review page what is on screen. Returns the report's number.
export function report(shown = screen) {
  screen = shown;
  isOwed = !send;
  clock++;
  send?.({ scope, client, n: clock, events: [...waiting], screen });
  clearTimeout(timer);
  timer = setTimeout(() => waiting.length && report(), RETRY_MS);
  return clock;
}

export default function ({ data, setStateValue }) {
  send = (sent) => setStateValue("sent", sent);
  for (const { n, id } of open(data.scope)) if (isSaved(n, data.saved)) localStorage.removeItem(prefix() + id);
  waiting = waiting.filter(({ n }) => !isSaved(n, data.saved));
  if (isOwed) report();
}
