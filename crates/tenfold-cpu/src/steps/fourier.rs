//! Fourier transforms. Threads share out whole signals.

use std::sync::{Mutex, PoisonError};

use tenfold_fft::{Kind, Transform};
use tenfold_hlo::attributes::FftType;
use tenfold_hlo::ops::Fft;
use tenfold_ir::{Module, Result};
use tenfold_kernels::Context;
use tenfold_tensor::DType;

use super::interpreted::read;
use crate::graph::{self, Graph, Node, NodeId};
use crate::plan::{Frame, Step};
use crate::view::View;

pub struct Fourier {
    transform: Box<dyn Transform>,
    input: (View, Option<DType>),
    output: NodeId,
    signals: usize,
    lengths: Vec<usize>,
}

impl Fourier {
    /// The step for `op`, if it is a transform of at least one element.
    pub fn new(
        graph: &Graph,
        node: &Node,
        op: &graph::Interpreted,
        module: &Module,
    ) -> Option<Fourier> {
        let Fft { fft_type, fft_length: lengths, .. } = module.view(op.op)?;
        let (input, dims) = (node.inputs.first()?, node.inputs.first()?.dims());
        let dtype = graph.node(input).dtype.filter(|_| input.len() > 0 && !lengths.contains(&0))?;
        let kind = Kind {
            is_inverse: matches!(fft_type, FftType::Ifft | FftType::Irfft),
            is_real: matches!(fft_type, FftType::Rfft | FftType::Irfft),
            is_double: dtype.real() == DType::F64,
        };
        Some(Fourier {
            transform: tenfold_fft::plan(kind, &lengths),
            input: (input.clone(), Some(dtype)),
            output: op.results.first()?.node,
            signals: dims[..dims.len() - lengths.len()].iter().product(),
            lengths,
        })
    }
}

impl Step for Fourier {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        let input = read(context, frame, &self.input)?.into_tensor()?;
        let (input, output) = (input.bytes(), frame.split(self.output).1);
        let each = self.signals.div_ceil(context.task_count(output.len() / 2));
        let parts = input
            .chunks(input.len() / self.signals * each)
            .zip(output.chunks_mut(output.len() / self.signals * each));
        let parts = Mutex::new(parts);
        context.parallel_for(self.signals.div_ceil(each), &|_, _| {
            let part = parts.lock().unwrap_or_else(PoisonError::into_inner).next();
            part.into_iter().for_each(|(input, output)| self.transform.run(input, output));
        });
        Ok(())
    }

    fn describe(&self) -> String {
        format!("fft {} x {:?}", self.signals, self.lengths)
    }
}
