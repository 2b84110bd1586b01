//! The state of a program that is being made: its values so far, and what they hold.

use rustc_hash::FxHashMap;
use tenfold_ir::{
    Block, Builder, DType, Dims, Op, Position, Result, Scalar, Tensor, Type, Value, Values,
};

use super::{arithmetic, control, largest_magnitude, layers, movement};
use crate::interpreter::{Datum, Interpreter};
use crate::{Build, Expr};

/// New tensors have at most this many elements.
const MOST_ELEMENTS: usize = 1500;
/// Floats are scaled down when they grow past this.
const LARGEST: f64 = 4.0;

/// Adds ops, and gives their result.
pub(super) type Step = for<'b> fn(&mut Generator<'b>) -> Node<'b>;

/// A value that later steps may use.
#[derive(Clone, Copy)]
pub(super) struct Node<'b> {
    pub x: Expr<'b>,
    /// Whether every right implementation gives it the same bits.
    pub is_exact: bool,
}

impl<'b> Node<'b> {
    /// The result of arithmetic, which implementations may round differently.
    pub fn computed(x: Expr<'b>) -> Node<'b> {
        Node { x, is_exact: !rounds_freely(x.dtype()) }
    }

    /// A value that holds only elements of `sources`.
    pub fn moved(x: Expr<'b>, sources: &[Node]) -> Node<'b> {
        Node { x, is_exact: sources.iter().all(|source| source.is_exact) }
    }
}

/// Whether back ends may fuse and reorder arithmetic of this type.
pub(super) fn rounds_freely(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64)
}

pub(super) struct Generator<'b> {
    pub b: &'b Builder,
    rng: fastrand::Rng,
    block: Block,
    nodes: Vec<Node<'b>>,
    contents: FxHashMap<Value, Datum>,
    last_evaluated: Option<Op>,
}

impl<'b> Generator<'b> {
    /// A generator that fills the function body at whose end `b` stands.
    pub fn new(b: &'b Builder) -> Generator<'b> {
        let block = match b.position() {
            Position::End(block) => block,
            Position::Before(_) => b.module().body(),
        };
        let rng = fastrand::Rng::with_seed(0);
        Generator {
            b,
            rng,
            block,
            nodes: vec![],
            contents: FxHashMap::default(),
            last_evaluated: None,
        }
    }

    pub fn step(&mut self, seed: u64) -> Result<()> {
        self.rng.seed(seed);
        let families = [arithmetic::STEPS, arithmetic::STEPS, layers::STEPS, movement::STEPS];
        let family = if self.chance(8) { control::STEPS } else { self.choose(&families) };
        let mut node = self.choose(family)(self);
        let largest = largest_magnitude(&self.evaluate(node.x.finish()?)?);
        if node.x.dtype().is_float() && largest > LARGEST {
            node.x = node.x * (0.5_f64).powi(libm::ilogb(largest));
        }
        self.nodes.push(node);
        Ok(())
    }

    /// Runs the ops that are new, and gives the contents of `value`.
    fn evaluate(&mut self, value: Value) -> Result<Tensor> {
        let module = self.b.module();
        let first =
            self.last_evaluated.map_or(module.ops(self.block).next(), |op| module.next_op(op));
        for op in std::iter::successors(first, |&op| module.next_op(op)) {
            let results =
                Interpreter::new(&module).evaluate(op, &|x| self.contents.get(&x).cloned())?;
            self.contents.extend(module.results(op).iter().copied().zip(results));
            self.last_evaluated = Some(op);
        }
        self.contents[&value].clone().into_tensor()
    }

    pub fn inputs(&self) -> Vec<Tensor> {
        let module = self.b.module();
        module
            .arguments(self.block)
            .iter()
            .flat_map(|x| self.contents[x].clone().into_tensor())
            .collect()
    }

    /// The values that nothing uses, and a few that something does.
    pub fn results(&mut self) -> Result<Values> {
        let mut values = Expr::finish_all(self.nodes.iter().map(|node| node.x))?;
        values.retain(|value| self.chance(8) || self.b.module().uses(*value).is_empty());
        Ok(values)
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(0..100) < percent
    }

    /// A number from `low` to `high`, both included.
    pub fn between(&mut self, low: usize, high: usize) -> usize {
        self.rng.u64(low as u64..=high as u64) as usize
    }

    pub fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.between(0, options.len() - 1)]
    }

    pub fn permutation(&mut self, rank: usize) -> Vec<usize> {
        let mut axes: Vec<usize> = (0..rank).collect();
        (1..rank).for_each(|last| axes.swap(last, self.between(0, last)));
        axes
    }

    /// Some of the axes below `rank`, in order.
    pub fn some_axes(&mut self, rank: usize) -> Vec<usize> {
        (0..rank).filter(|_| self.chance(50)).collect()
    }

    /// A size, often just beside a vector's or a tile's.
    pub fn size(&mut self) -> usize {
        match self.between(0, 49) {
            0 => 0,
            1..=7 => 1,
            8..=32 => self.between(2, 7),
            _ => self.choose(&[8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100]),
        }
    }

    pub fn dims(&mut self, rank: usize) -> Dims {
        loop {
            let dims: Dims = (0..rank).map(|_| self.size()).collect();
            if dims.iter().map(|&size| size.max(1)).product::<usize>() <= MOST_ELEMENTS {
                return dims;
            }
        }
    }

    pub fn dtype(&mut self) -> DType {
        use DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U32};
        if self.chance(65) {
            F32
        } else {
            self.choose(&[I32, I32, I32, I64, Bool, Bool, F64, F64, U8, I8, U32, F16, BF16])
        }
    }

    /// Random contents: floats within `limit` of zero, or small integers.
    pub fn tensor(&mut self, dtype: DType, dims: &[usize], limit: f64) -> Result<Tensor> {
        let (low, high) =
            dtype.integer_range().map_or((0, 0), |(low, high)| (low.max(-9), high.min(9)));
        let element = |_| match dtype.is_float() {
            true => Scalar::Float((self.rng.f64() * 2.0 - 1.0) * limit),
            false => Scalar::Int(self.rng.i64(low as i64..=high as i64).into()),
        };
        Ok(Tensor::from_fn(dtype, dims, element)?)
    }

    /// `contents` as a constant, or as a new argument.
    pub fn leaf(&mut self, contents: Result<Tensor>, is_constant: bool) -> Node<'b> {
        let x = match contents {
            Ok(tensor) if is_constant => self.b.tensor(tensor),
            Ok(tensor) => {
                let value = self.b.module_mut().add_argument(self.block, Type::of(&tensor));
                self.contents.insert(value, tensor.into());
                self.b.expr(value)
            }
            Err(error) => self.b.scalar(DType::F32, 0).fail(error),
        };
        Node { x, is_exact: true }
    }

    pub fn input(&mut self, dtype: DType, dims: &[usize]) -> Node<'b> {
        let contents = self.tensor(dtype, dims, 2.0);
        self.leaf(contents, false)
    }

    /// Weights, mostly constant, scaled for sums of `depth` terms.
    pub fn weights(&mut self, dtype: DType, dims: &[usize], depth: usize) -> Expr<'b> {
        let (contents, is_constant) =
            (self.tensor(dtype, dims, 1.5 / (depth.max(1) as f64).sqrt()), self.chance(75));
        self.leaf(contents, is_constant).x
    }

    /// Indices from `-1` to `size`, so that some are out of range.
    pub fn indices(&mut self, dims: &[usize], size: usize) -> Expr<'b> {
        let dtype = self.choose(&[DType::I32, DType::I32, DType::I64]);
        let contents =
            Tensor::from_fn(dtype, dims, |_| Scalar::Int(self.between(0, size + 1) as i128 - 1));
        let is_constant = self.chance(25);
        self.leaf(contents.map_err(Into::into), is_constant).x
    }

    /// A value that `suits`: mostly the newest, sometimes an older one or a new input.
    pub fn pick(&mut self, suits: impl Fn(DType, &[usize]) -> bool) -> Node<'b> {
        self.pick_with(false, suits)
    }

    /// Like [`Generator::pick`], for an op that jumps.
    pub fn pick_exact(&mut self, suits: impl Fn(DType, &[usize]) -> bool) -> Node<'b> {
        self.pick_with(true, suits)
    }

    fn pick_with(
        &mut self,
        must_be_exact: bool,
        suits: impl Fn(DType, &[usize]) -> bool,
    ) -> Node<'b> {
        let is_usable = |node: &Node| {
            let is_small = node.x.dims().iter().map(|&size| size.max(1)).product::<usize>()
                <= 2 * MOST_ELEMENTS;
            (node.is_exact || !must_be_exact)
                && is_small
                && node.x.rank() <= 5
                && suits(node.x.dtype(), &node.x.dims())
        };
        let usable: Vec<Node> = self.nodes.iter().copied().filter(is_usable).collect();
        match (usable.last(), self.between(0, 19)) {
            (Some(&newest), 0..=14) => newest,
            (Some(_), 15..=18) => self.choose(&usable),
            _ => loop {
                let (dtype, rank) = (self.dtype(), self.choose(&[0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4]));
                let dims = self.dims(rank);
                if suits(dtype, &dims) {
                    return self.input(dtype, &dims);
                }
            },
        }
    }

    /// A value of this type: an earlier one, a new one, or a smaller one broadcast.
    pub fn partner(&mut self, dtype: DType, dims: &[usize], must_be_exact: bool) -> Node<'b> {
        let ty = Type::ranked(dims, dtype);
        let suits = |node: &Node| node.x.ty() == ty && (node.is_exact || !must_be_exact);
        let earlier: Vec<Node> = self.nodes.iter().copied().filter(suits).collect();
        if !earlier.is_empty() && self.chance(40) {
            return self.choose(&earlier);
        }
        let axes =
            if self.chance(35) { (0..dims.len()).collect() } else { self.some_axes(dims.len()) };
        let small: Dims =
            axes.iter().map(|&axis| if self.chance(10) { 1 } else { dims[axis] }).collect();
        let (contents, is_constant) = (self.tensor(dtype, &small, 2.0), self.chance(50));
        let leaf = self.leaf(contents, is_constant);
        if small[..] == *dims {
            leaf
        } else {
            Node { x: leaf.x.broadcast_in_dim(dims, axes), ..leaf }
        }
    }
}
