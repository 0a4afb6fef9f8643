// Numbers and names as text. Nothing in the script turns a string into markup.

/** @type {(tag: string, text?: string, className?: string) => HTMLElement} */
const element = (tag, text = "", className = "") => Object.assign(document.createElement(tag), { textContent: text, className });

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** A length of time or, given the `step` that must show, a moment. @type {(nanoseconds: number, step?: number) => string} */
function duration(nanoseconds, step) {
  const [unit, name] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([unit]) => nanoseconds >= unit) ?? [1, "ns"];
  const decimals = Math.ceil(Math.log10(unit / Math.max(1, step ?? nanoseconds / 100)) - 1e-9);
  return nanoseconds === 0 ? "0" : `${(nanoseconds / unit).toFixed(clamp(decimals, 0, 9))} ${name}`;
}

/** @type {(share: number) => string} */
const percent = (share) => `${(100 * share).toFixed(share < 0.095 ? 1 : 0)}%`;

/** Cuts a name to `letters`, by dropping module paths first. @type {(name: string, letters: number) => string} */
function fitted(name, letters) {
  if (name.length <= letters) return name;
  const last = name.replace(/\b(\w+::)+(?=\w)/g, "");
  return letters < 3 ? "" : last.length <= letters ? last : `${last.slice(0, letters - 1)}…`;
}

/** A bold line and then plain ones. @type {(lines: string[]) => HTMLElement[]} */
const paragraphs = ([first, ...rest]) => [element("b", first), ...rest.map((line) => element("div", line))];

/** Shows `lines` beside the pointer, or with none hides the tip. @type {(event?: MouseEvent, lines?: string[]) => void} */
function showTip(event, lines) {
  const tip = document.getElementById("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...paragraphs(lines));
  tip.style.left = "0";
  const fitsBelow = event.clientY + tip.offsetHeight + 24 < innerHeight;
  tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + (fitsBelow ? 18 : -tip.offsetHeight - 10)}px`;
}

const KEYWORDS = "as|async|auto|await|bool|break|case|char|class|const|continue|do|double|else|enum|float|fn|for|func|if|impl|in|inline|int|let|long|loop|match|move|mut|namespace|new|pub|return|static|struct|switch|template|typedef|unsafe|unsigned|use|void|volatile|while";
const TOKEN = new RegExp(String.raw`(//.*|/\*.*?(?:\*/|$))|("(?:\\.|[^"\\])*"|\b\d[\w.]*)|(\b(?:${KEYWORDS})\b|^\s*#\s*\w+)`);

/** Colours one line of C, C++, Rust or their like. @type {(code: HTMLElement) => void} */
function highlight(code) {
  const classes = ["", "comment", "literal", "keyword"];
  const parts = code.textContent.split(TOKEN).map((part, index) => part && (index % 4 ? element("span", part, classes[index % 4]) : part));
  code.replaceChildren(...parts.filter(Boolean));
}
