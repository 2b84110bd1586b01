//! Tile loops for the element types and ops that have no hand-written vector primitive. They have
//! the signatures and the contract of [`tenfold_kernels::vector`], whose `f32` pointers here point
//! to elements of the types that a loop is instantiated with.

use std::mem::MaybeUninit;

/// `(rows, columns, [condition, on_true, on_false], result)`, each with its row stride.
pub type SelectFn = unsafe fn(usize, usize, [(*const f32, usize); 3], *mut f32, usize);
/// `(rows, columns, source, [row stride, column stride], result, stride)`.
pub type LoadFn = unsafe fn(usize, usize, *const f32, [usize; 2], *mut f32, usize);

/// The results that are computed before any is stored. A result may be where an operand is, and
/// without this the compiler would use no vectors then.
const BATCH: usize = 32;

/// Runs `body` with wider vectors than every CPU has, if this one has them.
#[inline(always)]
fn with_vectors(body: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(body: impl FnOnce()) {
            body()
        }
        // SAFETY: the CPU has the instructions.
        return unsafe { with_avx2(body) };
    }
    body()
}

/// Calls `element(row, column)` and stores what it gives. Dense operands count as one long row.
#[inline(always)]
unsafe fn fill<R>(
    [rows, columns]: [usize; 2],
    source_strides: &[usize],
    (result, stride): (*mut f32, usize),
    element: impl Fn(usize, usize) -> R,
) {
    let dense = stride == columns && source_strides.iter().all(|&stride| stride == columns);
    let (rows, columns) = if dense { (1, rows * columns) } else { (rows, columns) };
    let whole = columns - columns % BATCH;
    with_vectors(
        #[inline(always)]
        move || {
            for row in 0..rows {
                // SAFETY: the caller vouches for the result's rows, and a batch is filled whole.
                unsafe {
                    let line = result.cast::<R>().add(row * stride);
                    for first in (0..whole / BATCH).map(|batch| batch * BATCH) {
                        let mut batch = MaybeUninit::<[R; BATCH]>::uninit();
                        for index in 0..BATCH {
                            batch
                                .as_mut_ptr()
                                .cast::<R>()
                                .add(index)
                                .write(element(row, first + index));
                        }
                        line.add(first).cast::<[R; BATCH]>().write(batch.assume_init());
                    }
                    for column in whole..columns {
                        line.add(column).write(element(row, column));
                    }
                }
            }
        },
    )
}

#[inline(always)]
unsafe fn read<T>((source, stride): (*const f32, usize), row: usize, column: usize) -> T {
    // SAFETY: the caller vouches for the element.
    unsafe { source.cast::<T>().add(row * stride + column).read() }
}

#[inline(always)]
pub unsafe fn map<T, R>(
    tile: [usize; 2],
    a: (*const f32, usize),
    result: (*mut f32, usize),
    f: impl Fn(T) -> R,
) {
    // SAFETY: the caller vouches for the tile in each operand.
    unsafe { fill(tile, &[a.1], result, move |row, column| f(read(a, row, column))) }
}

#[inline(always)]
pub unsafe fn zip<T, R>(
    tile: [usize; 2],
    [a, b]: [(*const f32, usize); 2],
    result: (*mut f32, usize),
    f: impl Fn(T, T) -> R,
) {
    // SAFETY: the caller vouches for the tile in each operand.
    unsafe {
        fill(tile, &[a.1, b.1], result, move |row, column| {
            f(read(a, row, column), read(b, row, column))
        })
    }
}

#[inline(always)]
pub unsafe fn fold<T>(
    [rows, columns]: [usize; 2],
    a: (*const f32, usize),
    result: (*mut f32, usize),
    f: impl Fn(T, T) -> T,
) {
    with_vectors(
        #[inline(always)]
        move || {
            for row in 0..rows {
                // SAFETY: the caller vouches for rows that are not empty, and for one result for each.
                unsafe {
                    let total = (1..columns)
                        .fold(read(a, row, 0), |total, column| f(total, read(a, row, column)));
                    result.0.cast::<T>().add(row * result.1).write(total);
                }
            }
        },
    )
}

pub unsafe fn select<T>(
    rows: usize,
    columns: usize,
    [condition, a, b]: [(*const f32, usize); 3],
    result: *mut f32,
    stride: usize,
) {
    // SAFETY: the caller vouches for the tile in each operand.
    unsafe {
        fill([rows, columns], &[condition.1, a.1, b.1], (result, stride), move |row, column| {
            let (a, b): (T, T) = (read(a, row, column), read(b, row, column));
            if read::<u8>(condition, row, column) != 0 { a } else { b }
        });
    }
}

pub unsafe fn load<T: Copy>(
    rows: usize,
    columns: usize,
    source: *const f32,
    [down, across]: [usize; 2],
    result: *mut f32,
    stride: usize,
) {
    for row in 0..rows {
        // SAFETY: the caller vouches for the tile in both, which do not overlap.
        unsafe {
            let line =
                std::slice::from_raw_parts_mut(result.cast::<T>().add(row * stride), columns);
            if across == 0 {
                line.fill(read((source, down), row, 0));
            } else {
                line.iter_mut()
                    .enumerate()
                    .for_each(|(column, slot)| *slot = read((source, down), row, column * across));
            }
        }
    }
}
