//! Constant tensors and dense arrays.

use super::Printer;
use crate::text::floats;
use crate::{DType, Elements, Scalar, Tensor};

/// Constants with more elements than this are written as their bytes.
const MOST_SPELLED_OUT: usize = 100;

impl Printer<'_> {
    pub(super) fn elements(&mut self, elements: &Elements) {
        let (ty, data) = (elements.ty(), elements.stored());
        // A constant that is one number is written as that number.
        if !ty.is_tensor() {
            self.element(data, 0);
            if data.dtype() == DType::Bool {
                return;
            }
        } else if data.is_empty() {
            self.write("dense<>");
        } else if is_uniform(data) {
            self.write("dense<");
            self.element(data, 0);
            self.write(">");
        } else if self.options.elide_above.is_some_and(|most| data.len() > most) {
            self.write("dense_resource<__elided__>");
        } else {
            self.write("dense<");
            // Readers disagree on how the narrow types are packed.
            match data.len() > MOST_SPELLED_OUT && data.dtype().bits() >= 8 {
                true => self.hex(data.buffer().map_or(&[], |buffer| buffer)),
                false => self.rows(data, 0, 0),
            }
            self.write(">");
        }
        self.write(" : ");
        // MLIR's constants hold a quantized tensor as its stored integers.
        match ty.quantized() {
            Some(quantized) => self.ty(&ty.with_element(quantized.storage)),
            None => self.ty(ty),
        }
    }

    pub(super) fn dense_array(&mut self, data: &Tensor) {
        self.write("array<");
        self.write(data.dtype().name());
        let open = if data.is_empty() { "" } else { ": " };
        self.list(open, 0..data.len(), ">", |p, position| p.element(data, position));
    }

    fn rows(&mut self, data: &Tensor, axis: usize, outer: usize) {
        match data.shape().get(axis) {
            Some(&size) => self
                .list("[", 0..size, "]", |p, index| p.rows(data, axis + 1, outer * size + index)),
            None => self.element(data, outer),
        }
    }

    fn element(&mut self, data: &Tensor, position: usize) {
        if let Ok(strings) = data.as_strings() {
            return self.string(&strings[position]);
        }
        let (dtype, bits) = (data.dtype(), data.bits_at(position));
        match Scalar::from_bits(dtype, bits) {
            Scalar::Bool(value) => self.display(value),
            Scalar::Int(value) => self.display(value),
            Scalar::Float(_) => floats::write(&mut self.out, dtype, bits as u64),
            Scalar::Complex(_) => {
                let half = dtype.bits() / 2;
                for (before, part) in [("(", bits & ((1 << half) - 1)), (",", bits >> half)] {
                    self.write(before);
                    floats::write(&mut self.out, dtype.real(), part as u64);
                }
                self.write(")");
            }
        }
    }

    fn hex(&mut self, bytes: &[u8]) {
        const DIGITS: &[u8; 16] = b"0123456789ABCDEF";
        self.out.reserve(2 * bytes.len() + 4);
        self.write("\"0x");
        let mut text = [[0; 2]; 1024];
        for chunk in bytes.chunks(text.len()) {
            for (pair, &byte) in text.iter_mut().zip(chunk) {
                *pair = [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]];
            }
            self.write(std::str::from_utf8(text[..chunk.len()].as_flattened()).unwrap_or_default());
        }
        self.write("\"");
    }
}

/// Whether all the elements of a tensor that has some are the same.
fn is_uniform(data: &Tensor) -> bool {
    match (data.dtype(), data.buffer()) {
        (DType::String, _) | (_, None) => {
            data.as_strings().is_ok_and(|strings| strings.iter().all(|text| *text == strings[0]))
        }
        (dtype, Some(bytes)) => bytes[dtype.width()..] == bytes[..bytes.len() - dtype.width()],
    }
}
