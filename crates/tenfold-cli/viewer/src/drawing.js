// Draws the boxes that can be seen, and colours them.

/** A hue, a saturation, and what the colour means. @typedef {[number, number, string]} Colour */

/** @type {Colour} */
const PLAIN = [220, 14, ""];
/** The first that fits an op is its family. @type {[RegExp, Colour][]} */
const FAMILIES = [
  [/^(input|output)$/, [48, 90, "input, output"]],
  [
    /conv(?!ert)|matmul|dot_general|einsum|fully_connected|lstm|rnn|gru|attention/i,
    [215, 85, "product"],
  ],
  [
    /while|^(stateless)?(if|case)|switch|merge|enter|exit|iteration|loop/i,
    [25, 90, "control flow"],
  ],
  [/pool|norm|mean|^(sum|max|min|prod|all|any)$|reduce|argm|softmax|topk/i, [275, 60, "reduction"]],
  [/string|table|regex|parse|decode|unicode/i, [330, 70, "text, tables"]],
  [
    /shape|pad|slice|concat|pack|split|transpose|gather|scatter|squeeze|dims|tile|list|broadcast|fill|reverse/i,
    [180, 45, "layout"],
  ],
  [
    /add|sub|mul|div|elu|tanh|sigmoid|logistic|exp|log|sqrt|erf|neg|abs|pow|square|imum|swish|select|equal|less|greater|compare|cast|convert|clamp/i,
    [125, 45, "elementwise"],
  ],
];

/** @param {GraphNode} node */
function family(node) {
  const found = node.isConstant ? -1 : FAMILIES.findIndex(([pattern]) => pattern.test(node.kind));
  return found < 0 ? FAMILIES.length : found;
}

/** The ways to colour a box. `most` is the longest time among the closed ones. */
const COLOURINGS = {
  /** A scope has the colour of its weightiest op. @param {Box} box @returns {Colour} */
  op(box) {
    const first = box.nodes.reduce((least, node) => Math.min(least, family(node)), FAMILIES.length);
    return FAMILIES[first]?.[1] ?? PLAIN;
  },
  /** @param {Box} box @returns {Colour} */
  cluster(box) {
    if (box.nodes.some((node) => node.reason)) return [2, 85, "left out"];
    const clusters = new Set(box.nodes.flatMap((node) => node.cluster ?? []));
    const [only] = clusters;
    if (clusters.size > 1) return [220, 30, "several clusters"];
    return only === undefined ? PLAIN : [60 + ((150 + only * 97) % 240), 65, `cluster ${only + 1}`];
  },
  /** @param {Box} box @param {number} most @returns {Colour} */
  time(box, most) {
    if (!box.ms) return PLAIN;
    const level = Math.round(4 * Math.sqrt(box.ms / most));
    return [
      56 - 14 * level,
      55 + 11 * level,
      `≤ ${duration(most * Math.min(1, (level + 0.5) / 4) ** 2)}`,
    ];
  },
};

/** @param {HTMLElement | SVGElement} element @param {Colour} colour */
function paint(element, [hue, strength]) {
  element.style.setProperty("--hue", `${hue}`);
  element.style.setProperty("--strength", `${strength}%`);
}

class Drawing {
  /** @param {Tree} tree @param {keyof typeof COLOURINGS} colouring */
  constructor(tree, colouring) {
    this.stage = tree.stage;
    this.colouring = COLOURINGS[colouring];
    this.longest = tree.root.shown().reduce((most, it) => Math.max(most, it.isOpen ? 0 : it.ms), 0);
    /** @type {Map<Element, Box>} */
    this.boxes = new Map();
    /** @type {Map<Element, Link>} */
    this.links = new Map();
    /** @type {Map<string, Colour>} */
    this.colours = new Map();
    byId("scene").replaceChildren();
    this.drawContents(tree.root, byId("scene"));
    const keys = [...this.colours.values()].filter((colour) => colour[2]).slice(0, 10);
    if (colouring === "time") keys.sort((a, b) => b[0] - a[0]);
    byId("legend").replaceChildren();
    for (const colour of keys)
      paint(byId("legend").appendChild(html("span", "", colour[2])), colour);
  }

  /** @param {Box} scope @param {Element} parent */
  drawContents(scope, parent) {
    const { places, routes } = layOut(scope);
    const labelled = new Set();
    for (const [link, points] of routes) {
      const isControl = link.sources.every(([, output]) => output === null);
      const style = link.isBack ? "back" : isControl ? "control" : "";
      const d = link.isBack ? `M${points.map(({ x, y }) => `${x} ${y}`).join("L")}` : curve(points);
      this.links.set(
        addSvg(parent, "path", { class: `edge ${style}${link.to ? "" : " leaving"}`, d }),
        link,
      );
      const shapes = new Set(link.sources.map((it) => /\[.*\]$/.exec(this.stage.typeOf(it))?.[0]));
      const [shape] = shapes;
      if (link.isBack || shapes.size > 1 || !shape || ["[*]", "[]"].includes(shape)) continue;
      if (!link.from || link.from.isOpen || link.from.node?.isPort || labelled.has(link.from))
        continue;
      labelled.add(link.from);
      const place = { class: "shape", x: points[0].x + 6, y: points[0].y + 14 };
      addSvg(parent, "text", place, shape.slice(1, -1).replaceAll(", ", "×"));
    }
    for (const [box, place] of places) this.drawBox(box, place, parent);
  }

  /** @param {Box} box @param {Rectangle} place @param {Element} parent */
  drawBox(box, { x, y, width, height }, parent) {
    const kind = box.node ? `node${box.node.reason ? " host" : ""}` : "scope";
    const group = addSvg(parent, "g", {
      class: `box ${kind}${box.isOpen ? " open" : ""}${box.depth % 2 ? " odd" : ""}`,
      transform: `translate(${x} ${y})`,
    });
    this.boxes.set(group, box);
    const [title, subtitle] = captions(box);
    if (box.isOpen) {
      addSvg(group, "rect", { class: "frame", width, height, rx: 10 });
      addSvg(group, "rect", { class: "head", width, height: HEAD_HEIGHT });
      this.drawContents(box, group);
      addSvg(group, "text", { class: "title", x: 10, y: 17 }, `− ${title}`);
      return;
    }
    const colour = this.colouring(box, this.longest);
    this.colours.set(colour[2], colour);
    paint(group, colour);
    addSvg(group, "title", {}, box.node?.facts.name ?? box.name);
    const rx = !box.node ? 8 : box.node.isOp ? 4 : height / 2;
    // A scope looks like a pile.
    if (!box.node) addSvg(group, "rect", { x: 3, y: 3, width, height, rx });
    addSvg(group, "rect", { class: "frame", width, height, rx });
    addSvg(group, "text", { class: "title", x: width / 2, y: 17 }, title);
    if (subtitle) addSvg(group, "text", { class: "subtitle", x: width / 2, y: 30 }, subtitle);
  }

  /** The box that a click on `element` is for. An open one takes only those on its head. */
  boxAt(/** @type {Element} */ element) {
    const box = this.boxes.get(element.closest(".box") ?? element);
    return box?.isOpen && !element.matches(".head") ? undefined : box;
  }

  /** @param {Box | undefined} selected */
  mark(selected) {
    for (const [element, box] of this.boxes) element.classList.toggle("selected", box === selected);
    for (const [element, { from, to }] of this.links) {
      element.classList.toggle("lit", from === selected || to === selected);
    }
  }
}

/** A path that passes through each point upright. @param {Point[]} points */
function curve([start, ...rest]) {
  let [path, last] = [`M${start.x} ${start.y}`, start];
  for (const point of rest) {
    const [{ x, y }, middle] = [point, (last.y + point.y) / 2];
    if (Math.abs(y - last.y) > 0.5) path += `C${last.x} ${middle} ${x} ${middle} ${x} ${y}`;
    last = point;
  }
  return path;
}
