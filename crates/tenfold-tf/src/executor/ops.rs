//! The ops. A node's operands are its data and then control tokens, and its last result is its
//! own control token.

use std::sync::LazyLock;

use tenfold_ir::{Name, OpDef, Type, TypeKind, declare_op, family};

use super::verify;

family![
    Graph,
    Fetch,
    Island,
    Yield,
    Switch,
    SwitchN,
    Merge,
    Enter,
    Exit,
    Source,
    Sink,
    LoopCond,
    ControlTrigger,
];

/// `!tf_executor.control`: an edge that orders two nodes and carries no data.
pub fn control_type() -> &'static Type {
    static TYPE: LazyLock<Type> =
        LazyLock::new(|| Type::new(TypeKind::Opaque("!tf_executor.control".into())));
    &TYPE
}

/// `!tf_executor.token`: joins the two halves of a loop's back edge.
pub fn token_type() -> &'static Type {
    static TYPE: LazyLock<Type> =
        LazyLock::new(|| Type::new(TypeKind::Opaque("!tf_executor.token".into())));
    &TYPE
}

macro_rules! op {
    ($verifier:ident: $(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident $($rest:tt)+) => {
        declare_op! {
            [OpDef { verify_in_module: |module, op, _| verify::$verifier(module, op), ..OpDef::of::<$view>() }]
            $(#[doc = $doc])* $kind $name $view $($rest)+
        }
    };
}

op! { graph:
    /// Runs its nodes, and gives the data that they fetch.
    Pure "tf_executor.graph" Graph() regions(body) -> [results]
}

op! { fetch:
    /// Ends a graph with its results, and the nodes that must have run.
    Terminator "tf_executor.fetch" Fetch(fetches: [Any])
}

op! { island:
    /// A node that runs ordinary ops in order.
    Pure "tf_executor.island" Island(controls: [Any]) regions(body) -> [outputs], control
}

op! { yielded:
    /// Ends an island with its outputs.
    Terminator "tf_executor.yield" Yield(outputs: [Any])
}

op! { switch:
    /// Sends `data` to the output that `predicate` picks; the other is dead.
    Effectful "tf_executor.Switch" Switch(data: Tensor, predicate: Bool, controls: [Any])
        -> output_false, output_true, control
}

op! { switch_n:
    /// Sends `data` to the output `index`, or to the last if there is no such output.
    Effectful "tf_executor._SwitchN" SwitchN(data: Tensor, index: Index, controls: [Any])
        { num_outs: usize } -> [outputs], control
}

op! { merge:
    /// Gives the input that is live, and its position.
    Effectful "tf_executor.Merge" Merge(inputs: [Any]) -> output, value_index, control
}

op! { enter_or_exit:
    /// Brings `data` into a loop's frame, for the first iteration or, if constant, for all.
    Effectful "tf_executor.Enter" Enter(data: Any, controls: [Any])
        { frame_name: Name, is_constant: bool = false, parallel_iterations: i64 = 10 }
        -> output, control
}

op! { enter_or_exit:
    /// Brings `data` out of a loop's frame.
    Effectful "tf_executor.Exit" Exit(data: Any, controls: [Any]) -> output, control
}

op! { source:
    /// Gives what its sink was given in the iteration before.
    Effectful "tf_executor.NextIteration.Source" Source() -> output, token, control
}

op! { sink:
    /// Hands `input` to the next iteration.
    Effectful "tf_executor.NextIteration.Sink" Sink(token: Any, input: Any, controls: [Any])
}

op! { loop_cond:
    /// Marks `input` as the condition of its loop.
    Effectful "tf_executor.LoopCond" LoopCond(input: Bool, controls: [Any]) -> output, control
}

op! { control_trigger:
    /// Runs after its inputs, even if they are dead.
    Effectful "tf_executor.ControlTrigger" ControlTrigger(controls: [Any]) -> control
}
