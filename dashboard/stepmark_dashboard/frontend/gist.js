// The few words that stand for something long: a prompt, a result, or what the user asked for.
const GIST_CHARS = 300;
// Claude Code adds one to many results.
const REMINDER = /<system-reminder>[^<]*<\/system-reminder>/g;

// A line with no word in it, or only a tag, tells nothing.
const telling = (text) => text.split("\n").map((line) => line.trim()).filter((line) => /[\p{L}\p{N}]/u.test(line) && !/^<\/?[\w-]+>$/.test(line));

const cut = (line) => line.slice(0, GIST_CHARS);

export const openingLine = (text) => cut(telling(text).slice(0, 4).map((line) => line.replace(/^#+ /, "")).join(" · "));

// A program says at the start what it is doing, and at the end how that went.
export function endLines(text) {
  const lines = telling(text.replace(REMINDER, ""));
  return (lines.length > 1 ? [lines[0], lines.at(-1)] : lines).map(cut);
}

const isNested = (value) => value !== null && typeof value === "object" && !JSON.isRawJSON(value);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// JSON on one line, with the plain fields before the nested ones.
export function dataLine(value) {
  if (typeof value === "string") return endLines(value).join(" … ");
  if (!isNested(value)) return JSON.stringify(value);
  if (Array.isArray(value)) return cut(value.length > 1 ? `${counted(value.length, "item")}, the first: ${dataLine(value[0])}` : value.map(dataLine).join("") || "[]");
  const fields = Object.entries(value).sort(([, a], [, b]) => isNested(a) - isNested(b));
  const shown = (field) => (Array.isArray(field) ? counted(field.length, "item") : isNested(field) ? `{${dataLine(field)}}` : dataLine(field));
  return cut(fields.map(([name, field]) => `${name}: ${shown(field)}`).join(", "));
}

const GREETING = /^(hi|hello|hey|greetings|good (morning|afternoon|evening))( there| again)?\s*([,.!]+\s*|$)/i;
// A chat's command, or small talk.
const NO_REQUEST = /^(\/\w+|how are you|how's it going|are you there|thanks|thank you)?[\s\p{P}]*$/iu;
// What harnesses put before the task, after their own instructions.
const LEAD_IN = /^(<(pr_description|issue_description|issue|task|user_query)>(\s*Consider the following PR description:)?|ISSUE:|Task Description:|## My request for Codex:)\s*$/m;

// A user's message as a harness's instructions, if it starts with any, and the rest.
export function afterPreamble(text) {
  const at = LEAD_IN.exec(text)?.index ?? 0;
  return [text.slice(0, at).trimEnd(), text.slice(at)];
}

// The first of the user's messages that asks for something, and its words from where the asking starts.
export function requestIn(steps) {
  const messages = steps.filter((step) => step.role === "user" && step.kind === "message" && step.text.trim());
  for (const step of messages) {
    const text = afterPreamble(step.text)[1].replace(LEAD_IN, "").trim().replace(GREETING, "");
    if (!NO_REQUEST.test(text)) return { step, text };
  }
  return { step: messages[0], text: messages[0]?.text };
}
