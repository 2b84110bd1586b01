//! One call in the Trace Event format, which Perfetto opens: a row for each thread.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tenfold::{Signature, Tensor, internal};

use crate::atomic_file;
use crate::failure::Result;
use crate::profile::source_names;

pub fn write(
    path: &Path,
    signature: &Signature,
    inputs: &[(String, Tensor)],
    threads: usize,
) -> Result<()> {
    let began = Instant::now();
    let (steps, spans) = internal::trace(signature, inputs)?;
    let whole = began.elapsed();
    let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
    let slice = |name: &str, thread: usize, start: Instant, time: Duration, args: Value| {
        let (start, time) = (micros(start - began), micros(time));
        json!({ "ph": "X", "name": name, "pid": 1, "tid": thread + 1, "ts": start, "dur": time, "args": args })
    };
    let rows = (0..threads).map(|thread| {
        let name = if thread == 0 { "caller".into() } else { format!("worker {thread}") };
        json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": thread + 1, "args": { "name": name } })
    });
    let of_steps = steps.iter().map(|step| {
        let args = json!({ "sources": source_names(step), "flops": step.flops });
        slice(&step.kernel, 0, step.start, step.time, args)
    });
    let of_spans = spans.iter().map(|span| {
        let started = &steps[..steps.partition_point(|step| step.start <= span.start)];
        let name = started.last().filter(|_| span.thread > 0).map_or("tasks", |step| &step.kernel);
        slice(name, span.thread, span.start, span.end - span.start, json!({ "tasks": span.tasks }))
    });
    let events = rows.chain(of_steps).chain(of_spans);
    atomic_file::write(path, |out| {
        write!(
            out,
            "{{\"traceEvents\":[\n{}",
            slice(signature.name(), 0, began, whole, json!({}))
        )?;
        events.into_iter().try_for_each(|event| write!(out, ",\n{event}"))?;
        writeln!(out, "\n]}}")
    })
}
