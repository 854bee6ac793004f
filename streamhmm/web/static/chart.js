// Lanes on canvases over one axis, with zoom. A classic script, so that a report can inline it.
//
//   const chart = new Chart(element, { timeZone, onRange });
//   chart.draw({ extent: [from, to], dated, unit, lanes });
//
// x is in epoch seconds, or with `dated: false` in `unit`. A lane's parts are optional, and sorted:
//   name, note   text or elements, before and after it; `marked` gives the name the alarm's colour
//   bars, bands  [start, end, colour, label, share of the height]; bands are faint
//   marks        [start, end, label], hatched as alarms
//   braces       [start, end, label], drawn over bars
//   line         { x, y, low, high }, in which a null y is a gap; low and high are an envelope
//   area         { x, y, colour }
//   height, limits, symbols, format   in pixels; [lowest, highest]; names of the y; y to text
// A colour is the name of one of the theme's, such as `Chart.state(2)` or "alarm".
const Chart = (() => {
  const COLOURS = 16;
  const [MINUTE, HOUR, DAY, MONTH] = [60, 3600, 86400, 30 * 86400];
  const CLOCK_STEPS = [
    ...[1, 2, 5, 10, 15, 30].flatMap((step) => [step, step * MINUTE]),
    ...[1, 2, 3, 6, 12].map((step) => step * HOUR),
    ...[1, 2, 7, 14].map((step) => step * DAY),
    ...[1, 3, 6, 12, 60, 240, 1200].map((step) => step * MONTH),
  ].sort((a, b) => a - b);
  const [GUTTER, TICK_ROOM, LEAST_DRAG, STRIP] = [46, 76, 6, 6]; // pixels

  function make(tag, className, ...children) {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...children);
    return element;
  }

  /** Replaces only the children that differ, so that a link keeps its focus and a click is not lost. */
  function keep(element, content) {
    const given = document.createDocumentFragment();
    given.append(...[content ?? []].flat());
    const wanted = [...given.childNodes];
    wanted.forEach((node, place) => {
      const present = element.childNodes[place];
      if (!present) element.append(node);
      else if (!present.cloneNode().isEqualNode(node.cloneNode())) present.replaceWith(node);
      else if (!present.isEqualNode(node)) keep(present, [...node.childNodes]);
    });
    while (element.childNodes.length > wanted.length) element.lastChild.remove();
  }

  /** The position of the first of the sorted numbers that is not below `value`. */
  function bisect(numbers, value) {
    let [low, high] = [0, numbers.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (numbers[middle] < value) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  const within = ({ x }, [from, to]) => [
    Math.max(0, bisect(x, from) - 1),
    Math.min(x.length, bisect(x, to) + 1),
  ];

  function multiples(step, from, to) {
    const first = Math.ceil(from / step);
    const length = Math.min(200, Math.floor(to / step) - first + 1);
    return Array.from({ length }, (_, n) => (first + n) * step + 0);
  }

  function roundStep(least) {
    const power = 10 ** Math.floor(Math.log10(least));
    return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  }

  function figure(value, digits = 5) {
    const size = Math.abs(value);
    const notation = size >= 1e9 || (size && size < 1e-4) ? "scientific" : "standard";
    return value.toLocaleString(undefined, { maximumSignificantDigits: digits, notation });
  }

  /** Times as a wall clock in one zone shows them. */
  class Clock {
    constructor(timeZone) {
      const format = (fields, locale) => {
        const made = new Intl.DateTimeFormat(locale, { timeZone, hourCycle: "h23", ...fields });
        return (time) => made.format(Math.round(1000 * time));
      };
      const [minute, day] = [{ hour: "2-digit", minute: "2-digit" }, { month: "short", day: "numeric" }];
      this.minute = format(minute);
      this.second = format({ ...minute, second: "2-digit" });
      this.instant = format({ ...minute, second: "2-digit", fractionalSecondDigits: 3 });
      this.day = format(day);
      this.date = format({ ...day, year: "numeric" });
      this.month = format({ month: "short" });
      this.year = format({ year: "numeric" });
      this.zone = format({ timeZoneName: "longOffset" }, "en");
    }

    offset(time) {
      const [, sign, hours, minutes] = this.zone(time).match(/GMT(.)(\d+):(\d+)/) ?? [0, "+", 0, 0];
      return (sign === "+" ? 1 : -1) * (hours * HOUR + minutes * MINUTE);
    }

    /** [time, label, wider label] for round times at least `least` apart. */
    ticks(from, to, least) {
      const step = least < 0.5 ? roundStep(least) : (CLOCK_STEPS.find((each) => each >= least) ?? least);
      const shift = this.offset(from);
      let walls = multiples(step, from + shift - (step > HOUR) * HOUR, to + shift + (step > HOUR) * HOUR);
      if (step >= MONTH) {
        const month = (time) => ((date) => 12 * date.getUTCFullYear() + date.getUTCMonth())(new Date(1000 * time));
        walls = multiples(Math.round(step / MONTH), month(from), month(to) + 1).map(
          (months) => Date.UTC(2000, months - 24000) / 1000,
        );
      }
      const [, label, wider] = [
        [MONTH, this.month, this.year],
        [DAY, this.day, this.year],
        [MINUTE, this.minute, this.date],
        [1, this.second, this.date],
        [0, this.instant, this.date],
      ].find(([size]) => step >= size);
      return walls
        .map((wall) => wall - (step > HOUR ? this.offset(wall - shift) : shift))
        .filter((time) => from <= time && time <= to)
        .map((time) => [time, label(time), wider(time)]);
    }
  }

  /** Paints one lane, or the axis. */
  class Painter {
    constructor(canvas, height, { range, left, width, style }) {
      const ratio = devicePixelRatio;
      [canvas.width, canvas.height] = [Math.round(width * ratio), Math.round(height * ratio)];
      this.pen = canvas.getContext("2d");
      this.pen.scale(ratio, ratio);
      this.pen.font = `11.5px ${style.fontFamily}`;
      this.pen.lineJoin = this.pen.lineCap = "round";
      Object.assign(this, { range, left, width, height, style });
    }

    x(value) {
      const [from, to] = this.range;
      return this.left + ((this.width - this.left) * (value - from)) / (to - from);
    }

    use(colour, opacity = 1) {
      this.pen.fillStyle = this.pen.strokeStyle = this.style.getPropertyValue(`--${colour}`);
      this.pen.globalAlpha = opacity;
    }

    /** On whole device pixels, so that neighbours leave no seam; the briefest still shows. */
    box(start, end, top, bottom, least = 1) {
      if (end < this.range[0] || start > this.range[1]) return null;
      const [a, b] = [Math.max(this.left, this.x(start)), Math.min(this.width, this.x(end))].map(
        (x) => Math.round(x * devicePixelRatio) / devicePixelRatio,
      );
      return [Math.min(a, this.width - least), top, Math.max(least, b - a), bottom - top];
    }

    spans(spans, opacity, top = 0) {
      for (const [start, end, colour, , share] of spans) {
        const box = this.box(start, end, top + (this.height - top) * (1 - (share ?? 1)), this.height);
        if (!box) continue;
        this.use(colour, opacity);
        this.pen.fillRect(...box);
      }
    }

    hatch(marks, bottom, opacity) {
      const { pen } = this;
      pen.save();
      pen.beginPath();
      for (const box of marks.map(([start, end]) => this.box(start, end, 0, bottom, 3))) if (box) pen.rect(...box);
      pen.clip();
      this.use("alarm", bottom > STRIP ? 0.04 : 0.3);
      pen.fillRect(0, 0, this.width, bottom);
      this.use("alarm", opacity);
      pen.beginPath();
      pen.lineWidth = bottom > STRIP ? 1 : 2.5;
      for (let x = 0; x < this.width + bottom; x += 7) {
        pen.moveTo(x, 0);
        pen.lineTo(x - bottom, bottom);
      }
      pen.stroke();
      pen.restore();
    }

    braces(braces, top) {
      this.use("ink", 0.85);
      for (const [start, end] of braces) {
        const [x, , width] = this.box(start, end, 0, 0, 2) ?? [];
        if (!width) continue;
        this.pen.fillRect(x, top - 5, width, 1.5);
        if (start >= this.range[0]) this.pen.fillRect(x, top - 5, 1.5, 5);
        if (end <= this.range[1]) this.pen.fillRect(x + width - 1.5, top - 5, 1.5, 5);
      }
    }

    scale({ line, area, limits, symbols, format }) {
      let [low, high] = limits ?? (symbols ? [-0.3, symbols.length - 0.7] : [Infinity, -Infinity]);
      for (const curve of limits || symbols ? [] : [line, area].filter(Boolean)) {
        const [first, end] = within(curve, this.range);
        for (let i = first; i < end; i++) {
          if (curve.y[i] === null) continue;
          low = Math.min(low, curve.low?.[i] ?? curve.y[i]);
          high = Math.max(high, curve.high?.[i] ?? curve.y[i]);
        }
      }
      if (low > high) [low, high] = [0, 1];
      const slack = high / 2 - low / 2 > 1e-12 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1;
      [low, high] = [low - slack, high + slack];
      const room = this.height - 12;
      this.y = (value) => 6 + room * ((high / 2 - value / 2) / (high / 2 - low / 2));
      const step = roundStep((high / 2 - low / 2) * 2 * Math.min(0.4, 16 / room));
      const ticks = limits ?? multiples(symbols ? Math.max(1, step) : step, low, high);
      Object.assign(this.pen, { textAlign: "right", textBaseline: "middle" });
      for (const tick of ticks) {
        this.use("ink", 0.08);
        this.pen.fillRect(this.left, Math.round(this.y(tick)), this.width, 1);
        this.use("muted");
        const text = symbols?.[tick] ?? format?.(tick) ?? figure(tick, 10);
        this.pen.fillText(text, this.left - 6, this.y(tick), this.left - 6);
      }
      this.pen.beginPath();
      this.pen.rect(this.left, 0, this.width, this.height);
      this.pen.clip();
    }

    /** Calls `paint` with the positions of each unbroken run of points in view. */
    runs(curve, paint) {
      const [first, end] = within(curve, this.range);
      let run = [];
      for (let i = first; i <= end; i++) {
        if (i < end && curve.y[i] !== null) run.push(i);
        else if (run.length) {
          this.pen.beginPath();
          paint(run, (at, y) => this.pen.lineTo(this.x(curve.x[at]), this.y(y)));
          run = [];
        }
      }
    }

    fill(curve, tops, bottomAt) {
      this.runs(curve, (run, to) => {
        for (const i of run) to(i, tops[i]);
        for (const i of run.reverse()) to(i, bottomAt(i));
        this.pen.fill();
      });
    }

    line(line) {
      this.use("ink", 0.25);
      if (line.low) this.fill(line, line.high, (i) => line.low[i]);
      this.use(line.colour ?? "ink");
      this.pen.lineWidth = 1.2;
      this.runs(line, (run, to) => {
        if (run.length > 1) for (const i of run) to(i, line.y[i]);
        else this.pen.arc(this.x(line.x[run[0]]), this.y(line.y[run[0]]), 1.2, 0, 2 * Math.PI);
        this.pen.stroke();
      });
    }

    lane(lane, ticks) {
      const { bars, bands, marks, braces, line, area } = lane;
      const top = (marks || braces) && bars && !line ? STRIP + 2 : 0;
      this.use("ink", line || area ? 0.02 : 0.045);
      this.pen.fillRect(this.left, top, this.width, this.height);
      this.use("ink", 0.07);
      for (const [tick] of ticks) this.pen.fillRect(Math.round(this.x(tick)), top, 1, this.height);
      this.spans(bands ?? [], 0.2);
      this.spans(bars ?? [], 1, top);
      if (marks?.length) this.hatch(marks, top ? STRIP : this.height, line ? 0.45 : 1);
      this.braces(braces ?? [], top);
      if (line || area) this.scale(lane);
      if (area) {
        this.use(area.colour, 0.6);
        this.fill(area, area.y, () => 0);
      }
      if (line) this.line(line);
    }

    axis(ticks) {
      Object.assign(this.pen, { textAlign: "center", textBaseline: "top" });
      this.use("muted");
      const write = (text, x, y) => {
        const half = this.pen.measureText(text).width / 2;
        this.pen.fillText(text, Math.max(half, Math.min(this.width - half, x)), y);
      };
      ticks.forEach(([tick, label, wider], n) => {
        this.pen.fillRect(Math.round(this.x(tick)), 0, 1, 4);
        write(label, this.x(tick), 7);
        if (wider !== ticks[n - 1]?.[2]) write(wider, this.x(tick), 21);
      });
    }
  }

  return class Chart {
    static state = (number) => `state-${number % COLOURS}`;
    static keep = keep;
    static figure = figure;

    /** With `bounds`, the view may leave the extent, and `onRange` should fetch what is there. */
    constructor(element, { timeZone, onRange = () => {}, bounds } = {}) {
      Object.assign(this, { element, onRange, bounds, clock: new Clock(timeZone) });
      Object.assign(this, { content: null, zoomed: null, rows: [], fingers: new Map() });
      const button = (text, title, act) => {
        const made = Object.assign(make("button", "", text), { type: "button", title, ariaLabel: title });
        made.addEventListener("click", act);
        return made;
      };
      const move = (a, b) => () => this.choose([a, b].map((share) => this.along(this.range, share)));
      this.reset = button("Reset", "Reset the zoom", () => this.choose(null));
      const tools = make(
        "div",
        "chart-tools",
        button("‹", "Earlier", move(-0.5, 0.5)),
        button("−", "Zoom out", move(-0.5, 1.5)),
        button("+", "Zoom in", move(0.25, 0.75)),
        button("›", "Later", move(0.5, 1.5)),
        this.reset,
      );
      this.axis = this.newRow();
      this.axis.row.classList.add("axis");
      this.readout = Object.assign(make("div", "chart-readout"), { hidden: true });
      element.chart = this;
      element.classList.add("chart");
      element.replaceChildren(this.axis.row, tools, this.readout);
      this.listen();
      new ResizeObserver(() => this.paint()).observe(this.axis.plot);
      matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.paint());
    }

    get range() {
      const [from, to] = this.zoomed ?? this.content.extent;
      return from < to ? [from, to] : [from - 1, from + 1];
    }

    draw(content) {
      this.content = { dated: true, ...content };
      const { lanes } = content;
      this.left = lanes.some((lane) => lane.line || lane.area) ? GUTTER : 0;
      for (const { row } of this.rows.splice(lanes.length)) row.remove();
      lanes.forEach((lane, n) => {
        if (!this.rows[n]) this.axis.row.before((this.rows[n] = this.newRow()).row);
        const { row, name, note, plot, canvas } = this.rows[n];
        const drawn = lane.bars || lane.marks || lane.line || lane.area;
        row.className = `lane ${lane.marked ? "marked" : ""} ${drawn ? "" : "caption"}`;
        keep(name, lane.name);
        keep(note, lane.note);
        plot.hidden = !drawn;
        plot.style.height = `${lane.height ?? (lane.line || lane.area ? 110 : 28)}px`;
        canvas.ariaLabel = lane.label ?? name.textContent;
      });
      this.paint();
    }

    /** Shows this range, or the whole extent for null. It does not call `onRange`. */
    setRange(range) {
      this.zoomed = range;
      this.paint();
    }

    newRow() {
      const [name, note] = [make("div", "lane-name"), make("div", "lane-note")];
      const canvas = Object.assign(make("canvas", ""), { role: "img", ariaLabel: "axis" });
      const plot = make("div", "lane-plot", canvas);
      return { row: make("div", "lane", name, plot, note), name, note, plot, canvas };
    }

    paint() {
      const width = this.axis.plot.clientWidth;
      if (!this.content || width <= this.left) return;
      const { range, left } = this;
      const frame = { range, left, width, style: getComputedStyle(this.element) };
      const least = ((range[1] - range[0]) * TICK_ROOM) / (width - left);
      const ticks = this.content.dated
        ? this.clock.ticks(...range, least)
        : multiples(roundStep(least), ...range).map((x) => [x, figure(x, 12), this.content.unit ?? ""]);
      this.content.lanes.forEach((lane, n) => {
        const { plot, canvas } = this.rows[n];
        if (!plot.hidden) new Painter(canvas, parseFloat(plot.style.height), frame).lane(lane, ticks);
      });
      new Painter(this.axis.canvas, this.axis.plot.clientHeight, frame).axis(ticks);
      this.reset.disabled = !this.zoomed;
      this.element.style.setProperty("--gutter", `${left}px`);
      [this.element.dataset.from, this.element.dataset.to] = range;
    }

    along([from, to], share) {
      return from + share * (to - from);
    }

    shareAt(clientX) {
      const { left, width } = this.axis.plot.getBoundingClientRect();
      return Math.max(0, Math.min(1, (clientX - left - this.left) / (width - this.left)));
    }

    /** A user's choice, held within the bounds. */
    choose(range) {
      if (range) {
        const [least, most] = this.bounds?.() ?? this.content.extent;
        const finest = Math.max(1e-11 * Math.abs(range[1]), 1e-6);
        const length = Math.min(Math.max(range[1] - range[0], finest), most - least);
        const from = Math.max(least, Math.min(range[0], most - length));
        range = length < most - least || this.bounds ? [from, from + length] : null;
      }
      this.setRange(range);
      this.onRange(range);
    }

    /** A mouse selects, or with Shift drags. One finger drags, and two pinch. */
    listen() {
      const { element, fingers } = this;
      const on = (type, act, options) => element.addEventListener(type, act, options);
      const onPlot = ({ target }) => this.content && target.closest(".lane-plot");
      let grip;
      const takeHold = () => (grip = { range: this.range, at: [...fingers.values()], moved: false });
      on("pointerdown", (event) => {
        if (!onPlot(event) || event.button) return;
        event.target.setPointerCapture(event.pointerId);
        fingers.set(event.pointerId, event.clientX);
        takeHold().selects = event.pointerType === "mouse" && !event.shiftKey;
        this.point(event);
      });
      on("pointermove", (event) => {
        if (!fingers.has(event.pointerId)) return this.point(event);
        fingers.set(event.pointerId, event.clientX);
        const now = [...fingers.values()];
        grip.moved ||= now.some((x, n) => Math.abs(x - grip.at[n]) > LEAST_DRAG);
        if (!grip.moved) return;
        this.readout.hidden = true;
        const [before, after] = [grip.at, now].map((xs) => xs.map((x) => this.shareAt(x)));
        if (grip.selects) return this.shade(before[0], after[0]);
        const spread = ([a, b]) => (b === undefined ? 1 : Math.max(0.02, Math.abs(b - a)));
        const middle = ([a, b]) => (a + (b ?? a)) / 2;
        const stretch = spread(before) / spread(after);
        const from = middle(before) - stretch * middle(after);
        this.choose([from, from + stretch].map((share) => this.along(grip.range, share)));
      });
      const letGo = (event) => {
        if (!fingers.delete(event.pointerId)) return;
        if (grip.selects && grip.moved && event.type === "pointerup") {
          const shares = [grip.at[0], event.clientX].map((x) => this.shareAt(x)).sort((a, b) => a - b);
          if (shares[0] < shares[1]) this.choose(shares.map((share) => this.along(this.range, share)));
        }
        if (grip.moved || event.type === "pointercancel") this.shade();
        takeHold();
      };
      on("pointerup", letGo);
      on("pointercancel", letGo);
      on("pointerleave", ({ pointerType }) => pointerType === "mouse" && this.shade());
      on("dblclick", (event) => onPlot(event) && this.choose(null));
      const wheel = (event) => {
        if (!event.ctrlKey || !onPlot(event)) return; // a touchpad's pinch sets ctrlKey too
        event.preventDefault();
        const [at, stretch] = [this.shareAt(event.clientX), 2 ** Math.max(-0.5, Math.min(0.5, event.deltaY / 60))];
        this.choose([0, 1].map((edge) => this.along(this.range, at + stretch * (edge - at))));
      };
      on("wheel", wheel, { passive: false });
    }

    /** Marks a part of every lane, or with no arguments takes the mark and the readout away. */
    shade(a, b = a) {
      this.element.classList.toggle("pointed", a !== undefined);
      this.element.style.setProperty("--from", Math.min(a, b));
      this.element.style.setProperty("--to", Math.max(a, b));
      if (a === undefined) this.readout.hidden = true;
    }

    point({ target, clientX, clientY }) {
      const lane = this.content?.lanes[this.rows.findIndex(({ plot }) => plot.contains(target))];
      if (!lane) return this.shade();
      const share = this.shareAt(clientX);
      const [x, pixel] = [this.along(this.range, share), (this.range[1] - this.range[0]) / target.clientWidth];
      const label = (spans = [], at) =>
        (spans.findLast(([start, end]) => start <= x && x <= end) ??
          spans.findLast(([start, end]) => start - 3 * pixel <= x && x <= end + 3 * pixel))?.[at];
      const lines = [this.valueAt(lane, x, pixel), label(lane.bars, 3), label(lane.bands, 3), label(lane.braces, 2), label(lane.marks, 2)];
      const time = pixel < 0.02 ? this.clock.instant : this.clock.second;
      const when = this.content.dated ? `${this.clock.date(x)}, ${time(x)}` : `${figure(Math.round(x), 12)} ${this.content.unit ?? ""}`;
      this.shade(share);
      keep(this.readout, [make("div", "muted", when), ...lines.filter(Boolean).map((text) => make("div", "", text))]);
      this.readout.hidden = false;
      const [frame, own] = [this.element, this.readout].map((each) => each.getBoundingClientRect());
      const left = Math.max(0, Math.min(clientX - frame.left + 12, frame.width - own.width));
      this.readout.style.translate = `${left}px ${clientY - frame.top - own.height - 14}px`;
    }

    valueAt({ line, symbols, format }, x, pixel) {
      if (!line?.x.length) return "";
      const after = Math.min(bisect(line.x, x), line.x.length - 1);
      const i = after && x - line.x[after - 1] < line.x[after] - x ? after - 1 : after;
      const joined = line.x[after] >= x && after && line.y[after] !== null && line.y[after - 1] !== null;
      if (line.y[i] === null || !(joined || Math.abs(line.x[i] - x) < 8 * pixel)) return "";
      const text = (y) => symbols?.[Math.round(y)] ?? format?.(y) ?? figure(y);
      const varies = line.low && line.low[i] !== line.high[i];
      return text(line.y[i]) + (varies ? ` (${text(line.low[i])} to ${text(line.high[i])})` : "");
    }
  };
})();
