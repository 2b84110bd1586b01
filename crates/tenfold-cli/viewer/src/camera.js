// Pans and zooms: by dragging or scrolling, and by pinching or scrolling with Ctrl.

class Camera {
  /** @param {(element: Element) => void} onClick Not called at the end of a drag. */
  constructor(onClick) {
    this.canvas = byId("canvas");
    this.x = this.y = 0;
    this.scale = 1;
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    /** @type {Map<number, Point>} */
    const pointers = new Map();
    let travelled = 0;
    this.canvas.addEventListener("pointerdown", (event) => {
      if (event.button === 0) pointers.set(event.pointerId, this.pointOf(event));
      travelled = 0;
    });
    addEventListener("pointermove", (event) => {
      const [before, now] = [pointers.get(event.pointerId), this.pointOf(event)];
      if (!before) return;
      const other = [...pointers.values()].find((point) => point !== before);
      const apart = (/** @type {Point} */ a, /** @type {Point} */ b) =>
        Math.hypot(a.x - b.x, a.y - b.y);
      pointers.set(event.pointerId, now);
      travelled += apart(before, now);
      if (other) this.zoom(apart(now, other) / apart(before, other), other);
      else this.pan(now.x - before.x, now.y - before.y);
    });
    for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
      addEventListener(type, (event) => pointers.delete(event.pointerId));
    }
    this.canvas.addEventListener("click", ({ target, detail }) => {
      // The second click of a double click would undo the first.
      if (travelled < 5 && detail < 2 && target instanceof Element) onClick(target);
    });
  }

  /** @param {MouseEvent} event @returns {Point} */
  pointOf(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (!event.ctrlKey && !event.metaKey) return this.pan(-across, -down);
    this.zoom(2 ** (-Math.max(-30, Math.min(30, down)) / 80), this.pointOf(event));
  }

  /** @param {number} across @param {number} down */
  pan(across, down) {
    this.x += across;
    this.y += down;
    byId("scene").setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
    this.canvas.classList.toggle("far", this.scale < 0.4);
  }

  /** @param {number} factor @param {Point} fixed */
  zoom(factor, fixed = { x: this.canvas.clientWidth / 2, y: this.canvas.clientHeight / 2 }) {
    const before = this.scale;
    this.scale = Math.max(0.002, Math.min(4, before * (factor || 1)));
    const change = 1 - this.scale / before;
    this.pan((fixed.x - this.x) * change, (fixed.y - this.y) * change);
  }

  /**
   * Puts a place in the middle, or its top at the top if it is too high at the smallest scale.
   * @param {Rectangle} place @param {number} smallest
   */
  show({ x, y, width, height }, smallest) {
    const [wide, high] = [this.canvas.clientWidth, this.canvas.clientHeight];
    this.scale = Math.max(smallest, Math.min(1.1, (wide - 30) / width, (high - 40) / height));
    this.x = wide / 2 - (x + width / 2) * this.scale;
    this.y = Math.max(10, (high - height * this.scale) / 2) - y * this.scale;
    this.pan(0, 0);
  }

  /** Keeps a box's top where it is on the screen. @param {Rectangle} before @param {Rectangle} after */
  follow(before, after) {
    const across = before.x + before.width / 2 - after.x - after.width / 2;
    this.pan(across * this.scale, (before.y - after.y) * this.scale);
  }
}
