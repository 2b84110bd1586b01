//! The gradients of solvers and factorisations. Those of eigenvectors and singular vectors hold for
//! a loss that does not depend on their phases.

use crate::ops::prelude::*;

const PLAIN: [bool; 2] = [false, false];
const FIRST: [bool; 2] = [true, false];
const SECOND: [bool; 2] = [false, true];

gradients! { |op, g|
    MatrixInverse() -> y => adjoint_if(op.flag("adjoint"), -y.matmul(g.matmul(y, SECOND), FIRST));
    MatrixDeterminant(a) -> y => by_log_determinant(a, g.times(y));
    LogMatrixDeterminant(a) -> sign => {
        let by_angle = g.times(sign) - g.times(sign).real();
        by_log_determinant(a, op.g(1).real() + by_angle)
    };
    Cholesky() -> l => {
        let middle = l.matmul(g, FIRST);
        let half = solve_triangular(l, middle.triangle(true) - diagonal(middle) * 0.5, true, true);
        let whole = solve_triangular(l, half.adjoint(), true, true);
        (whole + whole.adjoint()) * 0.5
    };
    MatrixSolve | MatrixTriangularSolve(a, rhs) -> y => {
        let is_adjoint = op.flag("adjoint");
        let by_rhs = op.like_with(op.name, &[a, g], |new| new.attribute("adjoint", !is_adjoint))[0];
        let by_a = adjoint_if(is_adjoint, -by_rhs.matmul(y, SECOND));
        let by_a = op.attribute("lower").map_or(by_a, |is_lower| by_a.triangle(is_lower));
        (by_a.sum_to_batches(a, rhs), by_rhs.sum_to_batches(rhs, a))
    };
    MatrixSolveLs() => op.through(|x| {
        let (a, rhs) = (x[0], x[1]);
        let penalty = if op.flag("fast") { x[2].cast_like(a) } else { a.scalar_like(0) };
        let solve = |gram, rhs| (identity(gram) * penalty + gram).call("MatrixSolve", &[rhs]);
        Ok(vec![match known_sides(a)? {
            (rows, columns) if rows >= columns => solve(a.matmul(a, FIRST), a.matmul(rhs, FIRST)),
            _ => a.matmul(solve(a.matmul(a, SECOND), rhs), FIRST),
        }])
    })?;
    BandedTriangularSolve() => op.through(|x| {
        let (bands, last, is_lower) = (x[0], x[0].length(-2) - 1, op.flag("lower"));
        let range = if is_lower { (-last).pack(&[op.int(0)]) } else { op.int(0).pack(&[last]) };
        let bands = if bands.known_length(-2) == 1 { bands.take_along(op.int(0), -2) } else { bands };
        let operands = [range, op.int(-1), op.int(-1), bands.scalar_like(0)];
        let a = bands.named("MatrixDiagV3", &operands, |new| new.attribute("align", Name::new("LEFT_RIGHT")));
        Ok(vec![op.like("MatrixTriangularSolve", &[a, x[1]])])
    })?;
    TridiagonalMatMul() => op.through(|x| {
        let [above, middle, below] = [x[0], x[1], x[2]].map(|row| row.adjoint().conj());
        Ok(vec![above * shifted(x[3], 1) + middle * x[3] + below * shifted(x[3], -1)])
    })?;
    TridiagonalSolve(diagonals) -> y => {
        let [above, middle, below] = [0, 1, 2].map(|row| diagonals.take_along(op.int(row), -2).expand_dims(-1));
        let rows = |[first, second, third]: [_; 3]| Term::call(first, "ConcatV2", &[second, third, op.int(-1)]).adjoint();
        let by_rhs = op.like(op.name, &[rows([shifted(below, 1), middle, shifted(above, -1)]), g]);
        let each = [1, 0, -1].map(|by| by_rhs.times(shifted(y, by)).keeping("Sum", op.int(-1)));
        (-rows(each).conj(), by_rhs)
    };
    MatrixSquareRoot() -> y => {
        // The solution of `s x + x s = g`, as one linear system.
        let (s, count) = (y.adjoint(), y.length(-1) * y.length(-1));
        let spread = |equation: &str| s.named("Einsum", &[identity(s)], |new| new.attribute("equation", Name::new(equation)));
        let batch = y.shape().between(op.int(0), y.axis_count() - 2);
        let system = (spread("...ik,jl->...ijkl") + spread("...lj,ik->...ijkl")).reshape(batch.concat(count.pack(&[count])));
        system.call("MatrixSolve", &[g.reshape(batch.concat(count.pack(&[op.int(1)])))]).reshape_like(y)
    };
    SelfAdjointEigV2(a) => {
        let (values, vectors) = eigenpairs(op, a);
        let turning = op.given[1].map(|by_v| over_gaps(vectors.matmul(by_v, FIRST), values));
        let middle = turning.into_iter().fold(g.real().call("MatrixDiag", &[]), |a, b| a + b);
        let whole = vectors.matmul(middle.matmul(vectors, SECOND), PLAIN);
        // Only the lower triangle is read.
        let both = whole + whole.adjoint();
        both.triangle(true) - diagonal(both) * 0.5
    };
    Eig(a) => {
        let (values, vectors) = eigenpairs(op, a);
        let turning = op.given[1].map(|by_v| {
            let inner = vectors.matmul(by_v, FIRST);
            over_gaps(inner - vectors.matmul(vectors, FIRST).matmul(diagonal(inner).real(), PLAIN), values.conj())
        });
        let middle = turning.into_iter().fold(g.call("MatrixDiag", &[]), |a, b| a + b);
        let rhs = middle.matmul(vectors, SECOND);
        vectors.named("MatrixSolve", &[rhs], |new| new.attribute("adjoint", true)).cast_like(a)
    };
    Qr(a) => by_qr(op, a)?;
    Svd(a) => by_svd(op, a)?;
}

fn adjoint_if(condition: bool, x: Term) -> Term {
    if condition { x.adjoint() } else { x }
}

/// The matrices with all but their diagonals set to zero.
fn diagonal(x: Term) -> Term {
    x.triangle(true).triangle(false)
}

/// One identity matrix of the size of these square ones.
fn identity(x: Term) -> Term {
    x.length(-1).expand_dims(0).fill(x.scalar_like(1)).call("MatrixDiag", &[])
}

/// Row `i` is row `i + by` of `x`, or zeros if there is none.
fn shifted(x: Term, by: i32) -> Term {
    let (count, rows) = (x.length(-2), x.length(-2).range() + by);
    let is_inside = rows.ge(count.scalar_like(0)).and(rows.lt(count));
    x.take_along(rows.only_where(is_inside), -2).only_where(is_inside.expand_dims(1))
}

fn known_sides(a: Term) -> Result<(usize, usize)> {
    let sides = a.known_length(-2).get().zip(a.known_length(-1).get());
    sides.ok_or_else(|| error!("needs to know the sizes of the matrices in a {}", a.ty()))
}

fn by_log_determinant<'b>(a: Term<'b>, g: Term<'b>) -> Term<'b> {
    g.expand_dims(-1).expand_dims(-1)
        * a.named("MatrixInverse", &[], |new| new.attribute("adjoint", true))
}

fn solve_triangular<'b>(a: Term<'b>, rhs: Term<'b>, is_lower: bool, is_adjoint: bool) -> Term<'b> {
    a.named("MatrixTriangularSolve", &[rhs], |new| {
        new.attribute("lower", is_lower).attribute("adjoint", is_adjoint)
    })
}

/// Element `i, j` over `values[j] - values[i]`, or zero where those are equal.
fn over_gaps<'b>(x: Term<'b>, values: Term<'b>) -> Term<'b> {
    x.div_no_nan(values.expand_dims(-2) - values.expand_dims(-1))
}

fn eigenpairs<'b>(op: &Backward<'b>, a: Term<'b>) -> (Term<'b>, Term<'b>) {
    if op.flag("compute_v") {
        return (op.y[0], op.y[1]);
    }
    let element = (op.name == "Eig").then(|| op.y[0].ty().element().clone());
    let both = op.like_with(op.name, &[a], |new| {
        new.attribute("compute_v", true).attribute("Tout", element)
    });
    (both[0], both[1])
}

/// The further columns of full matrices are not unique.
fn expect_thin(op: &Backward, a: Term) -> Result<()> {
    let is_square = known_sides(a).is_ok_and(|(rows, columns)| rows == columns);
    ensure!(
        is_square || !op.flag("full_matrices"),
        "is not known for full matrices that are not square"
    );
    Ok(())
}

/// A wide matrix is a square one, and further columns that `q` only turns.
fn by_qr<'b>(op: &Backward<'b>, a: Term<'b>) -> Result<Term<'b>> {
    expect_thin(op, a)?;
    let (q, r, side) = (op.y[0], op.y[1], op.y[0].length(-1));
    let [square, rest] = [side.range(), (a.length(-1) - side).range() + side];
    let (by_square, by_rest) =
        (op.g(1).take_along(square, -1).triangle(false), op.g(1).take_along(rest, -1));
    let by_q = op.g(0) + a.take_along(rest, -1).matmul(by_rest, SECOND);
    let r = r.take_along(square, -1);
    let lower = (r.matmul(by_square, SECOND) - by_q.matmul(q, FIRST)).triangle(true);
    let mirrored = lower + lower.adjoint() - diagonal(lower).real();
    let first =
        solve_triangular(r, (by_q + q.matmul(mirrored, PLAIN)).adjoint(), false, false).adjoint();
    Ok(first.call("ConcatV2", &[q.matmul(by_rest, PLAIN), op.int(-1)]))
}

fn by_svd<'b>(op: &Backward<'b>, a: Term<'b>) -> Result<Term<'b>> {
    let middle = op.g(0).real().call("MatrixDiag", &[]);
    if op.given[1..].iter().all(Option::is_none) || !op.flag("compute_uv") {
        let thin = op.like_with("Svd", &[a], |new| {
            new.attribute("compute_uv", true).attribute("full_matrices", false)
        });
        return Ok(thin[1].matmul(middle.matmul(thin[2], SECOND), PLAIN));
    }
    expect_thin(op, a)?;
    let (s, u, v) = (op.y[0], op.y[1], op.y[2]);
    let (inner_u, inner_v, by_column) =
        (u.matmul(op.g(1), FIRST), v.matmul(op.g(2), FIRST), s.expand_dims(-2));
    let [turn_u, turn_v] =
        [inner_u, inner_v].map(|inner| over_gaps(inner - inner.adjoint(), s * s));
    let phases = diagonal(inner_u - inner_u.adjoint()).div_no_nan(by_column * 2);
    let middle = middle + turn_u * by_column + s.expand_dims(-1) * turn_v + phases;
    // The parts of the gradients that lie outside the spans of the vectors.
    let [beyond_u, beyond_v] = [(1, inner_u), (2, inner_v)]
        .map(|(at, inner)| (op.g(at) - op.y[at].matmul(inner, PLAIN)).div_no_nan(by_column));
    Ok((u.matmul(middle, PLAIN) + beyond_u).matmul(v, SECOND) + u.matmul(beyond_v, SECOND))
}
