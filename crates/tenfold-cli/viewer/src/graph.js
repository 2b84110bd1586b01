// The nodes of each stage, with what the other stages and the profile tell of them.

/** Ops whose results are stored in the model, and those that stay so if their operand is. */
const STORED = /\.(VarHandleOp|VariableV2|no_value|pseudo_\w+)$/;
const UNPACKING = /\.(ReadVariableOp|Identity|Enter|dequantize|densify|broadcast_in_dim)$/;

class GraphNode {
  /** @param {NodeFacts} facts @param {number} index */
  constructor(facts, index) {
    this.facts = facts;
    this.index = index;
    /** Without its dialect. */
    this.kind = facts.op === "carried" ? "loop value" : facts.op.replace(/^\w+\./, "");
    this.isPort = facts.op === "input" || facts.op === "output";
    this.isOp = !this.isPort && facts.op !== "carried";
    /** Whether it is stored, or computed from what is stored when the model is loaded. */
    this.isConstant = false;
    /** The value that it only hands on, if it does nothing else. @type {Source | undefined} */
    this.same = undefined;
    /** @type {GraphNode[]} */
    this.users = [];
    /** @type {Step[]} */
    this.steps = [];
    this.ms = 0;
    this.cluster = facts.cluster;
    this.reason = facts.reason;
    this.searchText = `${facts.name}\n${facts.op}`.toLowerCase();
  }
}

class Stage {
  /** @param {Facts["stages"][number]} facts @param {Stage} [optimised] */
  constructor({ title, nodes }, optimised) {
    this.title = title;
    this.nodes = nodes.map((facts, index) => new GraphNode(facts, index));
    /** @type {Map<number, GraphNode[]>} */
    this.byOrigin = new Map();
    for (const node of this.nodes) {
      const { origin, op, inputs, next } = node.facts;
      if (origin !== undefined) addTo(this.byOrigin, origin, node);
      for (const [source] of next ? [...inputs, next] : inputs) this.nodes[source].users.push(node);
      if (op === "tf.Identity" || (op === "carried" && this.isUnchanged(node))) {
        node.same = inputs[0] && this.behind(inputs[0]);
      }
      // Clusters are made of optimised nodes.
      const later = optimised?.at(origin);
      if (later) [node.cluster, node.reason] = [later.cluster, later.reason];
      const isFolded = optimised && origin !== undefined && (later?.isConstant ?? true);
      const data = inputs.filter(([, output]) => output !== null);
      const takesConstants = data.length > 0 && data.every(([at]) => this.nodes[at].isConstant);
      node.isConstant =
        Boolean(node.facts.isConstant || STORED.test(op)) ||
        (takesConstants &&
          node.facts.outputs.length > 0 &&
          Boolean(node.same || isFolded || UNPACKING.test(op)));
    }
  }

  /** Whether a loop's body gives this value back as it got it. @param {GraphNode} carried */
  isUnchanged(carried) {
    let source = carried.facts.next;
    while (source && this.nodes[source[0]].facts.op === "tf.Identity") {
      source = this.nodes[source[0]].facts.inputs[0];
    }
    return source?.[0] === carried.index;
  }

  /** Where a value comes from, past the nodes that only hand it on. @param {Source} source */
  behind(source) {
    const { same } = this.nodes[source[0]];
    return /** @type {Source} */ (same ? [same[0], source[1] === null ? null : same[1]] : source);
  }

  /** The node that best stands for a place in the file. @param {number | undefined} origin */
  at(origin) {
    const all = this.byOrigin.get(origin ?? -1);
    return all?.findLast((node) => !node.isConstant) ?? all?.at(-1);
  }

  /** The nodes whose work a kernel does. Its time counts for the first. @param {Step} step */
  doing(step) {
    return [...new Set(step.origins.flatMap((origin) => this.at(origin) ?? []))];
  }

  /** The type of an edge's value. @param {Source} source */
  typeOf([node, output]) {
    return output === null ? "control" : this.nodes[node].facts.outputs[output];
  }
}

/** @param {Facts} facts */
function makeStages(facts) {
  const middle = facts.stages.find((stage) => stage.title === "Optimised");
  const optimised = middle && new Stage(middle);
  const stages = facts.stages.map((it) =>
    optimised && it === middle ? optimised : new Stage(it, optimised),
  );
  for (const stage of stages) {
    for (const step of facts.steps) {
      const nodes = stage.doing(step);
      for (const node of nodes) node.steps.push(step);
      if (nodes.length) nodes[0].ms += step.ms;
    }
  }
  return stages;
}
