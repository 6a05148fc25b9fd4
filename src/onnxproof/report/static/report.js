"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

// The page reads well without this script, so its controls start hidden.
for (const control of all(".filters, #theme")) control.hidden = false;

byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
});

function hasWords(text, search) {
  const lower = text.toLowerCase();
  return search.value.toLowerCase().split(/\s+/).every((word) => lower.includes(word));
}

function filterRegions(status) {
  const search = byId("region-search");
  for (const button of all("button[data-status]")) button.ariaPressed = button.dataset.status === status;
  for (const group of all(".group")) {
    const title = group.firstElementChild.textContent;
    const regions = all(".region", group);
    for (const region of regions) region.hidden = !hasWords(`${title} ${region.textContent}`, search);
    const found = hasWords(title, search) || regions.some((region) => !region.hidden);
    group.hidden = !found || (status !== "" && group.dataset.status !== status);
  }
  byId("no-region").hidden = all(".group").some((group) => !group.hidden);
}

for (const button of all("button[data-status]")) {
  button.addEventListener("click", () => filterRegions(button.dataset.status));
}
byId("region-search")?.addEventListener("input", () => filterRegions(all("[aria-pressed=true]")[0].dataset.status));
byId("pair-search")?.addEventListener("input", ({ target }) => {
  for (const row of all("#pairs tbody tr")) row.hidden = !hasWords(row.textContent, target);
});

function reveal(hash) {
  const target = byId(hash.slice(1));
  if (!target) return;
  if (target.closest("[hidden]")) {
    byId("region-search").value = "";
    filterRegions("");
  }
  for (let box = target.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
  target.scrollIntoView();
}

// A query opens under its link, so that the reader keeps their place.
function toggleQuery(link, hash) {
  const shown = link.parentElement.querySelector("pre");
  shown?.remove();
  if (shown?.dataset.query === hash) return;
  const copy = byId(hash.slice(1)).querySelector("pre").cloneNode(true);
  copy.dataset.query = hash;
  link.parentElement.append(copy);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  const hash = link.getAttribute("href");
  if (hash.startsWith("#query-")) {
    event.preventDefault();
    toggleQuery(link, hash);
  } else {
    reveal(hash);
  }
});
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
