// Lays out one scope at a time with dagre, so that opening a box costs no more in a large graph.

const HEAD_HEIGHT = 26;
const MARGIN = 14;
/** From the middle of a box to the end of the shape under it. */
const SHAPE_ROOM = 75;
const MOST_LETTERS = 30;
/** dagre adds a node for each rank that an edge crosses. Longer edges than fit are drawn directly. */
const MOST_CROSSED_RANKS = 900;

/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {width: number, height: number}} Rectangle */
/**
 * @typedef {object} Layout All measured from the scope's top left corner.
 * @property {number} width
 * @property {number} height
 * @property {Map<Box, Rectangle>} places
 * @property {Map<Link, Point[]>} routes
 */

/** The two lines on a closed box. @param {Box} box @returns {[string, string]} */
function captions(box) {
  const time = box.ms ? ` · ${duration(box.ms)}` : "";
  const name = clipped(box.name, MOST_LETTERS);
  if (!box.node) return [name, counted(box.nodes.length, "node") + time];
  if (box.node.isPort) return [name, box.node.facts.outputs[0] ?? ""];
  if (box.node.facts.op === "carried") return [name, ""];
  const kind = clipped(box.node.kind, MOST_LETTERS);
  return [kind, name === kind ? time.slice(3) : name + time];
}

/** @param {Box} box */
function sizeOf(box) {
  if (box.isOpen) return layOut(box);
  const [title, subtitle] = captions(box);
  const width = Math.max(title.length * 7.8, subtitle.length * 5.7, 30) + 20;
  return { width, height: subtitle ? 38 : 25 };
}

/** @param {Box} scope @returns {Layout} */
function layOut(scope) {
  if (scope.layout) return scope.layout;
  if (!scope.children.length) return { width: 1, height: 1, places: new Map(), routes: new Map() };
  const graph = new dagre.Graph();
  graph.setGraph({ nodesep: 22, edgesep: 12, ranksep: 30 });
  for (const child of scope.children) {
    const { width, height } = sizeOf(child);
    graph.setNode(`${child.last}`, { width, height });
  }
  /** @param {Link} link @returns {[string, string]} */
  const ends = ({ from, to }) => [`${from?.last ?? "in"}`, `${to?.last ?? "out"}`];
  const routed = affordableLinks(scope);
  for (const link of routed) {
    const [from, to] = ends(link);
    for (const end of [from, to])
      if (!graph.hasNode(end)) graph.setNode(end, { width: 1, height: 1 });
    graph.setEdge(from, to, { weight: link.from && link.to ? 4 : 1 });
  }
  dagre.layout(graph);

  const inner = /** @type {{height: number}} */ (graph.graph());
  // dagre's own width leaves the edges out.
  const sides = [
    ...graph.nodes().flatMap((id) => {
      const { x, width } = /** @type {Rectangle} */ (graph.node(id));
      const half = Math.max(width / 2, id === "in" || id === "out" ? 0 : SHAPE_ROOM);
      return [x - half, x + half];
    }),
    ...graph
      .edges()
      .flatMap((edge) => /** @type {Point[]} */ (graph.edge(edge).points).map(({ x }) => x)),
  ];
  const [left, right] = [Math.min(...sides), Math.max(...sides)];
  const width = Math.max(right - left, captions(scope)[0].length * 7.8 + 20) + 2 * MARGIN;
  const centres = scope.children.map((it) => /** @type {Rectangle} */ (graph.node(`${it.last}`)));
  const highest = Math.min(...centres.map(({ y, height }) => y - height / 2));
  const top = scope.parent ? HEAD_HEIGHT + 12 - highest : 0;
  // The rank of the way out stands in for the margin.
  const height = top + inner.height + (graph.hasNode("out") ? -8 : MARGIN);
  const moved = (/** @type {Point} */ { x, y }) => ({
    x: x + (width - left - right) / 2,
    y: y + top,
  });
  /** @type {Layout} */
  const layout = { width, height, places: new Map(), routes: new Map() };
  /** Half the height of each rank, by its middle. @type {Map<number, number>} */
  const ranks = new Map();
  for (const [index, place] of centres.entries()) {
    const [child, middle] = [scope.children[index], Math.round(moved(place).y)];
    ranks.set(middle, Math.max(ranks.get(middle) ?? 0, place.height / 2));
    const corner = moved({ x: place.x - place.width / 2, y: place.y - place.height / 2 });
    layout.places.set(child, { ...corner, width: place.width, height: place.height });
  }
  for (const link of scope.links.values()) {
    const points = routed.has(link) ? (graph.edge(...ends(link)).points ?? []) : [];
    layout.routes.set(link, route(layout, ranks, link, points.slice(1, -1).map(moved)));
  }
  scope.layout = layout;
  return layout;
}

/**
 * From the bottom of one box to the top of another. It goes straight through ranks, and bends only
 * between them. An open box is entered at its middle, where the edges inside it start.
 * @param {Layout} layout @param {Map<number, number>} ranks @param {Link} link
 * @param {Point[]} between
 * @returns {Point[]}
 */
function route(layout, ranks, link, between) {
  const from = link.from && layout.places.get(link.from);
  const to = link.to && layout.places.get(link.to);
  if (link.isBack && from && to) {
    const [side, above] = [Math.max(from.x + from.width, to.x + to.width) + 9, to.y - 11];
    const [start, end] = [from.y + from.height - 12, to.x + to.width * 0.75];
    const corners = [
      [from.x + from.width, start],
      [side, start],
      [side, above],
      [end, above],
      [end, to.y],
    ];
    return corners.map(([x, y]) => ({ x, y }));
  }
  /** @param {Point} point */
  const across = ({ x, y }) => {
    const half = ranks.get(Math.round(y));
    return half
      ? [
          { x, y: y - half },
          { x, y: y + half },
        ]
      : [];
  };
  const crossed = between.flatMap(across);
  const middle = (/** @type {Rectangle | null | undefined} */ it) =>
    it ? it.x + it.width / 2 : layout.width / 2;
  /**
   * Where the edge crosses the rank of one of its ends.
   * @param {Box | null} box @param {Rectangle} place @param {number} towards
   */
  const meeting = (box, place, towards) => {
    const [lean, most] = [box?.isOpen ? 0 : (towards - middle(place)) / 5, place.width / 4];
    const x = middle(place) + Math.max(-most, Math.min(most, lean));
    return across({ x, y: place.y + place.height / 2 });
  };
  const start = from ? meeting(link.from, from, crossed[0]?.x ?? middle(to))[1] : null;
  const end = to ? meeting(link.to, to, crossed.at(-1)?.x ?? middle(from))[0] : null;
  return [
    ...(from && start
      ? [{ x: start.x, y: from.y + from.height }, start]
      : [{ x: middle(null), y: 0 }]),
    ...crossed,
    ...(to && end ? [end, { x: end.x, y: to.y }] : [{ x: middle(null), y: layout.height }]),
  ];
}

/** The shortest links, as many as dagre can route quickly. @param {Box} scope */
function affordableLinks(scope) {
  const links = [...scope.links.values()].filter((link) => !link.isBack);
  const order = (/** @type {Link} */ link) => link.to?.last ?? Number.MAX_SAFE_INTEGER;
  /** @type {Map<Box | null, number>} */
  const ranks = new Map();
  const start = (/** @type {Link} */ link) => (link.from ? (ranks.get(link.from) ?? 1) : 0);
  for (const link of links.sort((a, b) => order(a) - order(b))) {
    ranks.set(link.to, Math.max(ranks.get(link.to) ?? 1, start(link) + 1));
  }
  const span = (/** @type {Link} */ link) => Math.abs((ranks.get(link.to) ?? 1) - start(link)) || 1;
  let left = MOST_CROSSED_RANKS;
  return new Set(
    links.sort((a, b) => span(a) - span(b)).filter((link) => (left -= span(link)) >= 0),
  );
}

/** Where a box that can be seen is in the whole drawing. @param {Box} box @returns {Rectangle} */
function placeOf(box) {
  if (!box.parent) return { x: 0, y: 0, width: layOut(box).width, height: layOut(box).height };
  const outer = placeOf(box.parent);
  const own = layOut(box.parent).places.get(box) ?? outer;
  return { ...own, x: outer.x + own.x, y: outer.y + own.y };
}
