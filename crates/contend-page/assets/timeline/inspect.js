// Says in words what lies at a point of the timeline, and what ran in the part that is in view.

/** @typedef {{start: number, end: number, owner: Lane | Finding, band?: Band, lines: string[]}} Selection */

const STATE_WORDS = {
  running: "Running",
  runnable: "Waiting for a CPU",
  ready: "Waiting for a thread",
  blocked: "Blocked",
  suspended: "Suspended",
  held: "Contend's own: a solo hold, or the recorder",
  unknown: "Context switches were not recorded here, to stay within --budget or for want of permission",
};
const MOST_PLACES = 5;
const PLACE_LETTERS = 48;

/** @type {(span: Span) => string} */
const whenWords = ({ start, end }) => `${duration(end - start)}, from ${duration(start, Math.max(1, (end - start) / 100))}`;

/** The item that holds `time`, or else the nearest within `slack`. @type {(items: Item[], time: number, slack: number) => Item | undefined} */
function itemAt(items, time, slack) {
  const distance = (item) => Math.max(0, item.start - time, time - item.end);
  return between(items, time - slack, time + slack).sort((a, b) => distance(a) - distance(b))[0];
}

/** @type {(model: TimelineModel, lane: Lane, wait: Item) => string[]} */
function waitWords(model, lane, wait) {
  const { resource, place, finding, isLock } = model.reasons[wait.a];
  const wakeup = between(model.wakeups, wait.start, wait.end).findLast((wakeup) => model.lanes[wakeup.b] === lane && wakeup.end <= wait.end && wakeup.end > wait.start);
  return [
    `Waits for ${resource}`,
    `${lane.name}: ${whenWords(wait)}`,
    `in ${place}`,
    wakeup && `${isLock ? "handed over" : "woken"} by ${model.lanes[wakeup.a].name}`,
    finding && `part of finding ${finding.number}, ${finding.title}`,
  ].filter(Boolean);
}

/** @type {(model: TimelineModel, lane: Lane, piece: Item) => string[]} */
function pieceWords(model, lane, piece) {
  const parts = piece.shares?.map((share, state) => share > 0 && `${percent(share)} ${model.states[state]}`).filter(Boolean);
  return [
    parts ? "A summary of many short stretches" : STATE_WORDS[model.states[piece.a % PRESUMED]],
    `${lane.name}: ${whenWords(piece)}`,
    parts?.join(", "),
    piece.b >= 0 && `${lane.level === 0 ? "by" : "on"} ${model.lanes[piece.b].name}`,
    piece.a >= PRESUMED && "presumed: context switches were not recorded for a part of it",
  ].filter(Boolean);
}

/** @type {(model: TimelineModel, row: Row, y: number, time: number, slack: number) => Selection | undefined} */
function inspect(model, { lane, bands, finding }, y, time, slack) {
  if (finding) {
    const index = Math.min(Math.floor(time / finding.period), finding.losses.length - 1);
    const span = { start: index * finding.period, end: (index + 1) * finding.period };
    return { ...span, owner: finding, lines: [finding.title, `about ${duration(finding.losses[index])} of thread time lost in these ${whenWords(span)}`] };
  }
  const band = bands?.findLast((band) => band.top <= y) ?? bands?.[0];
  const wait = band?.list === "pieces" && itemAt(lane.waits, time, 0);
  const item = wait || (band && (itemAt(band.items, time, slack) ?? (lane.level === 0 && itemAt(model.gaps, time, 0))));
  if (!item) return undefined;
  const named = (kind) => [model.texts[item.a], `${kind} on ${lane.name}: ${whenWords(item)}`];
  const words = {
    pieces: () => (wait ? waitWords : pieceWords)(model, lane, item),
    samples: () => [model.texts[item.a], `a sample of ${lane.name} at ${duration(item.start, 1000)}`],
    runs: () => named("a task's run"),
    calls: () => named("a call"),
  };
  return { start: item.start, end: item.end, owner: lane, band, lines: words[band.list]() };
}

/** Where the samples in view fell. @type {(model: TimelineModel, lanes: Lane[], title: string, scale: Scale) => HTMLElement[]} */
function profileOf(model, lanes, title, { from, to }) {
  const samples = lanes.flatMap((lane) => between(lane.samples, from, to));
  const times = samples.reduce((times, { a, b }) => times.set(a, (times.get(a) ?? 0) + b), new Map());
  const total = samples.reduce((sum, sample) => sum + sample.b, 0) || 1;
  const line = ([text, time]) => {
    const line = element("p");
    line.style.setProperty("--share", percent(time / total));
    line.append(element("span", percent(time / total)), Object.assign(element("code", fitted(model.texts[text], PLACE_LETTERS)), { title: model.texts[text] }));
    return line;
  };
  const lines = [...times].sort((a, b) => b[1] - a[1]).slice(0, MOST_PLACES).map(line);
  const basis = element("span", `${title}: ${samples.length || "no"} sample${samples.length === 1 ? "" : "s"}`, "muted");
  return [element("h3", "Running, in view"), ...lines, basis];
}
