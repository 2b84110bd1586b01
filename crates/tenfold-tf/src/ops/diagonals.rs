//! Building, reading and replacing the diagonals of matrices.

use super::formulas::index_type;
use super::operands::depends_on_data;
use super::prelude::*;

family![
    Diag,
    DiagPart,
    MatrixDiag,
    MatrixDiagV2,
    MatrixDiagV3,
    MatrixDiagPart,
    MatrixDiagPartV2,
    MatrixDiagPartV3,
    MatrixSetDiag,
    MatrixSetDiagV2,
    MatrixSetDiagV3,
    BatchMatrixDiag,
    BatchMatrixDiagPart,
    BatchMatrixSetDiag,
];

tenfold_ir::attribute_enum! {
    /// Where the shorter diagonals lie in their rows: those above the main one, then those below.
    pub DiagonalAlignment {
        LeftRight = "LEFT_RIGHT", RightLeft = "RIGHT_LEFT", LeftLeft = "LEFT_LEFT", RightRight = "RIGHT_RIGHT",
    }
}

/// The diagonals from `low` to `high`, where 0 is the main one. They are stored highest first.
#[derive(Clone, Copy)]
struct Band {
    low: i64,
    high: i64,
    align: DiagonalAlignment,
}

impl Band {
    const MAIN: Band = Band { low: 0, high: 0, align: DiagonalAlignment::LeftLeft };

    /// The band that `k` names, if it is known.
    fn of(k: Option<&Operand>, align: Option<DiagonalAlignment>) -> Result<Option<Band>> {
        let Some(k) = k else { return Ok(Some(Band::MAIN)) };
        ensure!(k.rank() < Some(2), "needs 'k' to be a scalar or a vector, but got {}", k.shape());
        let Some(k) = k.ints() else { return Ok(None) };
        let (&[low @ high] | &[low, high]) = &k[..] else {
            bail!("needs one or two entries in 'k', but got {k:?}")
        };
        ensure!(low <= high, "needs 'k' not to fall, but got {k:?}");
        ensure!(i32::try_from(low).and(i32::try_from(high)).is_ok(), "has no diagonals {k:?}");
        Ok(Some(Band { low, high, align: align.unwrap_or(DiagonalAlignment::LeftLeft) }))
    }

    fn fixed(k: Option<&Operand>, align: Option<DiagonalAlignment>) -> Result<Band> {
        Band::of(k, align)?.ok_or_else(|| depends_on_data("a 'k' that"))
    }

    fn count(self) -> usize {
        (self.high - self.low + 1) as usize
    }

    /// The length of the longest diagonal, in a matrix that must have them all.
    fn longest(self, rows: Dim, columns: Dim) -> Result<Dim> {
        let (Some(m), Some(n)) = (rows.get(), columns.get()) else { return Ok(Dim::UNKNOWN) };
        let (m, n) = (m as i64, n as i64);
        for k in [self.low, self.high] {
            ensure!(k == 0 || (-m < k && k < n), "has no diagonal {k} in a {m} x {n} matrix");
        }
        Ok(Dim::from_signed((m + self.high.min(0)).min(n - self.low.max(0))))
    }

    /// The shape in which this band of `matrices` is stored.
    fn stored_shape(self, matrices: &Operand) -> Result<Shape> {
        let Some([outer @ .., rows, columns]) = matrices.dims() else { return Ok(Shape::UNRANKED) };
        let count = (self.count() > 1).then(|| self.count().into());
        Ok(outer.iter().copied().chain(count).chain([self.longest(*rows, *columns)?]).collect())
    }

    /// For each diagonal `k`, its length and the place in its row where it starts.
    fn extent<'b>(self, k: Expr<'b>, [rows, columns]: [usize; 2], longest: usize) -> [Expr<'b>; 2] {
        use DiagonalAlignment::{LeftLeft, LeftRight, RightLeft};
        let length = (k.minimum(0) + rows).minimum(-k.maximum(0) + columns);
        let is_left = match self.align {
            LeftLeft => k.eq(k),
            LeftRight => k.ge(0),
            RightLeft => k.le(0),
            _ => k.ne(k),
        };
        [length, is_left.select(0, -length + longest)]
    }

    /// `matrices`, with `stored` on these diagonals.
    fn write<'b>(self, stored: Expr<'b>, matrices: Expr<'b>) -> Expr<'b> {
        let (b, sizes) = (stored.builder(), [matrices.dim(-2), matrices.dim(-1)]);
        if stored.element_count() == 0 {
            return matrices;
        }
        let dtype = index_type((sizes[0] + sizes[1]).saturating_mul(sizes[0] + sizes[1]));
        let [row, column] = [0, 1].map(|axis| b.iota(dtype, sizes, axis));
        let (k, longest) = (column - row, stored.dim(-1));
        let values = if (self.low, self.high, longest) == (0, 0, sizes[1]) {
            stored.expand_dims(-2)
        } else {
            let [_, start] = self.extent(k, sizes, longest);
            let flat =
                [&matrices.dims()[..matrices.rank() - 2], &[self.count() * longest]].concat();
            stored.reshape(flat).take((-k + self.high) * longest + row.minimum(column) + start, -1)
        };
        (k.ge(self.low) & k.le(self.high)).select(values, matrices)
    }

    /// These diagonals of `matrices`, in a tensor of `dims`.
    fn read<'b>(self, matrices: Expr<'b>, padding: Option<Expr<'b>>, dims: &[usize]) -> Expr<'b> {
        let (b, sizes) = (matrices.builder(), [matrices.dim(-2), matrices.dim(-1)]);
        let dtype = index_type((sizes[0] + sizes[1]).saturating_mul(sizes[0] + sizes[1]));
        let longest = dims[dims.len() - 1];
        let [row, place] = [0, 1].map(|axis| b.iota(dtype, [self.count(), longest], axis));
        let k = -row + self.high;
        let [length, start] = self.extent(k, sizes, longest);
        let step = place - start;
        let flat = [&matrices.dims()[..matrices.rank() - 2], &[sizes[0] * sizes[1]]].concat();
        let values =
            matrices.reshape(flat).take((step - k.minimum(0)) * sizes[1] + step + k.maximum(0), -1);
        let padded = |padding| (step.ge(0) & step.lt(length)).select(values, padding);
        padding.map_or(values, padded).reshape(dims)
    }
}

op! {
    /// Zeros of twice the rank of `diagonal`, which lies where both halves of the index are equal.
    Pure "tf.Diag" Diag(diagonal: Number) -> output
}

impl Rules for Diag {
    fn infer(&self) -> Result<Type> {
        self.diagonal.expect_rank_at_least("diagonal", 1)?;
        let Some(dims) = self.diagonal.dims() else { return self.diagonal.unranked() };
        self.diagonal.with_dims(dims.repeat(2))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let x = b.expr(&self.diagonal).flatten();
        Ok(Band::MAIN.write(x, b.full(x.dtype(), [x.dim(0); 2], 0)).reshape(self.declared.sizes()?))
    }
}

op! {
    /// The elements for which both halves of the index are equal.
    Pure "tf.DiagPart" DiagPart(input: Number) -> diagonal
}

impl Rules for DiagPart {
    fn infer(&self) -> Result<Type> {
        let Some(dims) = self.input.dims() else { return self.input.unranked() };
        let (first, second) = dims.split_at(dims.len() / 2);
        let half = Shape::from(first).merge(&second.into());
        self.input.with_shape(
            half.ok_or_else(|| error!("needs a shape of two equal halves, but got {dims:?}"))?,
        )
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let count = self.declared.elements() as usize;
        let diagonal =
            b.expr(&self.input).flatten().strided_slice([0], [count * count], [count + 1]);
        Ok(diagonal.reshape(self.declared.sizes()?))
    }
}

/// `sizes` holds the numbers of rows and columns, each -1 if it is to be as small as can be.
fn matrices_type(diagonal: &Operand, band: Option<Band>, sizes: [Option<i64>; 2]) -> Result<Type> {
    diagonal.expect_rank_at_least("diagonal", 1)?;
    let (Some(dims), Some(band)) = (diagonal.dims(), band) else { return diagonal.unranked() };
    let outer = match dims {
        [outer @ .., _] if band.count() == 1 => outer,
        [outer @ .., count, _] if count.is_compatible(band.count()) => outer,
        _ => bail!("needs {} diagonals, but got the shape {dims:?}", band.count()),
    };
    let (Some(longest), [Some(rows), Some(columns)]) = (diagonal.dim_from_end(1).get(), sizes)
    else {
        return diagonal.with_dims([outer, &[Dim::UNKNOWN; 2]].concat());
    };
    let least =
        [-band.high.min(0), band.low.max(0)].map(|offset| offset.saturating_add(longest as i64));
    let sizes = match [rows, columns] {
        [-1, -1] => [least[0].max(least[1]); 2],
        [-1, columns] => [least[0], columns],
        [rows, -1] => [rows, least[1]],
        sizes => sizes,
    };
    let fits = sizes[0] >= least[0]
        && sizes[1] >= least[1]
        && (sizes[0] == least[0] || sizes[1] == least[1]);
    ensure!(
        fits,
        "cannot fill the diagonals of a {} x {} matrix with {longest} elements",
        sizes[0],
        sizes[1]
    );
    diagonal.with_dims([outer, &sizes.map(Dim::from_signed)].concat())
}

/// `Some` of a field, or `None` for the versions of an op that lack it.
macro_rules! field {
    () => {
        None
    };
    ($field:expr) => {
        Some($field)
    };
}

macro_rules! builders {
    ($($name:literal $view:ident($($k:ident, $rows:ident, $columns:ident, $padding:ident)?) $($align:ident)?;)*) => {$(
        op! {
            /// Matrices with `diagonal` on their main diagonal or the diagonals `k`, and zeros or
            /// `padding_value` elsewhere.
            Pure $name $view(diagonal: T $(, $k: Index, $rows: Index, $columns: Index, $padding: T)?)
                $({ $align: DiagonalAlignment = DiagonalAlignment::RightLeft })? -> output
        }

        impl Rules for $view {
            $(fn verify(&self) -> Result<()> {
                self.$rows.expect_rank("num_rows", 0)?;
                self.$columns.expect_rank("num_cols", 0)?;
                self.$padding.expect_one_element("padding_value")
            })?

            fn infer(&self) -> Result<Type> {
                let band = Band::of(field!($(&self.$k)?), field!($(self.$align)?))?;
                let sizes: Option<[Option<i64>; 2]> = field!($([self.$rows.int(), self.$columns.int()])?);
                matrices_type(&self.diagonal, band, sizes.unwrap_or([Some(-1); 2]))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let band = Band::fixed(field!($(&self.$k)?), field!($(self.$align)?))?;
                let (x, padding): (_, Option<Expr>) = (b.expr(&self.diagonal), field!($(b.expr(&self.$padding))?));
                let padding = padding.unwrap_or_else(|| x.scalar_like(0)).reshape([0; 0]);
                Ok(band.write(x, padding.broadcast_to(self.declared.sizes()?)))
            }
        }
    )*};
}

builders! {
    "tf.MatrixDiag" MatrixDiag();
    "tf.BatchMatrixDiag" BatchMatrixDiag();
    "tf.MatrixDiagV2" MatrixDiagV2(k, num_rows, num_cols, padding_value);
    "tf.MatrixDiagV3" MatrixDiagV3(k, num_rows, num_cols, padding_value) align;
}

macro_rules! readers {
    ($($name:literal $view:ident($($k:ident, $padding:ident)?) $($align:ident)?;)*) => {$(
        op! {
            /// The main diagonal of each matrix, or the diagonals `k` with `padding_value` to fill
            /// up the shorter ones.
            Pure $name $view(input: T $(, $k: Index, $padding: T)?)
                $({ $align: DiagonalAlignment = DiagonalAlignment::RightLeft })? -> diagonal
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                $(self.$padding.expect_one_element("padding_value")?;)?
                self.input.expect_rank_at_least("input", 2)
            }

            fn infer(&self) -> Result<Type> {
                let Some(band) = Band::of(field!($(&self.$k)?), None)? else { return self.input.unranked() };
                self.input.with_shape(band.stored_shape(&self.input)?)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let band = Band::fixed(field!($(&self.$k)?), field!($(self.$align)?))?;
                let padding = field!($(b.expr(&self.$padding).reshape([0; 0]))?);
                Ok(band.read(b.expr(&self.input), padding, &self.declared.sizes()?))
            }
        }
    )*};
}

readers! {
    "tf.MatrixDiagPart" MatrixDiagPart();
    "tf.BatchMatrixDiagPart" BatchMatrixDiagPart();
    "tf.MatrixDiagPartV2" MatrixDiagPartV2(k, padding_value);
    "tf.MatrixDiagPartV3" MatrixDiagPartV3(k, padding_value) align;
}

macro_rules! writers {
    ($($name:literal $view:ident($($k:ident)?) $($align:ident)?;)*) => {$(
        op! {
            /// `input` with `diagonal` on the main diagonal of each matrix, or on the diagonals `k`.
            Pure $name $view(input: T, diagonal: T $(, $k: Index)?)
                $({ $align: DiagonalAlignment = DiagonalAlignment::RightLeft })? -> output
        }

        impl Rules for $view {
            fn verify(&self) -> Result<()> {
                self.input.expect_rank_at_least("input", 2)?;
                let Some(band) = Band::of(field!($(&self.$k)?), None)? else { return Ok(()) };
                self.diagonal.expect_shape("diagonal", &band.stored_shape(&self.input)?)
            }

            fn infer(&self) -> Result<Type> {
                Ok(self.input.ty.clone())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let band = Band::fixed(field!($(&self.$k)?), field!($(self.$align)?))?;
                Ok(band.write(b.expr(&self.diagonal), b.expr(&self.input)))
            }
        }
    )*};
}

writers! {
    "tf.MatrixSetDiag" MatrixSetDiag();
    "tf.BatchMatrixSetDiag" BatchMatrixSetDiag();
    "tf.MatrixSetDiagV2" MatrixSetDiagV2(k);
    "tf.MatrixSetDiagV3" MatrixSetDiagV3(k) align;
}

gradients! { |op, g|
    Diag() => g.call("DiagPart", &[]);
    DiagPart() => g.call("Diag", &[]);
    MatrixDiag() => g.call("MatrixDiagPart", &[]);
    MatrixDiagPart(x) => x.zeros().call("MatrixSetDiag", &[g]);
    MatrixSetDiag(_, diagonal) => (g.call(op.name, &[diagonal.zeros()]), g.call("MatrixDiagPart", &[]));
    MatrixDiagV2 | MatrixDiagV3(_, k) => {
        let band = op.like(&op.name.replace("Diag", "DiagPart"), &[g, k, g.scalar_like(0)]);
        (band, [(); 3], g.sum_all() - band.sum_all())
    };
    MatrixDiagPartV2 | MatrixDiagPartV3(x, k) => {
        let matrices = op.like(&op.name.replace("DiagPart", "SetDiag"), &[x.zeros(), g, k]);
        (matrices, (), g.sum_all() - matrices.sum_all())
    };
    MatrixSetDiagV2 | MatrixSetDiagV3(_, diagonal, k) => (
        op.like(op.name, &[g, diagonal.zeros(), k]),
        op.like(&op.name.replace("SetDiag", "DiagPart"), &[g, k, g.scalar_like(0)]),
    );
}
