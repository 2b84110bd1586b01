//! The ops. A region may use the values around it.

use tenfold_ir::{Attributes, Name, OpDef, Symbol, declare_op, family};

use super::verify;

family![
    Cluster,
    ClusterFunc,
    Launch,
    LaunchFunc,
    ParallelExecute,
    Receive,
    RemoteRun,
    Replicate,
    Return,
    Send,
];

/// How many operands of a [`Replicate`] are replicated, and how many are packed.
pub const SEGMENT_SIZES: &str = "operandSegmentSizes";

macro_rules! op {
    ($verifier:ident: $(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident $($rest:tt)+) => {
        declare_op! {
            [OpDef { verify_in_module: verify::$verifier, ..OpDef::of::<$view>() }]
            $(#[doc = $doc])* $kind $name $view $($rest)+
        }
    };
}

op! { regions:
    /// Holds ops that are compiled together.
    Pure "tf_device.cluster" Cluster() { policy: Option<Name> } regions(body) -> [results]
}

op! { cluster_func:
    /// Calls `func`, which is compiled as a whole.
    Effectful "tf_device.cluster_func" ClusterFunc(args: [Any]) { func: Symbol } -> [results]
}

op! { regions:
    /// Holds ops that run on `device`.
    Pure "tf_device.launch" Launch() { device: Name } regions(body) -> [results]
}

op! { nothing:
    /// Calls `func` on `device`.
    Effectful "tf_device.launch_func" LaunchFunc(args: [Any]) { device: Name, func: Symbol }
        -> [results]
}

op! { parallel_execute:
    /// Runs its regions side by side, and gives the results of each in turn.
    Pure "tf_device.parallel_execute" ParallelExecute() regions([bodies]) -> [results]
}

op! { replicate:
    /// Runs `body` `n` times. A replicated argument has `n` operands, and a packed one has one for
    /// all replicas. Each returned value gives `n` results.
    Pure "tf_device.replicate" Replicate(inputs: [Any])
        { n: i32, devices: Option<Attributes>, segment_sizes "operandSegmentSizes": Vec<usize> }
        regions(body) -> [results]
}

op! { nothing:
    /// Ends a region with its results.
    Terminator "tf_device.return" Return(results: [Any])
}

op! { nothing:
    /// Calls `callee` on `host`.
    Effectful "tf_device.remote_run" RemoteRun(args: [Any]) { host: Name, callee: Symbol }
        -> [results]
}

op! { nothing:
    /// Sends `value` to the receiver of `key` on another host.
    Effectful "tf_device.send" Send(value: Any) { key: Name, dst_host: Name }
}

op! { nothing:
    /// Gives what another host sends under `key`.
    Effectful "tf_device.receive" Receive() { key: Name, src_host: Name } -> result
}
