// Streamlit adds a history entry for each change to the address, and st.switch_page makes two: the old page with the
// new page's query, and then the new page. Back would land halfway, so all that follows one action shares one entry.
if (!globalThis.history.isMended) {
  const { history } = globalThis;
  history.isMended = true;
  const push = history.pushState.bind(history);
  let hasEntry = true;
  for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (hasEntry = false), true);
  history.pushState = (state, title, address) => {
    if (hasEntry) history.replaceState(state, title, address);
    else push(state, title, address);
    hasEntry = true;
  };
}
