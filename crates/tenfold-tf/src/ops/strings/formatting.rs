//! Numbers to strings and back, and printing.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use tenfold_ir::Scalar;
use tenfold_tensor::Class;
use tenfold_tensor::limits::check_allocation;
use tenfold_text::numbers::{self, Format, Notation};
use tenfold_text::summary;

use super::{Bytes, Strings, TextOperand, bytes, shown};
use crate::ops::prelude::*;

host_op! {
    /// Writes each element as C's `printf` does.
    Pure "tf.AsString" AsString(input: Tensor) {
        precision: i32 = -1, scientific: bool = false, shortest: bool = false, width: i32 = -1,
        fill: Bytes = bytes(""),
    } -> output
}

impl HostRules for AsString {
    fn verify(&self) -> Result<()> {
        let dtype = self.input.dtype()?;
        ensure!(
            matches!(dtype.class(), Class::Float | Class::Complex | Class::String)
                || !(self.scientific || self.shortest || self.precision >= 0),
            "takes no precision or notation for {dtype}"
        );
        ensure!(!(self.scientific && self.shortest), "cannot be both 'scientific' and 'shortest'");
        ensure!(
            matches!(*self.fill, [] | [b' ' | b'+' | b'-' | b'0' | b'#']),
            "needs 'fill' to be a space, +, -, 0 or #, but got {}",
            shown(&self.fill)
        );
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.with_element(DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let notation = match (self.scientific, self.shortest) {
            (true, _) => Notation::Scientific,
            (_, true) => Notation::Shortest,
            _ => Notation::Fixed,
        };
        let (width, precision) = (self.width.max(0) as usize, self.precision.try_into().ok());
        let format = Format { flag: self.fill.first().copied(), width, precision, notation };
        let (input, mut strings) = (self.input.data()?, Strings::default());
        check_allocation(input.len(), 4 * width.max(precision.unwrap_or(0)))?;
        match input.dtype() {
            DType::String if width == 0 => return Ok(input.clone()),
            DType::String => return self.input.map_strings(|string| Ok(format.string(string))),
            _ => {}
        }
        for value in input.scalars() {
            strings.push(match value {
                Scalar::Bool(value) => value.to_string().into_bytes(),
                Scalar::Int(value) => format.integer(value, input.dtype().is_signed()),
                Scalar::Float(value) => format.float(value),
                Scalar::Complex(z) => {
                    [b"(", &*format.float(z.re), b",", &format.float(z.im), b")"].concat()
                }
            })?;
        }
        strings.shaped(input.shape())
    }
}

host_op! {
    /// The number that each string spells.
    Pure "tf.StringToNumber" StringToNumber(string_tensor: Text)
        { out_type: DType => |op| derived::element_or(op, DType::F32) } -> output
}

impl HostRules for StringToNumber {
    fn verify(&self) -> Result<()> {
        use DType::{F32, F64, I32, I64, U32, U64};
        let dtype = self.out_type;
        ensure!(matches!(dtype, F32 | F64 | I32 | I64 | U32 | U64), "cannot give {dtype}");
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.string_tensor.ty.with_element(self.out_type))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (strings, dtype, mut wrong) = (self.string_tensor.strings()?, self.out_type, None);
        let values = Tensor::from_fn(dtype, self.string_tensor.data()?.shape(), |position| {
            numbers::parse(&strings[position], dtype).unwrap_or_else(|| {
                wrong.get_or_insert(position);
                Scalar::Int(0)
            })
        })?;
        wrong.map_or(Ok(values), |at| {
            Err(error!("cannot read {}, element {at}, as {dtype}", shown(&strings[at])))
        })
    }
}

host_op! {
    /// Puts a summary of each of `inputs` in the place of a placeholder in `template`.
    Pure "tf.StringFormat" StringFormat(inputs: [Tensor]) {
        template: Bytes = bytes("%s"), placeholder: Bytes = bytes("%s"), summarize: i64 = 3,
    } -> output
}

impl StringFormat {
    fn places(&self) -> impl Iterator<Item = usize> {
        memchr::memmem::find_iter(&self.template, &self.placeholder)
    }
}

impl HostRules for StringFormat {
    fn verify(&self) -> Result<()> {
        let (places, inputs) = (self.places().count(), self.inputs.len());
        ensure!(places == inputs, "has {places} placeholders for {inputs} inputs");
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (mut text, mut done) = (Vec::new(), 0);
        for (place, input) in self.places().zip(&self.inputs) {
            text.extend(&self.template[done..place]);
            text.extend(summary::with_ends(
                input.data()?,
                self.summarize.try_into().unwrap_or(usize::MAX),
            ));
            done = place + self.placeholder.len();
        }
        text.extend(&self.template[done..]);
        Ok(Tensor::from_strings(&[], vec![text])?)
    }
}

host_op! {
    /// Gives `input`, and prints `data` to standard error the first `first_n` times.
    Effectful "tf.Print" Print(input: Tensor, data: [Tensor])
        { message: Bytes = bytes(""), first_n: i64 = -1, summarize: i64 = 3 } -> output
}

impl HostRules for Print {
    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.clone())
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let runs = host.memo(|| Ok(AtomicU64::new(0)))?.fetch_add(1, Ordering::Relaxed);
        if runs < self.first_n.try_into().unwrap_or(u64::MAX) {
            let (mut line, count) =
                (self.message.to_vec(), self.summarize.try_into().unwrap_or(usize::MAX));
            for tensor in &self.data {
                line.extend([b"[", &*summary::with_first(tensor.data()?, count), b"]"].concat());
            }
            line.push(b'\n');
            // A closed stream is no fault of the model.
            let _ = std::io::stderr().write_all(&line);
        }
        self.input.data().cloned()
    }
}

host_op! {
    /// Writes a string to standard error, to standard output, or to the end of a `file://`.
    Effectful "tf.PrintV2" PrintV2(input: Text)
        { output_stream: Bytes = bytes("stderr"), end: Bytes = bytes("\n") }
}

impl HostRules for PrintV2 {
    fn verify(&self) -> Result<()> {
        const STREAMS: [&str; 5] = ["stdout", "stderr", "log(info)", "log(warning)", "log(error)"];
        let stream = &*self.output_stream;
        ensure!(
            stream.starts_with(b"file://")
                || STREAMS.iter().any(|known| known.as_bytes() == stream),
            "has no stream {}",
            shown(stream)
        );
        self.input.expect_rank("input", 0)
    }

    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, host: &Host) -> Result<()> {
        let text = [self.input.string("input")?, &self.end].concat();
        if let Some(path) = self.output_stream.strip_prefix(b"file://") {
            return host.resources.files().write(path, &text, true);
        }
        let _ = match &*self.output_stream {
            b"stdout" => std::io::stdout().write_all(&text),
            _ => std::io::stderr().write_all(&text),
        };
        Ok(())
    }
}

host_op! {
    /// The seconds since 1970.
    Effectful "tf.Timestamp" Timestamp() -> ts
}

impl HostRules for Timestamp {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::F64))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        Ok(Tensor::scalar(
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
        ))
    }
}

host_op! {
    /// The name of one shard of a checkpoint.
    Pure "tf.ShardedFilename" ShardedFilename(basename: Text, shard: Index, num_shards: Index) -> filename
}

impl HostRules for ShardedFilename {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        self.shard.expect_rank("shard", 0)?;
        shard_name(&self.basename, &format!("{:05}", self.shard.i64s()?[0]), &self.num_shards)
    }
}

host_op! {
    /// A pattern for the names of all shards of a checkpoint.
    Pure "tf.ShardedFilespec" ShardedFilespec(basename: Text, num_shards: Index) -> filename
}

impl HostRules for ShardedFilespec {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        shard_name(&self.basename, "?????", &self.num_shards)
    }
}

fn shard_name(base: &Operand, shard: &str, count: &Operand) -> Result<Tensor> {
    count.expect_rank("num_shards", 0)?;
    let suffix = format!("-{shard}-of-{:05}", count.i64s()?[0]);
    Ok(Tensor::from_strings(&[], vec![[base.string("basename")?, suffix.as_bytes()].concat()])?)
}
