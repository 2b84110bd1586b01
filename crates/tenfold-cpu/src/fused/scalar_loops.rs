//! Tile loops for the element types and ops that have no hand-written vector primitive. They have
//! the signatures and the contract of [`tenfold_kernels::vector`], whose `f32` pointers here point
//! to elements of the types that a loop is instantiated with.

/// `(rows, columns, [condition, on_true, on_false], result)`, each with its row stride.
pub type SelectFn = unsafe fn(usize, usize, [(*const f32, usize); 3], *mut f32, usize);
/// `(rows, columns, source, [row stride, column stride], result, stride)`.
pub type LoadFn = unsafe fn(usize, usize, *const f32, [usize; 2], *mut f32, usize);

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
    for row in 0..rows {
        for column in 0..columns {
            // SAFETY: the caller vouches for the result's rows.
            unsafe { result.cast::<R>().add(row * stride + column).write(element(row, column)) };
        }
    }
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
    unsafe { fill(tile, &[a.1], result, |row, column| f(read(a, row, column))) }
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
        fill(tile, &[a.1, b.1], result, |row, column| f(read(a, row, column), read(b, row, column)))
    }
}

#[inline(always)]
pub unsafe fn fold<T>(
    [rows, columns]: [usize; 2],
    a: (*const f32, usize),
    result: (*mut f32, usize),
    f: impl Fn(T, T) -> T,
) {
    // SAFETY: the caller vouches for rows that are not empty, and for one result for each.
    unsafe {
        let total = |row, _| {
            (1..columns).fold(read(a, row, 0), |total, column| f(total, read(a, row, column)))
        };
        fill([rows, 1], &[0], result, total);
    }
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
        fill([rows, columns], &[condition.1, a.1, b.1], (result, stride), |row, column| {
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
