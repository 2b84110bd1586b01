//! A depthwise convolution with the 1 × 1 convolutions around it.

use std::sync::Arc;

use tenfold_ir::Result;
use tenfold_kernels::{
    Context, ConvAlgorithm, ConvGeometry, ConvStage, PackedFilter, separable_conv2d,
};

use super::epilogue::Epilogue;
use crate::Engine;
use crate::graph::{self, Graph, NodeId};
use crate::plan::{Frame, Operands, Source, Step};
use crate::weights::Packed;

struct Stage {
    filter: Arc<Packed<PackedFilter>>,
    epilogue: Epilogue,
}

impl Stage {
    fn bind<'a>(&'a self, operands: &Operands<'a>) -> ConvStage<'a> {
        ConvStage { filter: &self.filter.weight, epilogue: self.epilogue.bind(operands) }
    }
}

pub struct Separable {
    geometry: ConvGeometry,
    expand: Option<Stage>,
    depthwise: Stage,
    project: Option<Stage>,
    source: Source,
    target: NodeId,
    flops: usize,
}

impl Separable {
    pub fn new(
        engine: &Engine,
        graph: &Graph,
        target: NodeId,
        op: &graph::Separable,
    ) -> Result<Separable> {
        let node = &graph.nodes[target];
        let stage = |stage: &graph::Stage, algorithm| {
            let filter = engine.packed_filter(
                graph,
                &stage.filter,
                stage.fused.scale.as_deref(),
                algorithm,
            )?;
            Ok(Stage { filter, epilogue: Epilogue::new(node, &stage.fused) })
        };
        let pointwise = |part: &Option<graph::Stage>| -> Result<_> {
            part.as_ref().map(|part| stage(part, ConvAlgorithm::Direct { groups: 1 })).transpose()
        };
        let weights =
            |part: &Option<graph::Stage>| part.as_ref().map_or(0, |part| part.filter.len());
        let [pixels_in, pixels_out] = [op.geometry.input_shape(), op.geometry.output_shape()]
            .map(|shape| shape[..3].iter().product::<usize>());
        Ok(Separable {
            geometry: op.geometry,
            expand: pointwise(&op.expand)?,
            depthwise: stage(&op.depthwise, ConvAlgorithm::Depthwise)?,
            project: pointwise(&op.project)?,
            source: (&node.inputs[0]).into(),
            target,
            flops: 2
                * (pixels_in * weights(&op.expand)
                    + pixels_out * (op.depthwise.filter.len() + weights(&op.project))),
        })
    }
}

impl Step for Separable {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        let (operands, output) = frame.split_floats(self.target);
        let [expand, project] = [&self.expand, &self.project]
            .map(|stage| stage.as_ref().map(|stage| stage.bind(&operands)));
        let stages = tenfold_kernels::Separable {
            geometry: self.geometry,
            expand,
            depthwise: self.depthwise.bind(&operands),
            project,
        };
        separable_conv2d(context, &stages, operands.elements(self.source), output);
        Ok(())
    }

    fn describe(&self) -> String {
        let expand = if self.expand.is_some() { " + expand" } else { "" };
        let project = self
            .project
            .as_ref()
            .map(|stage| format!(" + project{}", stage.epilogue))
            .unwrap_or_default();
        format!("separable conv {:?}{expand}{project}", self.geometry.input_shape())
    }

    fn flops(&self) -> usize {
        self.flops
    }
}
