// The timeline's data, unpacked, and the rows that it is laid out in.

/**
 * Anything with a time. `a` and `b` depend on the list: see `Track` in the analysis.
 * @typedef {{start: number, end: number, a: number, b: number, c?: number, shares?: number[], reach: number}} Item
 * @typedef {{key: string, level: number, name: string, pieces: Item[], waits: Item[], runs: Item[], calls: Item[], samples: Item[]}} Lane
 * @typedef {{start: number, end: number}} Span
 * @typedef {{span: Span, view: Span, lane: ?string, what: string}} WorstMoment
 * @typedef {{number: number, cause: string, title: string, accent: string, is_minor: boolean, losses: number[], period: number, moments: WorstMoment[], waits: number[]}} Finding
 * @typedef {{name: string, top: number, height: number, group?: number, finding?: Finding, lane?: Lane, bands?: Band[]}} Row
 * One strip of a lane's row.
 * @typedef {{list: "pieces" | "samples" | "runs" | "calls", items: Item[], top: number, height: number}} Band
 */

const [MIXED, PRESUMED] = [7, 8];
const GROUPS = ["CPUs", "Threads", "Tasks", "Lost time"];
const HEIGHTS = { ruler: 26, group: 22, finding: 34, pieces: 22, samples: 6, runs: 16, calls: 16, padding: 4 };
const MOST_DEPTHS = 8;
/** With more CPUs than this, their group starts folded. */
const MOST_CPUS_OPEN = 8;

/** `reach` is the latest end so far, by which a list whose items overlap can be searched. @type {(items: Item[]) => Item[]} */
function searchable(items) {
  items.reduce((reach, item) => (item.reach = Math.max(reach, item.end)), 0);
  return items;
}

/** Rows of a start, a length and `extras` more numbers. @type {(numbers: number[], extras: number, mayMix?: boolean) => Item[]} */
function unpack(numbers, extras, mayMix = false) {
  const items = [];
  for (let at = 0, start = 0; at < numbers.length; ) {
    start += numbers[at];
    const item = { start, end: start + numbers[at + 1], a: numbers[at + 2], b: numbers[at + 3], c: numbers[at + 4], shares: undefined, reach: 0 };
    at += 2 + extras;
    if (mayMix && item.a % PRESUMED === MIXED) item.shares = numbers.slice(at, (at += MIXED)).map((part) => part / 1000);
    items.push(item);
  }
  return searchable(items);
}

/** The index of the first item that passes a test which all later ones pass too. @type {(items: Item[], test: (item: Item) => boolean) => number} */
function firstWhere(items, test) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @type {(items: Item[], from: number, to: number) => Item[]} */
const between = (items, from, to) =>
  items.slice(firstWhere(items, (item) => item.reach >= from), firstWhere(items, (item) => item.start > to)).filter((item) => item.end >= from);

class TimelineModel {
  /** @param {{tracks: object, findings: Finding[]}} data */
  constructor({ tracks, findings }) {
    Object.assign(this, { findings, texts: tracks.texts, states: tracks.states, wall: Math.max(1, tracks.wall) });
    /** @type {Lane[]} */
    this.lanes = tracks.lanes.map((lane) => ({
      ...lane,
      pieces: unpack(lane.pieces, 2, true),
      waits: unpack(lane.waits, 1),
      runs: unpack(lane.runs, 2),
      calls: unpack(lane.calls, 2),
      samples: unpack(lane.samples, 2),
    }));
    this.gaps = this.gapsOf(this.lanes.filter((lane) => lane.level === 1));
    this.wakeups = unpack(tracks.wakeups, 3);
    this.reasons = tracks.reasons.map(([resource, place, isLock]) => ({ resource: this.texts[resource], place: this.texts[place], isLock, finding: undefined }));
    for (const finding of findings.toReversed()) finding.waits.forEach((kind) => (this.reasons[kind].finding = finding));
    this.bands = new Map(this.lanes.map((lane) => [lane, TimelineModel.bandsOf(lane)]));
    this.folded = new Set(this.lanes.filter((lane) => lane.level === 0).length > MOST_CPUS_OPEN ? [0] : []);
    this.filter = "";
    this.layOut();
  }

  /** Where some thread's state is unknown, a CPU that looks idle may not be. @param {Lane[]} threads @returns {Item[]} */
  gapsOf(threads) {
    const unknown = this.states.indexOf("unknown");
    const isUnknown = (piece) => (piece.shares ? piece.shares[unknown] > 0.5 : piece.a % PRESUMED === unknown);
    const gaps = [];
    for (const { start, end } of threads.flatMap((lane) => lane.pieces.filter(isUnknown)).sort((a, b) => a.start - b.start)) {
      if (start <= gaps.at(-1)?.end) gaps.at(-1).end = Math.max(gaps.at(-1).end, end);
      else gaps.push({ start, end, a: unknown, b: -1 });
    }
    return searchable(gaps);
  }

  /** @param {Lane} lane @returns {Band[]} */
  static bandsOf(lane) {
    const depths = [...new Set(lane.calls.map((call) => call.b))].sort((a, b) => a - b).slice(0, MOST_DEPTHS);
    const calls = depths.map((depth) => ["calls", searchable(lane.calls.filter((call) => call.b === depth))]);
    let top = HEIGHTS.padding;
    return [["pieces", lane.pieces], ["samples", lane.samples], ["runs", lane.runs], ...calls]
      .filter(([list, items]) => list === "pieces" || items.length > 0)
      .map(([list, items]) => ({ list, items, top: (top += HEIGHTS[list]) - HEIGHTS[list], height: HEIGHTS[list] }));
  }

  layOut() {
    const laneRow = (lane) => {
      const bands = this.bands.get(lane);
      return { name: lane.name, lane, bands, height: bands.at(-1).top + bands.at(-1).height + HEIGHTS.padding };
    };
    const members = (group) =>
      group === 3
        ? this.findings.filter((finding) => finding.losses.length > 0 && !finding.is_minor).map((finding) => ({ name: finding.title, finding, height: HEIGHTS.finding }))
        : this.lanes.filter((lane) => lane.level === group && lane.name.toLowerCase().includes(this.filter)).map(laneRow);
    /** @type {Row[]} */
    this.rows = [3, 0, 1, 2].flatMap((group) => {
      const rows = members(group);
      const heading = { name: `${GROUPS[group]} (${rows.length})`, group, height: HEIGHTS.group };
      return rows.length === 0 ? [] : [heading, ...(this.folded.has(group) ? [] : rows)];
    });
    this.height = this.rows.reduce((top, row) => (row.top = top) + row.height, HEIGHTS.ruler);
    this.rowOf = new Map(this.rows.map((row) => [row.lane ?? row.finding ?? row.group, row]));
  }
}
