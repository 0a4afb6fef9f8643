// Tabs, the theme and sorting. The address after `#` says what is shown, so Back works and a view can be linked to.

const timeline = document.querySelector(".timeline") && new TimelineView(document.querySelector(".timeline"));

/** `#timeline/2` is the timeline at finding 2. Any other address is that of an element, in whichever tab. */
function route() {
  const [id, finding] = location.hash.slice(1).split("/");
  const tabs = [...document.querySelectorAll(".tab")];
  const target = document.getElementById(id);
  const shown = target?.closest(".tab") ?? tabs[0];
  tabs.forEach((tab) => (tab.hidden = tab !== shown));
  document.querySelectorAll("nav a").forEach((link) => (link.ariaCurrent = link.hash === `#${shown.id}` ? "page" : null));
  showTip();
  if (target && target !== shown) {
    target.closest("details")?.setAttribute("open", "");
    target.scrollIntoView();
  } else scrollTo(0, 0);
  if (timeline && shown.contains(timeline.root)) timeline.open(Number(finding));
}

/** Figures sort from the greatest first, and names from A. @type {(heading: HTMLTableCellElement) => void} */
function sortBy(heading) {
  const [body, isFigure] = [heading.closest("table").tBodies[0], heading.classList.contains("figure")];
  const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isFigure;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = descends ? "descending" : "ascending";
  /** @type {(a: HTMLElement, b: HTMLElement) => number} */
  const order = (a, b) => (isFigure ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent, "en", { numeric: true }));
  body.append(...[...body.rows].sort((a, b) => order(a.cells[heading.cellIndex], b.cells[heading.cellIndex]) * (descends ? -1 : 1)));
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => timeline?.restyle());
document.getElementById("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  dataset.theme = (dataset.theme ? dataset.theme === "dark" : prefersDark.matches) ? "light" : "dark";
  timeline?.restyle();
});
document.querySelectorAll(".sortable th button").forEach((button) => button.addEventListener("click", () => sortBy(button.parentElement)));
document.querySelectorAll(".listing code").forEach(highlight);
document.querySelectorAll(".flame").forEach(startFlame);
addEventListener("hashchange", route);
route();
