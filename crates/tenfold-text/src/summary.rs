//! Tensors as TensorFlow prints them.

use tenfold_ir::{DType, Scalar, Tensor};

use crate::numbers::{Format, Notation};

/// As `tf.print` does, with `ends` entries at each end of each axis.
pub fn with_ends(tensor: &Tensor, ends: usize) -> Vec<u8> {
    let (ends, mut out) = (ends.min(tensor.len()), Vec::new());
    match (tensor.rank(), ends) {
        (0, 0) => out.extend(b"..."),
        // TensorFlow cannot print these.
        (1.., _) if tensor.dtype().is_complex() => {
            let more = if ends < tensor.len() { "..." } else { "" };
            out.extend(format!("[{}{more}]", vec!["?"; ends].join(" ")).bytes());
        }
        _ => write_ends(tensor, ends, 0, 0, &mut out),
    }
    out
}

fn write_ends(tensor: &Tensor, ends: usize, axis: usize, outer: usize, out: &mut Vec<u8>) {
    let Some(&size) = tensor.shape().get(axis) else {
        return write_element(tensor, outer, b"\"", out);
    };
    let gap = match tensor.rank() - axis - 1 {
        0 => " ".into(),
        inner => "\n".repeat(inner) + &" ".repeat(axis + 1),
    };
    out.push(b'[');
    for index in 0..ends.min(size) {
        out.extend(gap.bytes().filter(|_| index > 0));
        write_ends(tensor, ends, axis + 1, outer * size + index, out);
    }
    out.extend(gap.bytes().chain(*b"...").filter(|_| size > 2 * ends));
    for index in ends.max(size.saturating_sub(ends))..size {
        out.extend(gap.bytes());
        write_ends(tensor, ends, axis + 1, outer * size + index, out);
    }
    out.push(b']');
}

/// As TensorFlow 1's `Print` does, with the first `count` elements.
pub fn with_first(tensor: &Tensor, count: usize) -> Vec<u8> {
    let (count, mut out) = (count.min(tensor.len()), Vec::new());
    let inner = tensor.shape().get(1..).unwrap_or_default();
    // How many rows begin or end at a position.
    let edges = |position: usize| {
        let sizes = (0..inner.len()).map(|axis| inner[axis..].iter().product());
        sizes.filter(|&size| position.is_multiple_of(size)).count()
    };
    for position in 0..count {
        match edges(position) {
            0 if position > 0 => out.push(b' '),
            opened => out.extend(b"[".repeat(opened)),
        }
        write_element(tensor, position, b"", &mut out);
        let closed = edges(position + 1);
        if position + 1 == count {
            out.extend(b"...".iter().filter(|_| closed == 0 && !inner.is_empty()));
            out.extend(b"]".repeat(inner.len()));
        } else {
            out.extend(b"]".repeat(closed));
        }
    }
    out.extend(b"...".iter().filter(|_| count < tensor.len()));
    out
}

fn write_element(tensor: &Tensor, position: usize, quote: &[u8], out: &mut Vec<u8>) {
    if let Ok(strings) = tensor.as_strings() {
        out.extend(quote);
        for &byte in &strings[position] {
            match byte {
                b'\n' | b'\r' | b'\t' | b'"' | b'\'' | b'\\' => out.extend(byte.escape_ascii()),
                _ if byte.is_ascii_control() => out.extend(format!("\\{byte:03o}").bytes()),
                _ => out.push(byte),
            }
        }
        return out.extend(quote);
    }
    match tensor.at(position) {
        Scalar::Bool(value) => out.push(b'0' + u8::from(value)),
        Scalar::Int(value) => out.extend(value.to_string().bytes()),
        Scalar::Float(value) if tensor.dtype() == DType::F64 => {
            out.extend(exact(value, DType::F64, [15, 17]));
        }
        Scalar::Float(value) => out.extend(exact(value, DType::F32, [6, 9])),
        Scalar::Complex(_) => out.push(b'?'),
    }
}

/// With the lesser number of digits, if that tells `value` from its neighbours.
fn exact(value: f64, dtype: DType, [few, many]: [usize; 2]) -> Vec<u8> {
    let format =
        Format { flag: None, width: 0, precision: Some(few), notation: Notation::Shortest };
    let short = format.float(value);
    match crate::numbers::parse(&short, dtype) == Some(Scalar::Float(value)) {
        true => short,
        false => Format { precision: Some(many), ..format }.float(value),
    }
}
