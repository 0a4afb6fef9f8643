// Draws the timeline. States differ in shape and pattern as well as in colour.

/** @typedef {{from: number, to: number, left: number, width: number}} Scale */

/** From the bottom of a lane up. Blocked and suspended time is a thin line instead. */
const STACKED = ["running", "held", "runnable", "ready", "unknown"];
const THIN = { blocked: 4, suspended: 1 };
const MOST_ARROWS = 250;
const LETTER = 6.3;

/** @type {(scale: Scale, time: number) => number} */
const xOf = (scale, time) => scale.left + clamp(((time - scale.from) * scale.width) / (scale.to - scale.from), -1e4, 1e5);

/** Each pixel's share in each state, and then its share that is only presumed. @type {(pieces: Item[], scale: Scale, into?: Float32Array) => Float32Array} */
function columnsOf(pieces, scale, into = new Float32Array(scale.width * PRESUMED)) {
  for (const piece of between(pieces, scale.from, scale.to)) {
    const [start, end] = [Math.max(0, xOf(scale, piece.start) - scale.left), Math.min(scale.width, xOf(scale, piece.end) - scale.left)];
    for (let column = Math.floor(start); column < end; column++) {
      const [cover, at] = [Math.min(end, column + 1) - Math.max(start, column), column * PRESUMED];
      if (piece.shares) for (let state = 0; state < MIXED; state++) into[at + state] += cover * piece.shares[state];
      else into[at + (piece.a % PRESUMED)] += cover;
      if (piece.a >= PRESUMED) into[at + MIXED] += cover;
    }
  }
  return into;
}

class Painter {
  /** @param {HTMLElement} root @param {TimelineModel} model */
  constructor(root, model) {
    const probe = root.appendChild(element("i"));
    const resolve = (name, className = "") => {
      Object.assign(probe, { className }).style.color = `var(--${name})`;
      return getComputedStyle(probe).color;
    };
    this.ink = Object.fromEntries(["panel", "sunk", "line", "text", "muted", "grey", "blue", "running", "amber", "teal", "violet", "olive", "pink"].map((name) => [name, resolve(name)]));
    this.accents = new Map(model.findings.map((finding) => [finding, resolve("accent", finding.accent)]));
    this.font = getComputedStyle(probe).fontFamily;
    probe.remove();
    const { running, amber, grey, muted } = this.ink;
    this.fills = {
      running, blocked: grey, suspended: grey,
      runnable: this.pattern(amber, 2.2, "M-1 7 7-1M-1 1 1-1M5 7 7 5"),
      ready: this.pattern(amber, 2.2, "M2 0V6"),
      held: this.pattern(muted, 1.4, "M1 1.5h1.4M4 4.5h1.4"),
      unknown: this.pattern(grey, 0.45, "M0 0 6 6M6 0 0 6"),
    };
    this.model = model;
  }

  /** @param {string} colour @param {number} width @param {string} path @returns {CanvasPattern} */
  pattern(colour, width, path) {
    const pen = Object.assign(element("canvas"), { width: 12, height: 12 }).getContext("2d");
    pen.scale(2, 2);
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke(new Path2D(path));
    const pattern = pen.createPattern(pen.canvas, "repeat");
    pattern.setTransform(new DOMMatrix().scale(0.5));
    return pattern;
  }

  /** Clears a canvas, and draws on it from now on. @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
  begin(canvas, width, height) {
    Object.assign(canvas, { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) });
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.textBaseline = "middle";
  }

  /** @param {string | CanvasPattern} fill @param {number} x @param {number} y @param {number} width @param {number} height */
  box(fill, x, y, width, height, alpha = 1) {
    Object.assign(this.pen, { fillStyle: fill, globalAlpha: alpha }).fillRect(x, y, width, height);
    this.pen.globalAlpha = 1;
  }

  /** @param {string} text @param {string} fill @param {number} x @param {number} y @param {number} room */
  words(text, fill, x, y, room, style = "11px") {
    const shown = fitted(text, Math.floor(room / LETTER));
    if (shown) Object.assign(this.pen, { fillStyle: fill, font: `${style} ${this.font}` }).fillText(shown, x, y, room);
  }

  /** @param {string} state @param {number} x @param {number} y @param {number} width @param {number} height */
  swatch(state, x, y, width, height) {
    this.box(this.fills[state], x, state in THIN ? y + (height - THIN[state]) / 2 : y, width, THIN[state] ?? height);
  }

  /** `full` is the share that fills the height. @param {Float32Array} columns @param {Scale} scale @param {number} top @param {number} height */
  stacks(columns, scale, top, height, full = 1, states = [...Object.keys(THIN), ...STACKED]) {
    const indices = states.map((state) => this.model.states.indexOf(state));
    const isLikeNext = (column) => {
      for (let at = column * PRESUMED; at < (column + 1) * PRESUMED; at++) if (!(Math.abs(columns[at] - columns[at + PRESUMED]) < 1e-3)) return false;
      return true;
    };
    for (let first = 0, last = 0; first < scale.width; first = ++last) {
      while (isLikeNext(last)) last++;
      const [x, width, alpha] = [scale.left + first, last + 1 - first, columns[first * PRESUMED + MIXED] > full / 2 ? 0.6 : 1];
      let bottom = top + height;
      states.forEach((state, order) => {
        const share = columns[first * PRESUMED + indices[order]] / full;
        if (share <= 0) return;
        if (state in THIN) return this.box(this.fills[state], x, top + (height - THIN[state]) / 2, width, THIN[state], Math.min(1, share) * 0.7);
        const part = Math.min(bottom - top, Math.max(0.5, share * height));
        if (state === "runnable" || state === "ready") this.box(this.ink.amber, x, bottom - part, width, part, 0.25);
        this.box(this.fills[state], x, (bottom -= part), width, part, alpha);
      });
    }
  }

  /** Calls `draw` with each item's place, but only once for a pixel. @param {Item[]} items @param {Scale} scale @param {(item: Item, x: number, width: number) => void} draw */
  each(items, scale, draw) {
    let drawn = -1;
    for (const item of items) {
      const [x, end] = [Math.max(scale.left, xOf(scale, item.start)), Math.min(scale.left + scale.width, xOf(scale, item.end))];
      if (Math.floor(end) === drawn && end - x < 1) continue;
      drawn = Math.floor(end);
      draw(item, x, end - x);
    }
  }

  /** @param {Lane} lane @param {Scale} scale @param {number} top @param {number} height */
  states(lane, scale, top, height) {
    const { model, ink } = this;
    const middle = top + height / 2;
    this.stacks(columnsOf(lane.pieces, scale, lane.level === 0 ? columnsOf(model.gaps, scale) : undefined), scale, top, height);
    this.each(between(lane.pieces, scale.from, scale.to), scale, (piece, x, width) => {
      if (width < 12 || model.states[piece.a % PRESUMED] !== "running") return;
      if (lane.level === 0) this.box(ink.panel, x, top, 0.5, height);
      if (piece.b >= 0 && width > 44) this.words(model.lanes[piece.b].name, ink.text, x + 5, middle, width - 8);
    });
    this.each(between(lane.waits, scale.from, scale.to), scale, (wait, x, width) => {
      const { finding, resource } = model.reasons[wait.a];
      // A wait narrower than a pixel is drawn fainter, or a few would look like many.
      if (finding && !finding.is_minor) this.box(this.accents.get(finding), x, top + 3, Math.max(1, width - 0.5), height - 6, clamp(width, 0.25, 1));
      if (width < 60) return;
      if (finding && !finding.is_minor) return this.words(`${finding.number} · ${resource}`, ink.panel, x + 7, middle, width - 14);
      this.pen.font = `11px ${this.font}`;
      this.box(ink.panel, x + 4, top + 4, Math.min(width - 8, this.pen.measureText(resource).width + 6), height - 8, 0.9);
      this.words(resource, ink.muted, x + 7, middle, width - 14);
    });
  }

  /** @param {Row} row @param {Scale} scale @param {number} y */
  lane({ lane, bands }, scale, y) {
    const { model, ink } = this;
    const tints = [ink.teal, ink.violet, ink.olive, ink.pink, ink.blue];
    for (const { list, items, top, height } of bands) {
      if (list === "pieces") this.states(lane, scale, y + top, height);
      else this.each(between(items, scale.from, scale.to), scale, (item, x, width) => {
        if (list === "samples") return this.box(ink.muted, x, y + top + 2, 1, height - 2, 0.6);
        this.box(tints[item.a % tints.length], x, y + top + 1, Math.max(1, width - 0.5), height - 1, 0.35);
        this.words(model.texts[item.a], ink.text, x + 4, y + top + height / 2 + 1, width - 6);
      });
    }
  }

  /** All findings share one scale. @param {Row} row @param {Scale} scale @param {number} y */
  losses({ finding, height }, scale, y) {
    const most = Math.max(...this.model.findings.flatMap(({ losses, period }) => losses.map((lost) => lost / period)));
    finding.losses.forEach((lost, index) => {
      const [x, end] = [index, index + 1].map((edge) => Math.round(xOf(scale, edge * finding.period)));
      const part = lost && Math.max(1, ((height - 6) * lost) / finding.period / most);
      this.box(this.accents.get(finding), x, y + height - 1 - part, end - x, part, 0.4);
      this.box(this.accents.get(finding), x, y + height - 1 - part, end - x, Math.min(1.5, part));
    });
  }

  /** The moments that the ruler marks, and the step between them. @param {Scale} scale @returns {[number[], number]} */
  ticks({ from, to, width }) {
    const least = Math.max(1, ((to - from) * 110) / width);
    const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((step) => step >= least);
    return [Array.from({ length: Math.floor(to / step) - Math.ceil(from / step) + 1 }, (_, index) => (Math.ceil(from / step) + index) * step), step];
  }

  /** Returns how many there are in view. @param {Scale} scale @param {number} scroll @returns {number} */
  arrows(scale, scroll) {
    const { model, pen, ink } = this;
    const rowOf = (index) => model.rowOf.get(model.lanes[index]);
    const inView = between(model.wakeups, scale.from, scale.to).filter((wakeup) => rowOf(wakeup.a) && rowOf(wakeup.b));
    for (const wakeup of inView.length > MOST_ARROWS ? [] : inView) {
      const [y0, y1] = [wakeup.a, wakeup.b].map((lane) => rowOf(lane).top - scroll + HEIGHTS.padding + HEIGHTS.pieces / 2);
      const [x0, x1] = [xOf(scale, wakeup.start), xOf(scale, wakeup.end)];
      const head = new Path2D();
      head.addPath(new Path2D("M0 0-7-3.2-7 3.2z"), new DOMMatrix().translate(x1, y1).rotateFromVector(x1 - x0, y1 - y0));
      head.addPath(new Path2D("M-2 0a2 2 0 1 0 0-.1"), new DOMMatrix().translate(x0, y0));
      pen.setLineDash(model.reasons[wakeup.c]?.isLock ? [] : [3, 3]);
      Object.assign(pen, { strokeStyle: ink.text, fillStyle: ink.text, lineWidth: 1, globalAlpha: inView.length > MOST_ARROWS / 5 ? 0.4 : 0.85 });
      pen.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
      pen.fill(head);
    }
    pen.setLineDash([]);
    pen.globalAlpha = 1;
    return inView.length;
  }

  /** @param {Row} row @param {Scale} scale @param {number} y @param {boolean} isCurrent */
  label(row, scale, y, isCurrent) {
    const { ink, model } = this;
    const isGroup = row.group !== undefined;
    this.box(isGroup ? ink.sunk : ink.panel, 0, y, scale.left, row.height - 1);
    if (isCurrent) this.box(ink.blue, 0, y, scale.left, row.height - 1, 0.14);
    if (isCurrent) this.box(ink.blue, 0, y, 3, row.height - 1);
    if (isGroup) return this.words(`${model.folded.has(row.group) ? "▸" : "▾"} ${row.name}`, ink.muted, 10, y + row.height / 2, scale.left, "600 11px");
    if (!row.finding) return this.words(row.name, ink.text, 22, y + HEIGHTS.padding + HEIGHTS.pieces / 2, scale.left - 30, "12px");
    this.words(`${row.finding.number}  ${row.name}`, this.accents.get(row.finding), 22, y + row.height / 2, scale.left - 30, "600 12px");
  }

  /** @param {TimelineView} view @param {number} height */
  rows({ scale, scroll, selection, current, brush, showsArrows }, height) {
    const { model, ink } = this;
    const [[ticks, step], right] = [this.ticks(scale), scale.left + scale.width];
    const rows = model.rows.filter((row) => row.top + row.height > scroll && row.top < scroll + height);
    ticks.forEach((time) => this.box(ink.line, Math.round(xOf(scale, time)), 0, 1, height, 0.6));
    for (const row of rows) {
      const y = row.top - scroll;
      if (row.lane) this.lane(row, scale, y);
      else if (row.finding) this.losses(row, scale, y);
      else this.box(ink.sunk, 0, y, right, row.height);
      this.box(ink.line, 0, y + row.height - 1, right, 1);
    }
    for (const span of [selection, brush].filter(Boolean)) {
      const [x, end] = [xOf(scale, span.start), xOf(scale, span.end)];
      const row = model.rowOf.get(span.owner);
      this.box(ink.blue, x, 0, Math.max(1, end - x), height, span === brush ? 0.2 : 0.07);
      Object.assign(this.pen, { strokeStyle: ink.text, lineWidth: 1.5 });
      if (row) this.pen.strokeRect(x, row.top - scroll + (span.band?.top ?? 1), end - x, span.band?.height ?? row.height - 3);
    }
    const arrows = showsArrows ? this.arrows(scale, scroll) : 0;
    this.box(ink.panel, 0, model.height - scroll, scale.left, height);
    rows.forEach((row) => this.label(row, scale, row.top - scroll, row === model.rowOf.get(current)));
    this.box(ink.panel, 0, 0, right, HEIGHTS.ruler);
    this.box(ink.line, 0, HEIGHTS.ruler - 1, right, 1);
    this.box(ink.line, scale.left - 1, 0, 1, height);
    for (const time of ticks) {
      this.box(ink.grey, Math.round(xOf(scale, time)), HEIGHTS.ruler - 16, 1, 16);
      this.words(duration(time, step), ink.muted, xOf(scale, time) + 5, HEIGHTS.ruler - 10, 104);
    }
    const hint = arrows > MOST_ARROWS ? " · zoom in for arrows" : "";
    this.words(`${duration(scale.to - scale.from)} shown${hint}`, ink.muted, 10, HEIGHTS.ruler - 11, scale.left - 14);
  }

  /** The threads that run or want to over the whole run, and the part in view. @param {Scale} scale @param {number} height */
  overview(scale, height) {
    const { model, ink } = this;
    const whole = { ...scale, from: 0, to: model.wall };
    if (this.totals?.length !== scale.width * PRESUMED) {
      this.totals = new Float32Array(scale.width * PRESUMED);
      model.lanes.filter((lane) => lane.level === 1).forEach((lane) => columnsOf(lane.pieces, whole, this.totals));
    }
    const indices = STACKED.map((state) => model.states.indexOf(state));
    const busy = Array.from({ length: scale.width }, (_, column) => indices.reduce((sum, state) => sum + this.totals[column * PRESUMED + state], 0));
    const most = Math.max(1, Math.round(Math.max(...busy)));
    const [x, end] = [xOf(whole, scale.from), xOf(whole, scale.to)];
    this.stacks(this.totals, whole, 6, height - 7, most, STACKED);
    this.box(ink.panel, scale.left, 0, x - scale.left, height, 0.55);
    this.box(ink.panel, end, 0, scale.width, height, 0.55);
    Object.assign(this.pen, { strokeStyle: ink.blue, lineWidth: 2 }).strokeRect(x + 1, 1, Math.max(1, end - x - 2), height - 3);
    this.box(ink.line, 0, height - 1, scale.left + scale.width + 20, 1);
    this.words(`Whole run, ${duration(model.wall)}`, ink.text, 10, height / 2 - 8, scale.left - 14, "600 12px");
    this.words(`active threads, 0 to ${most}`, ink.muted, 10, height / 2 + 9, scale.left - 14);
  }
}
