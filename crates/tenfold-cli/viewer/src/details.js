// The panel at the side: the model, a scope, a node, or what a search has found.

const MOST_ROWS = 100;

/** @param {Node | string} left @param {string} right */
function row(left, right) {
  return html("div", "row", html("span", "", left), html("span", "", right));
}

/**
 * @template Item
 * @param {string} title @param {Item[]} items @param {(item: Item) => Node} show
 */
function section(title, items, show, most = MOST_ROWS) {
  if (!items.length) return [];
  const rest = items.length - most;
  const more = rest > 0 ? [html("p", "faint", `and ${rest.toLocaleString("en")} more`)] : [];
  return [html("h3", "", title), ...items.slice(0, most).map(show), ...more];
}

/** As much of the end of a name as is short. @param {string} name */
function lastScopes(name) {
  const parts = name.split("/");
  while (parts.length > 2 && parts.join("/").length > 30) parts.shift();
  // A line may break after a slash.
  return clipped(parts.join("/\u200b"), 70);
}

/** How often each text occurs, the commonest first. @param {string[]} texts */
function tally(texts) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const text of texts) counts.set(text, (counts.get(text) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

class Details {
  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
  }

  /** @param {Node[]} parts */
  fill(parts) {
    byId("details").replaceChildren(...parts);
    byId("details").scrollTop = 0;
  }

  /** @param {GraphNode} node @param {string} remark */
  nodeRow(node, remark) {
    const { name } = node.facts;
    const link = button("link", lastScopes(name), () => this.viewer.reveal(node));
    link.title = name;
    return row(link, remark);
  }

  showModel() {
    const { facts, stage } = this.viewer;
    const known = Object.entries({
      format: facts.format,
      signature: facts.signature,
      "other signatures": facts.signatures.filter((name) => name !== facts.signature).join(", "),
      nodes: stage.nodes.filter((node) => node.isOp).length.toLocaleString("en"),
      parameters: facts.parameters?.toLocaleString("en"),
      FLOPs: facts.flops?.toLocaleString("en"),
      "sizes are for": facts.shapes.map((it) => it.replaceAll(", ", "×")).join(", "),
    });
    const ports = (/** @type {string} */ op) => stage.nodes.filter((node) => node.facts.op === op);
    const port = (/** @type {GraphNode} */ node) => this.nodeRow(node, node.facts.outputs[0] ?? "");
    this.fill([
      html("h2", "", facts.model),
      ...known.flatMap(([name, value]) => (value ? [row(name, value)] : [])),
      ...section("Notes", facts.notes, (note) => html("p", "", note)),
      ...section("Unsupported ops", facts.unsupported ?? [], (op) => this.opRow(op, "")),
      ...section("Inputs", ports("input"), port),
      ...section("Outputs", ports("output"), port),
      ...this.summary(stage.nodes),
      html("h3", "", "Getting around"),
      html(
        "p",
        "faint",
        "Click a scope to open it, and its name to close it. Drag or scroll to move.",
      ),
      html("p", "faint", "Pinch, scroll with Ctrl, or press + and − to zoom."),
    ]);
  }

  /** @param {Box} box */
  showScope(box) {
    const time = box.ms ? `, ${duration(box.ms)}` : "";
    this.fill([
      html("h2", "", box.name),
      html("p", "faint", counted(box.nodes.length, "node") + time),
      ...this.summary(box.nodes),
    ]);
  }

  /** @param {string} op @param {string} remark */
  opRow(op, remark) {
    return row(
      button("link", op, () => this.viewer.search(op)),
      remark,
    );
  }

  /** @param {GraphNode[]} nodes */
  summary(nodes) {
    const ops = nodes.filter((node) => node.isOp);
    const slowest = ops.filter((node) => node.ms).sort((a, b) => b.ms - a.ms);
    /** @type {Map<number, GraphNode[]>} */
    const clusters = new Map();
    for (const node of ops) if (node.cluster !== undefined) addTo(clusters, node.cluster, node);
    const cluster = (/** @type {[number, GraphNode[]]} */ [index, all]) => {
      const visit = () => this.viewer.reveal(all.find((node) => !node.isConstant) ?? all[0]);
      return row(button("link", `cluster ${index + 1}`, visit), counted(all.length, "node"));
    };
    /** @type {Map<string, GraphNode[]>} */
    const leftOut = new Map();
    for (const node of ops) if (node.reason) addTo(leftOut, node.reason, node);
    const rows = (/** @type {[string, GraphNode[]]} */ [reason, all]) =>
      section(`In no cluster: ${reason}`, all, (node) => this.nodeRow(node, ""), 12);
    return [
      ...section("Slowest", slowest.slice(0, 8), (node) => this.nodeRow(node, duration(node.ms))),
      ...section(
        "Clusters",
        [...clusters].sort((a, b) => a[0] - b[0]),
        cluster,
        20,
      ),
      ...[...leftOut].flatMap(rows),
      ...section("Ops", tally(ops.map((node) => node.facts.op)), ([op, n]) =>
        this.opRow(op, `${n}`),
      ),
    ];
  }

  /** @param {GraphNode} node */
  showNode(node) {
    const { stage, stages } = this.viewer;
    const { facts } = node;
    const source = (/** @type {Source} */ it) => this.nodeRow(stage.nodes[it[0]], stage.typeOf(it));
    const others = stages.filter((other) => other !== stage && facts.origin !== undefined);
    const counterpart = (/** @type {Stage} */ other) => {
      const same = other.byOrigin.get(facts.origin ?? -1);
      if (!same) return row(other.title, "no node of its own");
      const kinds = clipped([...new Set(same.map((each) => each.kind))].join(", "), 120);
      return row(
        button("link", other.title, () => this.viewer.showStage(other)),
        kinds,
      );
    };
    const fused = new Set(node.steps.flatMap((step) => stage.doing(step)));
    fused.delete(node);
    const placement = node.reason
      ? [`In no cluster: ${node.reason}.`]
      : [node.cluster ?? []].flat().map((index) => `Compiled in cluster ${index + 1}.`);
    this.fill([
      html("h2", "", node.isOp ? facts.op : node.kind),
      html("p", "name", facts.name),
      ...placement.map((text) => html("p", "faint", text)),
      ...section("Time", node.steps, (step) => row(step.kernel, duration(step.ms))),
      ...section("Fused with", [...fused], (other) => this.nodeRow(other, other.kind)),
      ...section("Inputs", facts.inputs, source),
      ...section("In the next turn", facts.next ? [facts.next] : [], source),
      ...section("Outputs", [...facts.outputs.entries()], ([index, type]) => row(`${index}`, type)),
      ...section("Attributes", Object.entries(facts.attributes ?? {}), (entry) => row(...entry)),
      ...section("Used by", [...new Set(node.users)], (user) => this.nodeRow(user, user.kind)),
      ...section("Other stages", others, counterpart),
    ]);
  }

  /** @param {GraphNode[]} found */
  showFound(found) {
    const title = counted(found.length, "node");
    const rows = section(title, found, (node) => this.nodeRow(node, node.kind));
    this.fill(found.length ? rows : [html("h3", "", "No node has that in its name or op")]);
  }
}
