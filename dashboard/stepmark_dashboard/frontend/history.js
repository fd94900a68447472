// st.switch_page adds two history entries: the old page with the new page's query, and then the new page.
// Back would land on the first, so the second takes its place.
if (!globalThis.history.isMended) {
  const { history } = globalThis;
  history.isMended = true;
  const push = history.pushState.bind(history);
  let isMidSwitch = false;
  for (const type of ["pointerdown", "keydown", "popstate"]) addEventListener(type, () => (isMidSwitch = false), true);
  history.pushState = (state, title, address) => {
    const isSamePage = new URL(address, location).pathname === location.pathname;
    if (isMidSwitch && !isSamePage) history.replaceState(state, title, address);
    else push(state, title, address);
    isMidSwitch = isSamePage;
  };
}
