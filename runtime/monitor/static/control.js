// Keeps the control form's lists live, and never changes what has been chosen.
"use strict";

for (const select of document.querySelectorAll("select[data-options]")) {
  // The address holds the choice, so that it outlasts a reload and Back. The server
  // lists a choice that has gone, too.
  select.addEventListener("change", () => {
    const query = new URLSearchParams(location.search);
    query.set(select.name, select.value);
    history.replaceState(null, "", "?" + query);
  });

  document.addEventListener("refreshed", () => {
    const chosen = select.value;
    const fresh = [...document.getElementById(select.dataset.options).children].map((option) => option.cloneNode(true));
    const summary = (options) => JSON.stringify([...options].map((option) => [option.value, option.text]));
    // A page that was asked for before the choice was made may lack it.
    if (summary(fresh) === summary(select.options) || !fresh.some((option) => option.value === chosen)) return;
    select.replaceChildren(...fresh);
    select.value = chosen;
  });
}

// A page that the browser has kept holds a token that may be used up.
addEventListener("pageshow", (event) => event.persisted && location.reload());
