//! What the variant holds: the parts of a sparse tensor of rank 2 or 3, with its rows in order.

use crate::ops::collector::picked;
use crate::ops::numbers::narrow;
use crate::ops::prelude::*;
use crate::ops::sparse::algebra::Algebra;
use crate::ops::sparse::coo::{self, Coo};
use crate::ops::variant::{self, Kind};

/// A position in a batch: the matrix, the row and the column.
pub type Place = [usize; 3];

pub struct Matrices {
    pub is_batch: bool,
    pub shape: Place,
    pub places: Vec<Place>,
    pub values: Tensor,
}

impl Matrices {
    pub fn of(input: &Coo) -> Result<Matrices> {
        let rank = input.rank();
        ensure!(rank == 2 || rank == 3, "needs a matrix or a batch of them, but got rank {rank}");
        input.expect_inside()?;
        let place = |index: &[i64], first| {
            [if rank == 3 { index[0] } else { first }, index[rank - 2], index[rank - 1]]
                .map(|at| at as usize)
        };
        let places: Vec<Place> = input.entries().map(|index| place(index, 0)).collect();
        ensure!(places.is_sorted_by_key(|place| &place[..2]), "needs the entries row by row");
        let (shape, values) = (place(&input.shape, 1), input.values.clone());
        Ok(Matrices { is_batch: rank == 3, shape, places, values })
    }

    /// Entries that are in order.
    pub fn with_entries<W: Algebra>(
        &self,
        shape: Place,
        entries: impl IntoIterator<Item = (Place, W)>,
    ) -> Result<Matrices> {
        let (places, values): (Vec<Place>, Vec<W>) = entries.into_iter().unzip();
        let values = narrow(&[places.len()], values, self.values.dtype())?;
        Ok(Matrices { is_batch: self.is_batch, shape, places, values })
    }

    /// What `operand` holds, which must be of `dtype` if that is given.
    pub fn read(operand: &Operand, dtype: Option<DType>) -> Result<Matrices> {
        let parts = variant::contents(Kind::Matrix, operand)?;
        let [indices, values, shape] = &parts[..] else { bail!("needs a sparse matrix") };
        ensure!(indices.shape() == [values.len(), shape.len()], "needs a sparse matrix");
        let (found, dtype) = (values.dtype(), dtype.unwrap_or(values.dtype()));
        ensure!(found == dtype, "needs a sparse matrix of {dtype}, but got one of {found}");
        let (indices, shape) = (indices.as_slice()?.into(), shape.as_slice()?.into());
        Matrices::of(&Coo { indices, values, shape })
    }

    /// `place` without the first coordinate, unless this is a batch.
    pub fn visible<'p>(&self, place: &'p [usize]) -> &'p [usize] {
        &place[usize::from(!self.is_batch)..]
    }

    pub fn to_sparse(&self) -> Result<[Tensor; 3]> {
        let longs = |place| self.visible(place).iter().map(|&at| at as i64);
        let indices = self.places.iter().flat_map(|place| longs(place)).collect();
        coo::results(indices, self.values.clone(), longs(&self.shape).collect())
    }

    pub fn to_variant(&self) -> Result<Tensor> {
        variant::scalar(Kind::Matrix, &self.to_sparse()?)
    }

    /// The entries whose places begin with `start`.
    pub fn entries_at(&self, start: &[usize]) -> std::ops::Range<usize> {
        let order = |place: &Place| place[..start.len()].cmp(start);
        self.places.partition_point(|place| order(place).is_lt())
            ..self.places.partition_point(|place| order(place).is_le())
    }

    /// Transposed if either is set, and for an adjoint conjugated too.
    pub fn turned(self, transposes: bool, is_adjoint: bool) -> Result<Matrices> {
        if !transposes && !is_adjoint {
            return Ok(self);
        }
        let swap = |[matrix, row, column]: Place| [matrix, column, row];
        let mut order: Vec<usize> = (0..self.places.len()).collect();
        order.sort_by_key(|&entry| swap(self.places[entry]));
        let mut values = picked(&self.values, &order)?;
        if is_adjoint && values.dtype().is_complex() {
            let conjugate = |at| values.at(at).to_complex().conj().into();
            values = Tensor::from_fn(values.dtype(), values.shape(), conjugate)?;
        }
        let places = order.iter().map(|&entry| swap(self.places[entry])).collect();
        Ok(Matrices { is_batch: self.is_batch, shape: swap(self.shape), places, values })
    }
}
