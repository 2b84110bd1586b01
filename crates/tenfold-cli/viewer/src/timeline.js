// The steps of one call, from left to right, each as wide as its time.

class Timeline {
  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("steps"));
    this.total = 0;
    this.spans = viewer.facts.steps.map((step) => ({
      step,
      start: this.total,
      end: (this.total += step.ms),
    }));
    /** The part that can be seen, in milliseconds. */
    this.start = 0;
    this.length = this.total;
    byId("timeline").hidden = !this.total;
    this.describe(undefined);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.canvas.addEventListener("pointermove", (event) => this.describe(this.stepAt(event)));
    this.canvas.addEventListener("pointerleave", () => this.describe(undefined));
    this.canvas.addEventListener("wheel", (event) => this.zoom(event), { passive: false });
    this.canvas.addEventListener("click", (event) => {
      const step = this.stepAt(event);
      const [node] = step ? viewer.stage.doing(step) : [];
      if (node) viewer.reveal(node);
    });
  }

  /** @param {MouseEvent} event */
  timeAt(event) {
    return this.start + (event.offsetX / this.canvas.clientWidth) * this.length;
  }

  /** @param {MouseEvent} event */
  stepAt(event) {
    const time = this.timeAt(event);
    return this.spans.find((span) => time < span.end)?.step;
  }

  /** @param {Step | undefined} step */
  describe(step) {
    const whole = `One call: ${duration(this.total)} in ${counted(this.spans.length, "step")}`;
    const parts = step && [
      step.kernel,
      `${duration(step.ms)} (${((100 * step.ms) / this.total).toFixed(1)}%)`,
      step.flops ? `${(step.flops / step.ms / 1e6).toFixed(1)} GFLOP/s` : "",
      this.viewer.stage.doing(step)[0]?.facts.name,
    ];
    byId("caption").textContent = parts?.filter(Boolean).join(" · ") ?? whole;
  }

  /** @param {WheelEvent} event */
  zoom(event) {
    event.preventDefault();
    const fixed = this.timeAt(event);
    const wanted = this.length * 2 ** (event.deltaY / 300);
    const length = Math.max(this.total / 1e4, Math.min(this.total, wanted));
    const start =
      fixed - ((fixed - this.start) * length) / this.length + (event.deltaX * length) / 1000;
    this.start = Math.max(0, Math.min(this.total - length, start));
    this.length = length;
    this.draw();
  }

  draw() {
    const { canvas } = this;
    const [width, pen] = [canvas.clientWidth, canvas.getContext("2d")];
    if (!pen || !this.total) return;
    canvas.width = width * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "10px system-ui, sans-serif";
    const across = (/** @type {number} */ ms) => ((ms - this.start) / this.length) * width;
    const chosen = new Set(this.viewer.selectedNodes().flatMap((node) => node.steps));
    for (const { step, start, end } of this.spans) {
      const [left, right] = [Math.max(0, across(start)), Math.min(width, across(end))];
      if (right <= left) continue;
      const [kind] = step.kernel.split(" ");
      const hue = kind === "host" ? 2 : step.flops ? 215 : kind === "loop" ? 125 : 180;
      pen.fillStyle = chosen.has(step) ? "hsl(32 100% 62%)" : `hsl(${hue} 60% 76%)`;
      pen.fillRect(left, 0, right - left - (right - left > 3 ? 1 : 0), 30);
      pen.fillStyle = "#1c2330";
      const fits = (/** @type {string} */ text) => pen.measureText(text).width < right - left - 6;
      if (right - left > 24) pen.fillText([step.kernel, kind].find(fits) ?? "", left + 3, 19);
    }
    pen.fillStyle = getComputedStyle(byId("caption")).color;
    const power = 10 ** Math.floor(Math.log10(this.length / 4));
    const tick = power * ([1, 2, 5].find((factor) => this.length / (power * factor) <= 12) ?? 10);
    for (let count = Math.ceil(this.start / tick); across(count * tick) < width; count++) {
      pen.fillRect(across(count * tick), 32, 1, 12);
      pen.fillText(`${Number((count * tick).toPrecision(6))} ms`, across(count * tick) + 4, 43);
    }
  }
}
