use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::*;
use crate::{AlignedBuffer, FlushSubnormals};

fn assert_each_task_runs_once(pool: &ThreadPool, tasks: usize) {
    let runs: Vec<AtomicUsize> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    let in_use: Vec<AtomicBool> = (0..pool.threads()).map(|_| AtomicBool::new(false)).collect();
    pool.run(tasks, &|task, thread| {
        assert!(!in_use[thread].swap(true, SeqCst));
        runs[task].fetch_add(1, SeqCst);
        in_use[thread].store(false, SeqCst);
    });
    assert!(runs.iter().all(|runs| runs.load(SeqCst) == 1));
}

#[test]
fn several_callers_and_nested_loops_share_a_pool() {
    let pool = ThreadPool::new(4);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                (0..2000).for_each(|round| assert_each_task_runs_once(&pool, round % 40))
            });
        }
    });
    pool.run(5, &|_, _| assert_each_task_runs_once(&pool, 7));
}

fn flushes() -> bool {
    black_box(black_box(f32::MIN_POSITIVE) / 2.0).to_bits() == 0
}

#[test]
fn parked_workers_wake_and_flush_subnormals() {
    let (pool, barrier) = (ThreadPool::new(3), std::sync::Barrier::new(3));
    for _ in 0..3 {
        std::thread::sleep(Duration::from_millis(5));
        pool.run(3, &|_, _| {
            barrier.wait();
            assert!(flushes());
        });
        assert!(!flushes());
    }
}

#[test]
fn nested_guards_restore_the_mode() {
    let outer = FlushSubnormals::enable();
    drop(FlushSubnormals::enable());
    assert!(flushes());
    drop(outer);
    assert!(!flushes());
}

#[test]
fn a_panic_reaches_the_caller_and_the_pool_lives_on() {
    let pool = ThreadPool::new(3);
    for failing in 0..6 {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            pool.run(6, &|task, _| assert!(task != failing, "failed"))
        }));
        assert_eq!(outcome.unwrap_err().downcast_ref::<&str>(), Some(&"failed"));
        assert_each_task_runs_once(&pool, 9);
    }
}

#[test]
fn small_work_stays_on_one_thread() {
    let context = Context::with_threads(4);
    assert_eq!(
        [0, 5_000, 9_000, 20_000, 10_000_000].map(|nanos| context.task_count(nanos)),
        [1, 1, 2, 4, 16]
    );
    assert_eq!(Context::with_threads(1).task_count(usize::MAX), 1);
}

#[test]
fn the_instruction_set_can_only_be_lowered() {
    assert_eq!(Isa::best_or(Some("portable")), Isa::Portable);
    for name in ["avx2", "avx512", "neon", "unknown"] {
        assert!(Isa::best_or(Some(name)).is_available());
    }
}

#[test]
fn a_dead_buffer_takes_nothing_of_its_neighbours_with_it() {
    let (mut random, mut buffers) = (fastrand::Rng::with_seed(1), Vec::new());
    for round in 0..60 {
        let mut buffer = AlignedBuffer::zeroed(random.usize(9000..9000 << (1 + round % 7)));
        assert!(buffer.iter().step_by(512).all(|&value| value == 0.0));
        buffer.fill(1.0);
        buffers.push(buffer);
        if buffers.len() > 3 {
            buffers.remove(random.usize(..buffers.len()));
        }
        for buffer in &buffers {
            assert!(buffer.iter().step_by(512).chain(buffer.last()).all(|&value| value == 1.0));
        }
    }
}

#[test]
fn buffers_are_aligned_zeroed_and_apart() {
    let mut buffers: Vec<AlignedBuffer> =
        [0, 1, 9000, 100_001, 9000, 9_000_000].map(AlignedBuffer::zeroed).into();
    for buffer in &mut buffers {
        assert!(
            buffer.as_ptr().addr().is_multiple_of(64) && buffer.iter().all(|&value| value == 0.0)
        );
        buffer.fill(1.0);
    }
    buffers.remove(3);
    assert!(buffers.iter().all(|buffer| buffer.iter().all(|&value| value == 1.0)));
}
