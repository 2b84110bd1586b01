// Gathers nodes into a tree of boxes by their name scopes. No box holds so many others that laying
// it out would be slow: crowded ones are divided by the starts of names, and then into runs.

/** More boxes than this are divided if their names allow it. */
const CROWDED = 24;
/** More than this are always divided. */
const MOST_CHILDREN = 120;
const RUN_LENGTH = 50;
const MOST_LEVELS = 40;

/**
 * @typedef {object} Link All edges between two boxes of one scope.
 * @property {Box | null} from Null if they come from outside.
 * @property {Box | null} to Null if they lead outside.
 * @property {Source[]} sources
 * @property {boolean} isBack Whether they lead to a loop's next turn.
 */

/** A node, or a scope with boxes in it. */
class Box {
  /** @param {string} name @param {GraphNode | null} node @param {Box[]} children */
  constructor(name, node, children = []) {
    this.name = name;
    this.node = node;
    this.children = children;
    /** @type {Box | null} */
    this.parent = null;
    this.depth = 0;
    /** All that it holds, at any depth. @type {GraphNode[]} */
    this.nodes = node ? [node] : children.flatMap((child) => child.nodes);
    this.last = this.nodes.reduce((last, each) => Math.max(last, each.index), 0);
    this.ms = this.nodes.reduce((sum, each) => sum + each.ms, 0);
    /** @type {Map<string, Link>} */
    this.links = new Map();
    this.isOpen = false;
    /** Where its children are, if that is known. @type {Layout | null} */
    this.layout = null;
  }

  /** The boxes around it, from the nearest outwards. */
  ancestors() {
    const all = [];
    for (let box = this.parent; box; box = box.parent) all.push(box);
    return all;
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    if (this.node || this.isOpen === isOpen) return;
    this.isOpen = isOpen;
    for (const box of this.ancestors()) box.layout = null;
  }

  /** The boxes in it that can be seen. @returns {Box[]} */
  shown() {
    return this.isOpen ? this.children.flatMap((child) => [child, ...child.shown()]) : [];
  }
}

class Tree {
  /** @param {Stage} stage @param {boolean} showsAll Also the nodes that compute nothing. */
  constructor(stage, showsAll) {
    this.stage = stage;
    const isDrawn = (/** @type {GraphNode} */ node) =>
      showsAll ||
      node.isPort ||
      (node.reason && !node.same) ||
      !(node.isConstant || node.same || node.facts.op === "tf.NoOp");
    const drawn = (/** @type {Source} */ source) => (showsAll ? source : stage.behind(source));
    const entries = stage.nodes.filter(isDrawn).map((node) => {
      const path = node.isPort ? [node.facts.name] : node.facts.name.split("/");
      return { node, path };
    });
    this.root = new Box("", null, this.gather(entries, 0));
    this.root.isOpen = true;
    /** @type {Map<GraphNode, Box>} */
    this.boxes = new Map();
    this.adopt(this.root);
    for (const [node, box] of this.boxes) {
      for (const source of node.facts.inputs) this.link(drawn(source), box, false);
      if (node.facts.next) this.link(drawn(node.facts.next), box, true);
    }
  }

  /**
   * The boxes for nodes whose paths agree before `level`.
   * @param {{node: GraphNode, path: string[]}[]} entries @param {number} level @returns {Box[]}
   */
  gather(entries, level) {
    const isInScope = (/** @type {string[]} */ path) =>
      path.length > level + 1 && level < MOST_LEVELS;
    const names = new Set(entries.flatMap(({ path }) => (isInScope(path) ? [path[level]] : [])));
    /** @type {Map<string, typeof entries>} */
    const scopes = new Map();
    const boxes = [];
    for (const entry of entries) {
      const { node, path } = entry;
      // A node that has a scope's name, as a loop does, belongs in it.
      if (names.has(path[level]) && !node.isPort) addTo(scopes, path[level], entry);
      else boxes.push(new Box(path.slice(level).join("/") || path[level - 1] || "", node));
    }
    for (const [name, inner] of scopes) {
      const children = this.gather(inner, level + 1);
      const [only] = children;
      if (children.length === 1) only.name = only.name === name ? name : `${name}/${only.name}`;
      boxes.push(children.length === 1 ? only : new Box(name, null, children));
    }
    boxes.sort((a, b) => a.last - b.last);
    return inRuns(this.byPrefix(boxes, 1));
  }

  /**
   * Puts `block1_conv` and `block1_bn` into `block1`, if data then flows through each such box once.
   * @param {Box[]} boxes @param {number} words @returns {Box[]}
   */
  byPrefix(boxes, words) {
    if (boxes.length <= (words === 1 ? CROWDED : CROWDED / 2) || words > 3) return boxes;
    const pattern = new RegExp(`^(?:[^_/]+_){${words}}(?=[^/]*[a-z])`, "i");
    /** @type {Map<string | Box, Box[]>} */
    const groups = new Map();
    for (const box of boxes) {
      const prefix = box.node?.isPort ? null : pattern.exec(box.name);
      addTo(groups, prefix ? prefix[0].slice(0, -1) : box, box);
    }
    if (groups.size === 1) return this.byPrefix(boxes, words + 1);
    if (groups.size > boxes.length / 2 || !this.isAcyclic([...groups.values()])) return boxes;
    return [...groups].map(([name, group]) =>
      group.length === 1
        ? group[0]
        : new Box(`${name}`, null, inRuns(this.byPrefix(group, words + 1))),
    );
  }

  /** @param {Box[][]} groups */
  isAcyclic(groups) {
    const nodes = groups.map((group) => group.flatMap((box) => box.nodes));
    const groupOf = new Map(nodes.flatMap((all, group) => all.map((node) => [node.index, group])));
    const waiting = groups.map(() => 0);
    /** @type {Map<number, number[]>} */
    const followers = new Map();
    for (const [index, group] of groupOf) {
      for (const [source] of this.stage.nodes[index].facts.inputs) {
        const earlier = groupOf.get(source) ?? group;
        if (earlier === group) continue;
        addTo(followers, earlier, group);
        waiting[group] += 1;
      }
    }
    const done = [...waiting.keys()].filter((group) => waiting[group] === 0);
    for (const group of done) {
      for (const next of followers.get(group) ?? []) if (--waiting[next] === 0) done.push(next);
    }
    return done.length === groups.length;
  }

  /** @param {Box} box */
  adopt(box) {
    if (box.node) this.boxes.set(box.node, box);
    for (const child of box.children) {
      child.parent = box;
      child.depth = box.depth + 1;
      this.adopt(child);
    }
  }

  /**
   * Adds an edge to every scope that it passes through.
   * @param {Source} source @param {Box} to @param {boolean} isBack
   */
  link(source, to, isBack) {
    let from = this.boxes.get(this.stage.nodes[source[0]]);
    /** @param {Box} scope @param {Box | null} start @param {Box | null} end */
    const add = (scope, start, end) => {
      const turns = isBack && Boolean(start && end);
      const key = `${start?.last} ${end?.last} ${turns}`;
      const link = scope.links.get(key) ?? { from: start, to: end, sources: [], isBack: turns };
      link.sources.push(source);
      scope.links.set(key, link);
    };
    while (from?.parent && to.parent && from !== to) {
      if (from.parent === to.parent) return add(to.parent, from, to);
      if (from.depth >= to.depth) {
        add(from.parent, from, null);
        from = from.parent;
      } else {
        add(to.parent, null, to);
        to = to.parent;
      }
    }
  }

  /** The closed scopes that can be seen. */
  closed() {
    return this.root.shown().filter((box) => !box.node && !box.isOpen);
  }

  /** How many boxes would be seen if those were opened. */
  sizeIfExpanded() {
    return this.closed().reduce((sum, box) => sum + box.children.length, this.root.shown().length);
  }

  /** Opens the largest scopes for as long as at most `most` boxes are seen. @param {number} most */
  openLargest(most) {
    for (;;) {
      const [largest] = this.closed().sort((a, b) => b.nodes.length - a.nodes.length);
      const count = this.root.shown().length;
      // A scope that holds nearly everything shows nothing while it is closed.
      const isAll = largest && count < most && largest.nodes.length > 0.8 * this.root.nodes.length;
      if (!largest || (!isAll && count + largest.children.length > most)) return;
      largest.setOpen(true);
    }
  }
}

/** @param {Box[]} boxes @returns {Box[]} */
function inRuns(boxes) {
  if (boxes.length <= MOST_CHILDREN) return boxes;
  const ports = boxes.filter((box) => box.node?.isPort);
  const apart = new Set(ports.length <= CROWDED ? ports : []);
  const others = boxes.filter((box) => !apart.has(box));
  const length = Math.ceil(others.length / Math.ceil(others.length / RUN_LENGTH));
  const runs = [...apart];
  for (let start = 0; start < others.length; start += length) {
    const run = others.slice(start, start + length);
    const [first, last] = [
      run[0].name.split(" … ")[0],
      run[run.length - 1].name.split(" … ").at(-1),
    ];
    runs.push(run.length === 1 ? run[0] : new Box(`${first} … ${last}`, null, run));
  }
  return inRuns(runs);
}
