// Live figures and keys. Every page works without them, except for the graph.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// patch changes only what differs, so that focus, selection and scrolling stay.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeName !== fresh.nodeName || node.id !== fresh.id) return node.replaceWith(fresh);
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = fresh.nodeValue);
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const children = [...node.childNodes], wanted = [...fresh.childNodes];
  wanted.forEach((child, i) => (children[i] ? patch(children[i], child) : node.append(child)));
  children.slice(wanted.length).forEach((child) => child.remove());
}

const { frameFrom } = document.body.dataset;
let shownAt = new Date(), latest;

async function refresh() {
  latest?.abort();
  const own = (latest = new AbortController()), lost = document.getElementById("lost");
  try {
    const signal = AbortSignal.any([own.signal, AbortSignal.timeout(10000)]);
    // Not location.href: fetch refuses an address that holds a password.
    const here = location.origin + location.pathname + location.search;
    const response = await fetch(new URL(frameFrom ?? here, here), { redirect: "manual", signal });
    if (response.type === "opaqueredirect") return location.reload(); // an action has ended, or a login has
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of all("[data-live]")) patch(part, page.getElementById(part.id));
    shownAt = new Date();
    lost.hidden = true;
    document.dispatchEvent(new Event("refreshed"));
  } catch {
    if (own.signal.aborted) return;
    lost.querySelector("span").textContent = shownAt.toLocaleTimeString();
    lost.hidden = false;
  }
}

const live = document.getElementById("live");
if (live) live.parentElement.hidden = false;
if (live || frameFrom) {
  // The server holds back a page of progress until there is news.
  const pause = document.getElementById("progress") ? 100 : 2000;
  const tick = async () => {
    if ((frameFrom || live.checked) && !document.hidden) await refresh();
    setTimeout(tick, pause);
  };
  setTimeout(tick, pause);
}

for (const form of all("[data-as-you-type]")) {
  form.addEventListener("input", () => {
    history.replaceState(null, "", "?" + new URLSearchParams(new FormData(form)));
    refresh();
  });
}

const selected = document.getElementById("selected");
if (selected) {
  const ticked = () => all("[form=selected]:checked"), unlisted = document.getElementById("unlisted");
  const nameOf = (box) => (box.closest("tr")?.querySelector("a") ?? box.parentElement).textContent;
  // The ticks are kept by their letters' ids, since Back may find the rows in other places.
  const update = () => {
    history.replaceState({ ticks: ticked().map((box) => [box.value, nameOf(box)]) }, "");
    selected.querySelector("output").value = `${ticked().length} selected`;
    for (const button of all("button", selected)) button.disabled = ticked().length === 0;
  };
  const addUnlisted = (value, name) => {
    const box = Object.assign(document.createElement("input"), { type: "checkbox", name: "id", value, autocomplete: "off" });
    box.setAttribute("form", "selected");
    unlisted.appendChild(document.createElement("label")).append(box, name);
    unlisted.hidden = false;
    return box;
  };
  for (const [id, name] of history.state?.ticks ?? []) {
    (all("[form=selected]").find((box) => box.value === id && !box.checked) ?? addUnlisted(id, name)).checked = true;
  }
  for (const box of all("[data-all]")) {
    box.hidden = false;
    box.addEventListener("change", () => all("[form=selected]", box.closest("table")).forEach((b) => (b.checked = box.checked)));
  }
  addEventListener("change", update);
  update();
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), select, textarea")) {
    if (event.key === "Escape") {
      event.preventDefault(); // which would empty the filter
      event.target.blur();
    }
    return;
  }
  const rows = all("[data-row]:has(a)"), row = event.target.closest("[data-row]");
  const go = (step) => rows[row ? rows.indexOf(row) + step : 0]?.querySelector("a").focus();
  const act = {
    "/": () => (document.querySelector("main [type=search]") ?? document.querySelector("[type=search]")).focus(),
    j: () => go(1),
    k: () => go(-1),
    x: () => row?.querySelector("[type=checkbox]")?.click(),
  }[event.key];
  if (act) {
    event.preventDefault();
    act();
  }
});
