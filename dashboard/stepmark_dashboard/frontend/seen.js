// The transcripts whose results this browser has shown. It remembers them for a reviewer who gives a name only later.
export const seenIds = () => JSON.parse(localStorage.getItem("stepmark-seen") ?? "[]");

export default function ({ data }) {
  localStorage.setItem("stepmark-seen", JSON.stringify([...new Set([...seenIds(), ...data])].slice(-20000)));
}
