//! `tenfold inspect`: shows what a model takes, gives and is made of.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::{Map, Value, json};
use tenfold::{Options, Report, Signature, TensorSpec};

use crate::failure::{Result, tell};
use crate::inputs::ShapeFlags;
use crate::model_flags::ModelFlags;

#[derive(clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    model: ModelFlags,

    #[command(flatten)]
    shapes: ShapeFlags,

    /// List the clusters that are compiled, and why each other op is left out
    #[arg(long)]
    explain: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// What was found of one signature.
struct Finding<'m> {
    signature: &'m Signature,
    /// The input shapes that the FLOPs are for.
    shapes: Vec<(&'m str, Vec<usize>)>,
    report: Report,
    explains: bool,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        self.write(&mut io::stdout())
    }

    pub fn write(self, mut out: &mut dyn Write) -> Result<()> {
        let model = self.model.load(Options::new(), &[])?;
        let signatures = match &self.model.signature {
            Some(name) => std::slice::from_ref(model.signature(name)?),
            None => model.signatures(),
        };
        let (mut found, mut failures) = (Vec::new(), Vec::new());
        for signature in signatures {
            match self.find(signature) {
                Ok(finding) => found.push(finding),
                Err(failure) => failures.push(failure),
            }
        }
        if found.is_empty() {
            // Only the failures are worth telling.
        } else if self.json {
            let signatures: Map<String, Value> = found
                .iter()
                .map(|finding| (finding.signature.name().into(), finding.to_json()))
                .collect();
            writeln!(
                out,
                "{:#}",
                json!({ "format": model.format().to_string(), "signatures": signatures })
            )?;
        } else {
            writeln!(out, "{}: {}", self.model.model.display(), model.format())?;
            found.iter().try_for_each(|finding| finding.print(&mut out))?;
        }
        failures.dedup();
        let last = failures.pop();
        for failure in failures {
            failure.report();
        }
        last.map_or(Ok(()), Err)
    }

    fn find<'m>(&self, signature: &'m Signature) -> Result<Finding<'m>> {
        let names = signature.inputs().iter().map(TensorSpec::name);
        let shapes = names
            .zip(self.shapes.resolve(signature)?)
            .filter_map(|(name, dims)| Some((name, dims?)));
        let shapes: Vec<(&str, Vec<usize>)> = shapes.collect();
        let report = signature.inspect(shapes.iter().map(|(name, dims)| (*name, &dims[..])))?;
        if !self.json {
            signature.warnings().iter().for_each(|warning| tell("warning", warning));
        }
        Ok(Finding { signature, shapes, report, explains: self.explain })
    }
}

impl Finding<'_> {
    fn to_json(&self) -> Value {
        let specs = |specs: &[TensorSpec]| -> Map<String, Value> {
            let describe = |spec: &TensorSpec| {
                let dtype = spec.dtype().map(|dtype| dtype.to_string());
                let mut facts = json!({ "dtype": dtype, "shape": spec.shape() });
                if let Some((scale, zero_point)) = spec.quantization() {
                    facts["quantization"] = json!({ "scale": scale, "zero_point": zero_point });
                }
                facts
            };
            specs.iter().map(|spec| (spec.name().into(), describe(spec))).collect()
        };
        let Report { ops, parameters, parameter_bytes, flops, unsupported, .. } = &self.report;
        let unsupported = unsupported
            .iter()
            .map(|op| json!({ "op": op.name, "count": op.count, "location": op.location }));
        let mut all = json!({
            "inputs": specs(self.signature.inputs()),
            "outputs": specs(self.signature.outputs()),
            "parameters": parameters,
            "parameter_bytes": parameter_bytes,
            "flops": flops,
            "flops_shapes": Map::from_iter(self.shapes.iter().map(|(name, dims)| (name.to_string(), json!(dims)))),
            "ops": ops,
            "unsupported": Vec::from_iter(unsupported),
            "warnings": self.signature.warnings(),
        });
        if self.explains {
            let left_out = self.report.left_out.iter().map(|op| {
                json!({ "op": op.name, "location": op.location, "reason": op.reason, "call_stack": op.call_stack })
            });
            all["clusters"] = json!(self.report.clusters);
            all["left_out"] = left_out.collect();
        }
        all
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let Finding { signature, shapes, report, .. } = self;
        writeln!(out, "\nsignature {}", signature.name())?;
        let ports = [("input", signature.inputs()), ("output", signature.outputs())];
        let width = ports
            .iter()
            .flat_map(|(_, specs)| *specs)
            .map(|spec| spec.name().len())
            .max()
            .unwrap_or(0)
            .min(80);
        for (kind, specs) in ports {
            for spec in specs {
                let optional = if spec.is_optional() { " (optional)" } else { "" };
                writeln!(out, "  {kind:<12}{:<width$}  {spec}{optional}", spec.name())?;
            }
        }
        writeln!(
            out,
            "  {:<12}{} ({}B)",
            "parameters",
            grouped(report.parameters),
            scaled(report.parameter_bytes)
        )?;
        let shapes: Vec<String> =
            shapes.iter().map(|(name, dims)| format!("{name} {dims:?}")).collect();
        let shapes =
            if shapes.is_empty() { String::new() } else { format!(" for {}", shapes.join(", ")) };
        match report.flops {
            Some(flops) => writeln!(out, "  {:<12}{}FLOP{shapes}", "FLOPs", scaled(flops))?,
            None if report.unsupported.is_empty() => {
                writeln!(out, "  {:<12}unknown{shapes}; choose sizes with --shape", "FLOPs")?
            }
            None => {}
        }
        writeln!(out, "  {:<12}{}", "ops", grouped(report.ops.values().sum::<usize>() as u64))?;
        let mut ops = Vec::from_iter(&report.ops);
        ops.sort_by_key(|&(_, count)| Reverse(count));
        ops.iter().try_for_each(|(name, count)| writeln!(out, "  {count:>10}  {name}"))?;
        match report.unsupported.len() {
            0 => writeln!(out, "  every op is supported")?,
            _ => writeln!(out, "  unsupported")?,
        }
        report.unsupported.iter().try_for_each(|op| {
            writeln!(out, "  {:>10}  {} at {}", op.count, op.name, op.location)
        })?;
        if self.explains { self.print_clusters(out) } else { Ok(()) }
    }

    fn print_clusters(&self, out: &mut impl Write) -> io::Result<()> {
        let Report { clusters, left_out, .. } = &self.report;
        let sizes = Vec::from_iter(clusters.iter().map(|&size| grouped(size as u64))).join(", ");
        match clusters.len() {
            0 => writeln!(out, "  {:<12}none", "clusters")?,
            count => writeln!(out, "  {:<12}{count}, of {sizes} ops", "clusters")?,
        }
        writeln!(out, "  {:<12}{}", "left out", grouped(left_out.len() as u64))?;
        for op in left_out {
            writeln!(out, "    {} at {}\n      {}", op.name, op.location, op.reason)?;
            op.call_stack.iter().try_for_each(|frame| writeln!(out, "      in {frame}"))?;
        }
        Ok(())
    }
}

/// `25,636,712`
fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// `102.5 M`, to be followed by a unit.
fn scaled(number: u64) -> String {
    match (number.max(1).ilog10() / 3).min(4) {
        0 => format!("{number} "),
        power => format!(
            "{:.1} {}",
            number as f64 / 1e3_f64.powi(power as i32),
            ["k", "M", "G", "T"][power as usize - 1]
        ),
    }
}
