// What `tenfold view` writes into the page. The scripts beside this file share one scope, in the
// order that src/view/mod.rs gives them.

declare const dagre: typeof import("@dagrejs/dagre");

/** A node's position, and which of its outputs; or null for a control edge. */
type Source = [number, number | null];

interface NodeFacts {
  /** With its scopes, between slashes. */
  name: string;
  /** An op with its dialect; or `input`, `output`, or `carried` for a value of a loop. */
  op: string;
  /** They all come before the node. */
  inputs: Source[];
  /** What a loop gives the node for its next turn. */
  next?: Source;
  outputs: string[];
  attributes?: Record<string, string>;
  isConstant?: true;
  cluster?: number;
  /** Why it is in no cluster. */
  reason?: string;
  /** The same for the nodes of all stages, and the steps, that come from one place in the file. */
  origin?: number;
}

interface Step {
  kernel: string;
  ms: number;
  flops: number;
  /** Of the ops whose work it does, the main one first. */
  origins: number[];
}

interface Facts {
  model: string;
  format: string;
  signature: string;
  signatures: string[];
  /** The inputs with the sizes that FLOPs, StableHLO and steps are for. */
  shapes: string[];
  parameters?: number;
  flops?: number | null;
  unsupported?: string[];
  notes: string[];
  stages: { title: string; nodes: NodeFacts[] }[];
  steps: Step[];
}
