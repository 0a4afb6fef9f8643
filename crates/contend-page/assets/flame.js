// Labels, zooms and searches a flame graph whose frames are already laid out.

/** @typedef {{group: SVGGElement, box: SVGRectElement, label: SVGTextElement, name: string, start: number, weight: number, y: number}} FlameFrame */

const FLAME_LETTER = 7;

/** @type {(root: HTMLElement) => void} */
function startFlame(root) {
  const [svg, search, status] = ["svg", "input", "output"].map((tag) => root.querySelector(tag));
  /** @type {FlameFrame[]} */
  const frames = [...svg.children].map((group) => {
    const box = group.firstElementChild;
    const [start, weight, y] = ["fg:x", "fg:w", "y"].map((name) => Number(box.getAttribute(name)));
    const label = group.appendChild(document.createElementNS(svg.namespaceURI, "text"));
    label.setAttribute("y", y + 13.5);
    return { group, box, label, name: group.dataset.name, start, weight, y };
  });
  frames.sort((a, b) => a.y - b.y || a.start - b.start);
  const [whole, rowHeight] = [frames[0], frames[0].box.height.baseVal.value + 1];
  let [zoomed, current] = [whole, whole];
  /** @type {(outer: FlameFrame, inner: FlameFrame) => boolean} */
  const spans = (outer, inner) => outer.start <= inner.start && inner.start + inner.weight <= outer.start + outer.weight;
  /** @type {(frame: FlameFrame) => string[]} */
  const words = (frame) => [frame.name, `${duration(frame.weight)}, ${percent(frame.weight / whole.weight)} of all`];

  function draw() {
    const width = svg.clientWidth;
    let bottom = whole.y;
    for (const frame of frames) {
      const isOuter = frame.y < zoomed.y && spans(frame, zoomed);
      const isShown = isOuter || (frame.y >= zoomed.y && spans(zoomed, frame));
      frame.group.style.display = isShown ? "" : "none";
      if (!isShown) continue;
      const [x, length] = isOuter ? [0, width] : [frame.start - zoomed.start, frame.weight].map((part) => (width * part) / zoomed.weight);
      frame.group.classList.toggle("outer", isOuter);
      frame.box.setAttribute("x", x);
      frame.box.setAttribute("width", length);
      frame.label.setAttribute("x", x + 5);
      frame.label.textContent = fitted(frame.name, Math.floor((length - 8) / FLAME_LETTER));
      bottom = frame.y;
    }
    const height = bottom - whole.y + rowHeight;
    svg.setAttribute("viewBox", `0 ${whole.y} ${width} ${height}`);
    svg.style.height = `${height}px`;
  }

  /** @type {(frame: FlameFrame | undefined, zooms: boolean) => void} */
  function choose(frame, zooms) {
    if (!frame) return;
    current.group.classList.remove("current");
    (current = frame).group.classList.add("current");
    status.textContent = words(frame).join(": ");
    if (zooms) zoomed = frame;
    draw();
  }

  /** @type {(event: Event) => FlameFrame | undefined} */
  const under = (event) => frames.find((frame) => frame.box === event.target);
  svg.addEventListener("click", (event) => choose(under(event), true));
  svg.addEventListener("pointermove", (event) => showTip(event, under(event) && words(under(event))));
  svg.addEventListener("pointerleave", () => showTip());
  svg.addEventListener("keydown", (event) => {
    const shown = frames.filter((frame) => frame.group.style.display !== "none");
    const row = (step) => shown.filter((frame) => frame.y === current.y + step * rowHeight);
    const targets = {
      ArrowLeft: () => row(0).findLast((frame) => frame.start < current.start),
      ArrowRight: () => row(0).find((frame) => frame.start > current.start),
      ArrowUp: () => row(-1).find((frame) => spans(frame, current)),
      ArrowDown: () => row(1).filter((frame) => spans(current, frame)).sort((a, b) => b.weight - a.weight)[0],
      Enter: () => current,
      Escape: () => whole,
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    choose(targets[event.key](), !event.key.startsWith("Arrow"));
  });
  root.querySelector(".reset").addEventListener("click", () => choose(whole, true));
  search.addEventListener("input", () => {
    const wanted = search.value.toLowerCase();
    const matches = frames.filter((frame) => frame.group.classList.toggle("match", wanted !== "" && frame.name.toLowerCase().includes(wanted)));
    // A match inside another is counted once.
    let [total, end] = [0, 0];
    for (const { start, weight } of matches.sort((a, b) => a.start - b.start)) {
      total += Math.max(0, start + weight - Math.max(start, end));
      end = Math.max(end, start + weight);
    }
    status.textContent = wanted && `${duration(total)} in matches, ${percent(total / whole.weight)} of all`;
  });
  new ResizeObserver(() => root.clientWidth > 0 && requestAnimationFrame(draw)).observe(root);
}
