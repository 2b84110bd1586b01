//! Times the layers of typical networks in sequence, so that weights are as cold as in real use.
//!
//! `cargo bench -p tenfold-kernels -- [NAME]... [--threads=N] [--seconds=S] [--layers]` runs the
//! networks whose names contain a NAME. Each layer's time is its least in any pass.

mod layer;
mod zoo;

use std::time::Instant;

use layer::Network;
use tenfold_kernels::{AlignedBuffer, Context, FlushSubnormals};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let option = |name: &str| {
        arguments.iter().find_map(|argument| argument.strip_prefix(name)?.parse::<f64>().ok())
    };
    let names: Vec<&String> =
        arguments.iter().filter(|argument| !argument.starts_with("--")).collect();
    let context = Context::with_threads(option("--threads=").unwrap_or(1.0) as usize);
    let _flush = FlushSubnormals::enable();
    let peak = tenfold_kernels::limits::peak_gflops(context.isa()) * context.threads() as f64;
    println!("{context:?}: {peak:.0} GFLOP/s at peak");
    for (name, build) in zoo::NETWORKS {
        if names.is_empty() || names.iter().any(|wanted| name.contains(*wanted)) {
            let mut network = Network::new(&context);
            build(&mut network);
            let times = measure(&network, option("--seconds=").unwrap_or(1.5));
            if arguments.iter().any(|argument| argument == "--layers") {
                report_layers(&network, &times, peak);
            }
            let (seconds, flops) = (
                times.iter().sum::<f64>(),
                network.layers.iter().map(|layer| layer.flops).sum::<f64>(),
            );
            let (share, packing) =
                (flops / seconds / peak / 1e7, network.packing.as_secs_f64() * 1e3);
            println!(
                "{name:<20} {:9.3} ms {share:4.0}% of peak, packed in {packing:.1} ms",
                seconds * 1e3
            );
        }
    }
}

/// Each layer's least time in seconds. A layer reads what the one before it wrote.
fn measure(network: &Network, seconds: f64) -> Vec<f64> {
    let len = network.layers.iter().map(|layer| layer.elements).max().unwrap_or(0);
    let [mut input, mut output, mut skip] = [(); 3].map(|()| AlignedBuffer::zeroed(len));
    for buffer in [&mut input, &mut output, &mut skip] {
        layer::fill(buffer, 1.0);
    }
    let (mut times, start) = (vec![f64::INFINITY; network.layers.len()], Instant::now());
    while start.elapsed().as_secs_f64() < seconds {
        for (layer, time) in network.layers.iter().zip(&mut times) {
            let start = Instant::now();
            (layer.run)(&input, &skip, &mut output);
            *time = time.min(start.elapsed().as_secs_f64());
            std::mem::swap(&mut input, &mut output);
        }
    }
    times
}

/// Prints one line for each kind of layer. Winograd can pass 100%, as it does fewer operations.
fn report_layers(network: &Network, times: &[f64], peak: f64) {
    let layers = || network.layers.iter().zip(times);
    for (index, layer) in network.layers.iter().enumerate() {
        if !network.layers[..index].iter().any(|earlier| earlier.name == layer.name) {
            let alike: Vec<f64> = layers()
                .filter(|(other, _)| other.name == layer.name)
                .map(|(_, &time)| time)
                .collect();
            let mean = alike.iter().sum::<f64>() / alike.len() as f64;
            let share = layer.flops / mean / peak / 1e7;
            println!("  {:<48} {:2} × {:9.2} µs {share:4.0}%", layer.name, alike.len(), mean * 1e6);
        }
    }
}
