// What is shown and selected, and the controls that change it.

/** How many boxes a stage opens with. */
const FIRST_BOXES = 30;
/** Expanding stops before the page would become slow. */
const MOST_BOXES = 1500;
/** How long laying out may keep the page from answering. */
const BUSY_MS = 30;
const READABLE_SCALE = 0.9;

class Viewer {
  /** @param {Facts} facts */
  constructor(facts) {
    this.facts = facts;
    this.stages = makeStages(facts);
    this.stage = this.stages[0];
    /** Each stage remembers what is open in it. @type {Map<Stage, Tree>} */
    this.trees = new Map();
    /** @type {GraphNode | Box | undefined} */
    this.selected = undefined;
    /** @type {Drawing | undefined} */
    this.drawing = undefined;
    this.query = /** @type {HTMLInputElement} */ (byId("search"));
    this.showsAll = /** @type {HTMLInputElement} */ (byId("all"));
    this.colours = /** @type {HTMLSelectElement} */ (byId("colours"));
    this.details = new Details(this);
    this.timeline = new Timeline(this);
    this.camera = new Camera((element) => this.click(this.drawing?.boxAt(element)));
    document.title = `${facts.model} · Tenfold`;
    byId("title").textContent = facts.model;
    this.addControls();
    this.addKeys();
    this.showStage(this.stage);
  }

  addControls() {
    const tabs = this.stages.map((stage) => button("", stage.title, () => this.showStage(stage)));
    byId("stages").append(...tabs);
    const has = (/** @type {(node: GraphNode) => unknown} */ test) =>
      this.stages.some((stage) => stage.nodes.some(test));
    this.colours.add(new Option("op"));
    if (has((node) => node.reason || node.cluster !== undefined))
      this.colours.add(new Option("cluster"));
    if (has((node) => node.reason)) this.colours.value = "cluster";
    if (this.facts.steps.length) this.colours.add(new Option("time", "time", true, true));
    this.colours.onchange = () => this.draw();
    this.showsAll.onchange = () => {
      this.trees.clear();
      this.showStage(this.stage);
    };
    this.query.oninput = () => this.search(this.query.value);
    byId("fit").onclick = () => this.camera.show(placeOf(this.tree.root), 0.002);
    byId("expand").onclick = () => this.expand();
    byId("collapse").onclick = () => {
      const open = this.tree.root.shown().filter((box) => box.isOpen);
      this.rearrange(
        open.filter((box) => !box.children.some((child) => child.isOpen)),
        false,
      );
    };
  }

  addKeys() {
    this.query.onkeydown = ({ key }) => {
      const [first] = key === "Enter" ? this.search(this.query.value) : [];
      if (first) this.reveal(first);
    };
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      "/": () => this.query.select(),
      "+": () => this.camera.zoom(1.25),
      "=": () => this.camera.zoom(1.25),
      "-": () => this.camera.zoom(0.8),
      Escape: () => this.select(undefined),
      ArrowUp: () => this.camera.pan(0, 80),
      ArrowDown: () => this.camera.pan(0, -80),
      ArrowLeft: () => this.camera.pan(80, 0),
      ArrowRight: () => this.camera.pan(-80, 0),
    };
    addEventListener("keydown", (event) => {
      const isTyping = event.target === this.query || event.target === this.colours;
      const action = isTyping || event.ctrlKey || event.metaKey ? undefined : actions[event.key];
      if (action) event.preventDefault();
      action?.();
    });
  }

  get tree() {
    let tree = this.trees.get(this.stage);
    if (!tree) {
      tree = new Tree(this.stage, this.showsAll.checked);
      tree.openLargest(FIRST_BOXES);
      this.trees.set(this.stage, tree);
    }
    return tree;
  }

  selectedNodes() {
    return this.selected instanceof Box ? this.selected.nodes : [this.selected ?? []].flat();
  }

  /** The selection follows a node from one stage to the next. @param {Stage} stage */
  showStage(stage) {
    const node = this.selected instanceof GraphNode ? this.selected : undefined;
    const same = stage === this.stage ? node : stage.at(node?.facts.origin);
    this.stage = stage;
    for (const [index, tab] of [...byId("stages").children].entries()) {
      tab.setAttribute("aria-pressed", `${this.stages[index] === stage}`);
    }
    if (same) return this.reveal(same);
    this.selected = undefined;
    this.rearrange([], true);
    this.search(this.query.value);
  }

  /** Opens one more level. Laying that out can take seconds, so it is done a little at a time. */
  async expand() {
    const [{ tree }, control] = [this, byId("expand")];
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    const scopes = tree.closed();
    let rested = performance.now();
    for (const scope of scopes) {
      layOut(scope);
      if (performance.now() - rested < BUSY_MS) continue;
      await new Promise((resume) => setTimeout(resume));
      rested = performance.now();
    }
    control.ariaBusy = null;
    if (tree === this.tree) this.rearrange(scopes, true);
  }

  /** @param {Box[]} scopes @param {boolean} isOpen */
  rearrange(scopes, isOpen) {
    for (const scope of scopes) scope.setOpen(isOpen);
    this.draw();
    const whole = placeOf(this.tree.root);
    this.camera.show(
      whole,
      Math.min(READABLE_SCALE, Math.max(0.3, byId("canvas").clientWidth / whole.width)),
    );
  }

  draw() {
    const { tree } = this;
    this.drawing = new Drawing(tree, /** @type {keyof typeof COLOURINGS} */ (this.colours.value));
    byId("expand").toggleAttribute(
      "disabled",
      !tree.closed().length || tree.sizeIfExpanded() > MOST_BOXES,
    );
    byId("collapse").toggleAttribute("disabled", !tree.root.children.some((box) => box.isOpen));
    this.mark();
  }

  mark() {
    const { selected } = this;
    this.drawing?.mark(selected instanceof GraphNode ? this.tree.boxes.get(selected) : selected);
    this.timeline.draw();
  }

  /** @param {GraphNode | Box | undefined} selected */
  select(selected) {
    this.selected = selected;
    this.mark();
    if (selected instanceof Box) this.details.showScope(selected);
    else if (selected) this.details.showNode(selected);
    else this.details.showModel();
  }

  /** @param {Box | undefined} box */
  click(box) {
    if (box && !box.node) {
      const before = placeOf(box);
      box.setOpen(!box.isOpen);
      this.draw();
      this.camera.follow(before, placeOf(box));
    }
    this.select(box?.node ?? box);
  }

  /** Opens the scopes around a node, and goes to it. @param {GraphNode} node */
  reveal(node) {
    // A node that is not drawn is shown by what uses it.
    let drawn = /** @type {GraphNode | undefined} */ (node);
    while (drawn && !this.tree.boxes.has(drawn)) {
      const { index, users } = drawn;
      drawn = users.find((user) => user.index > index);
    }
    const box = drawn && this.tree.boxes.get(drawn);
    for (const scope of box?.ancestors() ?? []) scope.setOpen(true);
    this.draw();
    this.camera.show(placeOf(box ?? this.tree.root), READABLE_SCALE);
    this.select(node);
  }

  /** Lists the nodes that have every word in their name or op. @param {string} text */
  search(text) {
    if (this.query.value !== text) this.query.value = text;
    const words = text.toLowerCase().split(/\s+/).filter(Boolean);
    if (!words.length) {
      this.select(this.selected);
      return [];
    }
    const found = this.stage.nodes.filter((node) =>
      words.every((it) => node.searchText.includes(it)),
    );
    const rank = (/** @type {GraphNode} */ node) =>
      node.facts.name === text ? 0 : node.isConstant ? 2 : 1;
    this.details.showFound(found.sort((a, b) => rank(a) - rank(b)));
    return found;
  }
}

new Viewer(JSON.parse(byId("facts").textContent ?? ""));
