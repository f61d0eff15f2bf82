// Fetches the page again, and swaps the regions that changed. Forms lie outside those, so typing is never lost.
"use strict";
const SECONDS = 5, HURRIED_SECONDS = 1, PATIENCE_SECONDS = 20;
const FOCUSABLE = "a, summary, [tabindex]";
const toggle = document.querySelector("#refreshing input");
const all = (root, selector) => [...root.querySelectorAll(selector)];
const regions = (root) => all(root, "[data-live]");
const identity = (node) => node.getAttribute("href") ?? node.getAttribute("aria-label") ?? node.textContent;
const served = new Map(regions(document).map((region) => [region.id, region.innerHTML]));
const hasChanged = (fresh) => served.get(fresh.id) !== fresh.innerHTML;
const UNITS = [[86400, "day"], [3600, "hour"], [60, "minute"]];
let shownAt = Date.now(); // When the numbers on the page were fetched.
let hindrance = ""; // Why the last refresh did not replace them.

function swap(region, fresh) {
  if (!hasChanged(fresh)) return;
  served.set(region.id, fresh.innerHTML);
  const focused = document.activeElement, before = all(region, FOCUSABLE), place = before.indexOf(focused);
  const twins = (nodes) => nodes.filter((node) => identity(node) === identity(focused));
  const open = all(region, "details").map((node) => node.open);
  const scrolled = all(region, ".scroll").map((node) => node.scrollLeft);
  all(fresh, "details").forEach((node, at) => (node.open = open[at] ?? node.open));
  region.replaceChildren(...fresh.childNodes);
  all(region, ".scroll").forEach((node, at) => (node.scrollLeft = scrolled[at] ?? 0));
  if (place < 0) return;
  const after = all(region, FOCUSABLE);
  (twins(after)[twins(before).indexOf(focused)] ?? after[place] ?? after.at(-1))?.focus({ preventScroll: true });
}

// The age is that of the numbers on the page, so it grows whenever they stand still, for whatever reason.
function showAge() {
  document.getElementById("held").textContent = toggle.checked ? hindrance : "Not refreshing";
  const label = document.querySelector("#age [data-seconds]");
  if (!label) return;
  const seconds = Number(label.dataset.seconds) + (Date.now() - shownAt) / 1000;
  const [size, unit] = UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "second"];
  const count = Math.max(1, Math.round(seconds / size));
  const text = `Data is ${count} ${unit}${count === 1 ? "" : "s"} old`;
  if (label.textContent !== text) label.textContent = text;
}

function isBeingCopied(fresh) {
  const selection = getSelection(), region = document.getElementById(fresh.id);
  return Boolean(region) && !selection.isCollapsed && selection.containsNode(region, true) && hasChanged(fresh);
}

async function fetchPage() {
  try {
    // Without the login that the address may hold, which fetch refuses.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: AbortSignal.timeout(1000 * PATIENCE_SECONDS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return { page: page.getElementById("notices") ? page : null, isLocked: response.status === 401 };
  } catch {
    return { page: null, isLocked: false };
  }
}

// Returns why the page stays as it is, if it does.
function show(page) {
  if (regions(page.querySelector("main")).some(isBeingCopied)) { // All of it waits, so that its parts agree.
    swap(document.getElementById("notices"), page.getElementById("notices"));
    return "Paused while text is selected";
  }
  const ids = (root) => regions(root).map((region) => region.id).join();
  const [left, top] = [scrollX, scrollY];
  if (ids(page) !== ids(document)) { // Another kind of page, as when Kafka has come back.
    document.title = page.title;
    document.querySelector("main").replaceWith(page.querySelector("main"));
    served.clear();
  }
  for (const fresh of regions(page)) swap(document.getElementById(fresh.id), fresh);
  scrollTo(left, top);
  shownAt = Date.now();
  return "";
}

async function refresh() {
  const { page, isLocked } = await fetchPage();
  document.getElementById("locked").hidden = !isLocked;
  document.getElementById("offline").hidden = Boolean(page) || isLocked;
  hindrance = page ? show(page) : "Not refreshed";
  showAge();
}

function schedule() {
  const hurried = document.querySelector("[data-pending], #message");
  setTimeout(async () => {
    try {
      // Each try with a refused login would open the browser's prompt again.
      if (toggle.checked && !document.hidden && document.getElementById("locked").hidden) await refresh();
    } finally {
      schedule();
    }
  }, 1000 * (hurried ? HURRIED_SECONDS : SECONDS));
}

showAge();
setInterval(showAge, 1000);
addEventListener("pageshow", showAge);
document.addEventListener("visibilitychange", showAge);
if (!document.querySelector("[data-download]")) { // That address gives a file once it is ready, and not a page.
  toggle.parentNode.hidden = false;
  toggle.addEventListener("change", () => (toggle.checked ? refresh() : showAge()));
  schedule();
}
