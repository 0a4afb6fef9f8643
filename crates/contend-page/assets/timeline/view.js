// The part of the timeline that is in view, and how pointer and keys move it.

const LABEL_WIDTH = 232;
const SHORTEST_VIEW = 200;
/** A press that moves less than this many pixels is a click. */
const CLICK_SLACK = 3;

class TimelineView {
  /** @param {HTMLElement} root */
  constructor(root) {
    const part = (selector) => root.querySelector(selector);
    Object.assign(this, { root, part, scroller: part(".lanes"), canvas: part(".extent canvas"), showsArrows: true });
  }

  /** Nothing is unpacked until the timeline is first shown. @param {number} number of a finding, or NaN */
  open(number) {
    if (!this.model) this.start();
    this.visit(this.model.findings.find((finding) => finding.number === number), 0);
    this.canvas.focus({ preventScroll: true });
  }

  start() {
    this.model = new TimelineModel(JSON.parse(this.part("script").textContent));
    [this.from, this.to] = [0, this.model.wall];
    for (const finding of this.model.findings) {
      const chip = Object.assign(element("button", "", finding.accent), { title: finding.title, hidden: finding.is_minor, disabled: finding.moments.length === 0 });
      chip.append(element("span", finding.number, "badge"), finding.cause);
      chip.addEventListener("click", () => this.visit(finding, finding === this.finding ? this.rank + 1 : 0));
      this.part(".chips").append(chip);
    }
    const actions = {
      in: () => this.zoom(0.5),
      out: () => this.zoom(2),
      all: () => this.show(0, Infinity),
      earlier: () => this.visit(this.finding, this.rank - 1),
      later: () => this.visit(this.finding, this.rank + 1),
    };
    this.root.querySelectorAll("[data-act]").forEach((button) => button.addEventListener("click", actions[button.dataset.act]));
    this.part("[type=checkbox]").addEventListener("change", ({ target }) => this.update({ showsArrows: target.checked }));
    this.part("[type=search]").addEventListener("input", ({ target }) => {
      this.model.filter = target.value.toLowerCase();
      this.layOut();
    });
    this.scroller.addEventListener("scroll", () => this.update());
    this.canvas.addEventListener("keydown", (event) => this.press(event, actions));
    this.followPointer();
    new ResizeObserver(() => this.update()).observe(this.scroller);
    this.restyle();
    this.layOut();
    this.select(undefined);
  }

  restyle() {
    if (!this.model) return;
    this.painter = new Painter(this.root, this.model);
    for (const entry of this.root.querySelectorAll("[data-state]")) {
      entry.hidden = ["ready", "suspended"].includes(entry.dataset.state) && !this.model.lanes.some((lane) => lane.level === 2);
      this.painter.begin(entry.firstElementChild, 22, 12);
      this.painter.swatch(entry.dataset.state, 0, 0, 22, 12);
    }
    this.update();
  }

  layOut() {
    this.model.layOut();
    this.part(".extent").style.height = `${this.model.height}px`;
    this.update();
  }

  /** @returns {Scale} */
  get scale() {
    const left = Math.round(Math.min(LABEL_WIDTH, this.scroller.clientWidth / 3));
    return { from: this.from, to: this.to, left, width: Math.max(1, this.scroller.clientWidth - left) };
  }

  get scroll() {
    return this.scroller.scrollTop;
  }

  /** Draws once, however many changes come before the next frame. @param {object} changes */
  update(changes = {}) {
    Object.assign(this, changes);
    Object.assign(this.root.dataset, { from: this.from, to: this.to });
    this.frame ??= requestAnimationFrame(() => {
      this.frame = undefined;
      const [{ clientWidth, clientHeight }, overview, { painter, model, scale }] = [this.scroller, this.part(".overview"), this];
      if (clientWidth === 0) return;
      painter.begin(overview, overview.clientWidth, overview.clientHeight);
      painter.overview(scale, overview.clientHeight);
      this.canvas.style.height = `${clientHeight}px`;
      painter.begin(this.canvas, clientWidth, clientHeight);
      painter.rows(this, clientHeight);
      const isThread = this.current?.level === 1 && between(this.current.samples, this.from, this.to).length > 0;
      this.part(".in-view").replaceChildren(...profileOf(model, isThread ? [this.current] : model.lanes, isThread ? this.current.name : "All threads", scale));
    });
  }

  /** @param {number} from @param {number} to */
  show(from, to) {
    const length = Math.min(this.model.wall, Math.max(SHORTEST_VIEW, to - from));
    const start = clamp(from, 0, this.model.wall - length);
    this.update({ from: start, to: start + length });
  }

  /** @param {number} factor @param {number} centre the moment that stays where it is */
  zoom(factor, centre = (this.from + this.to) / 2) {
    const bounded = Math.max(factor, SHORTEST_VIEW / (this.to - this.from));
    this.show(centre - (centre - this.from) * bounded, centre + (this.to - centre) * bounded);
  }

  /** @param {number} share of the view */
  pan(share) {
    const shift = share * (this.to - this.from);
    this.show(this.from + shift, this.to + shift);
  }

  /** @param {Selection | undefined} selection */
  select(selection, title = "Selection") {
    const body = selection ? paragraphs(selection.lines) : [element("span", "Click anything in a lane, or a finding above.", "muted")];
    this.part(".selection").replaceChildren(element("h3", title), ...body);
    this.update({ selection, current: selection?.owner });
  }

  /** @param {Row | undefined} row */
  reveal(row) {
    if (!row) return;
    this.scroller.scrollTop = clamp(this.scroll, row.top + row.height - this.scroller.clientHeight, row.top - HEIGHTS.ruler);
    this.update({ current: row.lane ?? row.finding ?? row.group });
  }

  /** Goes to one of a finding's worst moments. @param {Finding | undefined} finding @param {number} rank */
  visit(finding, rank) {
    const count = finding?.moments.length;
    if (!count) return;
    Object.assign(this, { finding, rank: (rank + count) % count });
    const [{ model }, { span, view, lane: key, what }] = [this, finding.moments[this.rank]];
    const lane = model.lanes.find((lane) => lane.key === key);
    finding.is_minor = false;
    model.findings.forEach((other, index) => Object.assign(this.part(".chips").children[index], { hidden: other.is_minor, ariaPressed: String(other === finding) }));
    this.part(".moments").hidden = false;
    this.part(".moments output").textContent = `worst ${what} ${this.rank + 1} of ${count}`;
    model.folded.delete(lane?.level ?? 3);
    this.part("[type=search]").value = model.filter = "";
    this.layOut();
    this.show(view.start, view.end);
    const row = model.rowOf.get(lane ?? finding);
    const y = row?.bands?.find((band) => what === "run" && band.list === "runs")?.top ?? 0;
    this.select(row && inspect(model, row, y, (span.start + span.end) / 2, 0), `Finding ${finding.number}: worst ${what} ${this.rank + 1} of ${count}`);
    this.reveal(row);
  }

  /** @param {number} group */
  fold(group) {
    if (!this.model.folded.delete(group)) this.model.folded.add(group);
    this.layOut();
  }

  /** Selects the current lane's next or previous stretch. @param {1 | -1} direction */
  step(direction) {
    const [lane, { selection, from, to }] = [this.current, this];
    if (!lane?.pieces) return;
    const { start, end } = selection?.owner === lane ? selection : { start: (from + to) / 2, end: (from + to) / 2 };
    const piece = lane.pieces[direction > 0 ? firstWhere(lane.pieces, (piece) => piece.end > end) : firstWhere(lane.pieces, (piece) => piece.start >= start) - 1];
    if (!piece) return;
    this.select(inspect(this.model, this.model.rowOf.get(lane), 0, direction > 0 ? piece.end - 0.5 : piece.start + 0.5, 0));
    if (piece.end <= from || piece.start >= to) this.pan((piece.start - (from + to) / 2) / (to - from));
  }

  /** @param {KeyboardEvent} event @param {Object<string, () => void>} actions */
  press(event, actions) {
    const { model, selection, current } = this;
    const move = (rows) => this.reveal(model.rows[clamp(model.rows.indexOf(model.rowOf.get(current)) + rows, 0, model.rows.length - 1)]);
    const keys = [
      [["+", "=", "w"], actions.in],
      [["-", "s"], actions.out],
      [["0", "home"], actions.all],
      [["n"], actions.later],
      [["p"], actions.earlier],
      [["arrowleft", "a"], () => this.pan(-0.2)],
      [["arrowright", "d"], () => this.pan(0.2)],
      [["arrowup"], () => move(-1)],
      [["arrowdown"], () => move(1)],
      [["[", ","], () => this.step(-1)],
      [["]", "."], () => this.step(1)],
      [["f"], () => selection && this.fit(selection)],
      [["enter", " "], () => (typeof current === "number" ? this.fold(current) : current?.moments ? this.visit(current, 0) : this.step(1))],
      [["escape"], () => this.select(undefined)],
      [[..."123456789"], () => this.visit(model.findings.find((finding) => finding.number === Number(event.key)), 0)],
    ];
    const act = keys.find(([names]) => names.includes(event.key.toLowerCase()))?.[1];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  }

  /** @param {Span} span */
  fit({ start, end }) {
    this.show(start - (end - start) / 4, end + (end - start) / 4);
  }

  /** @param {MouseEvent} event @returns {{time: number, row: Row | undefined, isOnLabel: boolean, found: Selection | undefined}} */
  locate({ offsetX, offsetY }) {
    const [{ left, width, from, to }, y] = [this.scale, offsetY + this.scroll];
    const time = from + clamp((offsetX - left) / width, 0, 1) * (to - from);
    const row = offsetY < HEIGHTS.ruler ? undefined : this.model.rows.find((row) => y >= row.top && y < row.top + row.height);
    const found = row && offsetX >= left ? inspect(this.model, row, y - row.top, time, (CLICK_SLACK * (to - from)) / width) : undefined;
    return { time, row, isOnLabel: offsetX < left, found };
  }

  /** @param {PointerEvent} event */
  click(event) {
    const { row, isOnLabel, found } = this.locate(event);
    if (row?.group !== undefined) return this.fold(row.group);
    if (row?.finding && isOnLabel) return this.visit(row.finding, 0);
    this.select(found);
    this.reveal(row);
  }

  followPointer() {
    const [{ canvas }, overview] = [this, this.part(".overview")];
    let drag;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      drag = { x: event.offsetX, time: this.locate(event).time, picks: event.shiftKey || event.offsetY < HEIGHTS.ruler, hasMoved: false };
    });
    canvas.addEventListener("pointermove", (event) => {
      const { time, row, isOnLabel, found } = this.locate(event);
      showTip(event, drag ? undefined : isOnLabel && row && row.group === undefined ? [row.name] : found?.lines);
      if (!drag || !(drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > CLICK_SLACK)) return;
      if (drag.picks) this.update({ brush: { start: Math.min(time, drag.time), end: Math.max(time, drag.time) } });
      else this.pan((drag.time - time) / (this.to - this.from));
    });
    canvas.addEventListener("pointerup", (event) => {
      if (this.brush) this.show(this.brush.start, this.brush.end);
      else if (drag && !drag.hasMoved) this.click(event);
    });
    canvas.addEventListener("lostpointercapture", () => this.update({ brush: (drag = undefined) }));
    canvas.addEventListener("pointerleave", () => showTip());
    canvas.addEventListener("dblclick", () => this.selection && this.fit(this.selection));
    canvas.addEventListener("wheel", (event) => {
      const { time, isOnLabel } = this.locate(event);
      // Over the names, the wheel scrolls through the lanes.
      if (isOnLabel && !event.ctrlKey) return;
      event.preventDefault();
      showTip();
      if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan((event.deltaX || event.deltaY) / this.scale.width);
      else this.zoom(Math.exp(clamp(event.deltaY * (event.ctrlKey ? 0.01 : 0.003), -1, 1)), time);
    }, { passive: false });
    /** @type {(event: PointerEvent) => void} */
    const centre = (event) => {
      if (event.buttons !== 1) return;
      overview.setPointerCapture(event.pointerId);
      const time = ((event.offsetX - this.scale.left) / this.scale.width) * this.model.wall;
      this.pan((time - (this.from + this.to) / 2) / (this.to - this.from));
    };
    ["pointerdown", "pointermove"].forEach((name) => overview.addEventListener(name, centre));
  }
}
