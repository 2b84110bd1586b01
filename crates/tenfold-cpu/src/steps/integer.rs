//! The kernels for quantized tensors.

use std::sync::Arc;

use smallvec::SmallVec;
use tenfold_integer::{
    Centred, Finish, Kernels, Layout, Method, PackedFilter, Plane, Stage, Table, Weights,
    batch_matmul, conv2d, conv2d_with_zeros, max_pool, pipeline, sum_middle,
};
use tenfold_ir::Result;
use tenfold_kernels::{Context, ConvGeometry, PoolGeometry};
use tenfold_tensor::limits::check_allocation;

use crate::Engine;
use crate::graph::{Graph, IntegerOp, IntegerProduct, IntegerStage, NodeId, Right};
use crate::plan::{Frame, Operands, Step};
use crate::view::View;
use crate::weights::Packed;

pub fn step(
    engine: &Engine,
    graph: &Graph,
    target: NodeId,
    op: &IntegerOp,
) -> Result<Box<dyn Step>> {
    let input = |view: &View| Input { view: view.clone(), width: graph.dtype(view).width() };
    let inputs: Vec<Input> = graph.nodes[target].inputs.iter().map(input).collect();
    let link = |stage: &IntegerStage| {
        Ok(match stage.clone() {
            IntegerStage::Convolution(product) => {
                Link::Product(Product::new(engine, graph, &product)?)
            }
            IntegerStage::MaxPool(geometry, form) => Link::MaxPool(geometry, form),
            IntegerStage::Sum(plane, second) => Link::Sum(plane, second),
            IntegerStage::Lookup(table) => Link::Lookup(table),
        })
    };
    let work = match op {
        IntegerOp::Product(product) => {
            Work::Product(Box::new(Product::new(engine, graph, product)?))
        }
        IntegerOp::MaxPool(geometry, form) => Work::MaxPool(*geometry, *form),
        IntegerOp::Sum(shape, form) => Work::Sum(*shape, *form),
        IntegerOp::Lookup(table) => Work::Lookup(table.clone()),
        IntegerOp::Pipeline(stages) => {
            Work::Pipeline(stages.iter().map(link).collect::<Result<_>>()?)
        }
    };
    Ok(Box::new(Integer { work, kernels: Kernels::best(graph.isa), inputs, target }))
}

struct Integer {
    work: Work,
    kernels: &'static Kernels,
    inputs: Vec<Input>,
    target: NodeId,
}

enum Work {
    Product(Box<Product>),
    MaxPool(PoolGeometry, Centred),
    Sum([usize; 3], Centred),
    Lookup(Arc<Table>),
    Pipeline(Vec<Link>),
}

impl Step for Integer {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        let ((operands, output), kernels) = (frame.split(self.target), self.kernels);
        let input = self.inputs[0].bytes(&operands);
        match &self.work {
            Work::Product(product) => {
                let second =
                    self.inputs.get(1).map(|second| (&second.view, second.bytes(&operands)));
                product.run(context, kernels, input, second, output);
            }
            Work::MaxPool(geometry, form) => {
                max_pool(context, kernels, geometry, (input, *form), output)
            }
            Work::Sum(shape, form) => {
                let output = bytemuck::cast_slice_mut(output);
                sum_middle(context, kernels, *shape, (input, *form), output);
            }
            Work::Lookup(table) => table.look_up(context, kernels, input, output),
            Work::Pipeline(links) => {
                let stages: SmallVec<[Stage; Stage::MOST]> =
                    links.iter().map(|link| link.bind(&self.inputs, &operands)).collect();
                pipeline(context, kernels, &stages, input, output);
            }
        }
        Ok(())
    }

    fn describe(&self) -> String {
        match &self.work {
            Work::Product(product) => {
                let (kernel, from, to) =
                    (product.kernel(), product.forms[0].kind, product.finish.kind());
                format!("integer {kernel} {:?}, {from:?} to {to:?}", product.shape()).to_lowercase()
            }
            Work::MaxPool(geometry, _) => format!("integer pool {:?}", geometry.output_shape()),
            Work::Sum(shape, _) => format!("integer sum {shape:?}"),
            Work::Lookup(_) => format!("lookup [{}]", self.inputs[0].view.len()),
            Work::Pipeline(links) => {
                let names = Vec::from_iter(links.iter().map(Link::name));
                format!("integer {} {:?}", names.join(" + "), self.inputs[0].view.dims())
            }
        }
    }

    fn flops(&self) -> usize {
        let of_link =
            |link: &Link| if let Link::Product(product) = link { product.flops() } else { 0 };
        match &self.work {
            Work::Product(product) => product.flops(),
            Work::Pipeline(links) => links.iter().map(of_link).sum(),
            _ => 0,
        }
    }
}

struct Input {
    view: View,
    width: usize,
}

impl Input {
    /// From the first element that the view visits to the last.
    fn bytes<'a>(&self, operands: &Operands<'a>) -> &'a [u8] {
        let Input { view, width } = self;
        &operands.bytes(view.node)[view.offset * width..][..view.extent() * width]
    }
}

enum Side {
    Packed(Arc<Packed<PackedFilter>>),
    /// It is computed by the program, so it is packed on every call.
    Filter(Layout),
    Matrices,
}

struct Product {
    geometry: ConvGeometry,
    forms: [Centred; 2],
    right: Side,
    finish: Finish,
}

impl Product {
    fn new(engine: &Engine, graph: &Graph, product: &IntegerProduct) -> Result<Product> {
        let IntegerProduct { geometry, forms, sums, .. } = *product;
        let kernels = Kernels::best(graph.isa);
        let finish = match &product.finish {
            Some((each, narrowing)) => {
                Finish::new(&geometry, forms[0].kind, sums, each, *narrowing)
            }
            None => Finish::plain(&geometry, forms[0].kind, sums),
        };
        let layout = Layout::choose(kernels, &geometry, forms, &finish);
        let bytes = PackedFilter::bytes_for(kernels, layout, geometry.filter_shape(), forms[1]);
        check_allocation(bytes, 1)?;
        let made = Product { geometry, forms, right: Side::Matrices, finish };
        let right = match &product.right {
            Right::Weight(view) => {
                let form = format!("{} {layout:?} {:?}", kernels.name(), forms[1]);
                Side::Packed(engine.packed(graph, view, None, form, |data, _| {
                    PackedFilter::pack(engine.context(), kernels, layout, &made.weights(view, data))
                })?)
            }
            Right::Filter => Side::Filter(layout),
            Right::Matrices => Side::Matrices,
        };
        Ok(Product { right, ..made })
    }

    fn weights<'a>(&self, view: &View, data: &'a [u8]) -> Weights<'a> {
        Weights {
            data,
            form: self.forms[1],
            shape: std::array::from_fn(|axis| view.axes[axis].size),
            strides: std::array::from_fn(|axis| view.axes[axis].stride),
        }
    }

    fn run(
        &self,
        context: &Context,
        kernels: &'static Kernels,
        left: &[u8],
        second: Option<(&View, &[u8])>,
        output: &mut [u8],
    ) {
        let (Product { geometry, finish, .. }, left) = (self, (left, self.forms[0]));
        match (&self.right, second) {
            (Side::Packed(filter), None) => {
                conv2d(context, geometry, left, &filter.weight, finish, output)
            }
            (Side::Packed(filter), Some((_, zeros))) => {
                let left = (left.0, left.1.kind, bytemuck::cast_slice(zeros));
                conv2d_with_zeros(context, geometry, left, &filter.weight, finish, output);
            }
            (Side::Filter(layout), Some((view, data))) => {
                let filter =
                    PackedFilter::pack(context, kernels, *layout, &self.weights(view, data));
                conv2d(context, geometry, left, &filter, finish, output);
            }
            (Side::Matrices, Some((view, data))) => {
                batch_matmul(context, kernels, left, &self.weights(view, data), finish, output)
            }
            (_, None) => unreachable!("a right side that is not packed is an input"),
        }
    }

    /// Rows, depth and columns.
    fn shape(&self) -> [usize; 3] {
        let (output, filter) = (self.geometry.output_shape(), self.geometry.filter_shape());
        [output[..3].iter().product(), filter[..3].iter().product(), output[3]]
    }

    fn flops(&self) -> usize {
        2 * self.shape().iter().product::<usize>()
    }

    fn kernel(&self) -> &'static str {
        let ConvGeometry { height, width, groups, .. } = self.geometry;
        match &self.right {
            Side::Matrices => "batch matmul",
            _ if height.is_pointwise() && width.is_pointwise() && groups == 1 => "matmul",
            Side::Filter(_) => "conv",
            Side::Packed(filter) => {
                match Method::choose(&self.geometry, self.forms[0], &filter.weight) {
                    Method::Direct => "conv",
                    Method::Winograd => "winograd conv",
                    Method::Depthwise => "depthwise conv",
                }
            }
        }
    }
}

/// A stage of a pipeline, with its weights packed.
#[allow(clippy::large_enum_variant, reason = "a pipeline has few")]
enum Link {
    Product(Product),
    MaxPool(PoolGeometry, Centred),
    Sum(Plane, usize),
    Lookup(Arc<Table>),
}

impl Link {
    fn bind<'a>(&'a self, inputs: &[Input], operands: &Operands<'a>) -> Stage<'a> {
        match self {
            Link::Product(Product { geometry, forms, right: Side::Packed(filter), finish }) => {
                Stage::Convolution(geometry, forms[0], &filter.weight, finish)
            }
            Link::Product(_) => unreachable!("a stage's right side is a weight"),
            Link::MaxPool(geometry, form) => Stage::MaxPool(geometry, *form),
            Link::Sum(plane, second) => Stage::Sum(*plane, inputs[*second].bytes(operands)),
            Link::Lookup(table) => Stage::Lookup(table),
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Link::Product(product) => product.kernel(),
            Link::MaxPool(..) => "pool",
            Link::Sum(..) => "sum",
            Link::Lookup(_) => "lookup",
        }
    }
}
