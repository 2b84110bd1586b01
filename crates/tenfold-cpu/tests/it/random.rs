use tenfold_cpu::Engine;
use tenfold_hlo::random::hold_against_interpreter;
use tenfold_kernels::Isa;

#[test]
fn random_programs_give_the_interpreters_results() {
    let count =
        std::env::var("TENFOLD_RANDOM_PROGRAMS").map_or(200, |count| count.parse().unwrap());
    for (isa, round) in Isa::available().into_iter().zip(0_u64..) {
        let engine = Engine::with_isa(Some(2), isa);
        hold_against_interpreter(round * count..(round + 1) * count, |program| {
            engine.compile(program.module.clone(), program.function)?.run(&program.inputs)
        })
        .unwrap();
    }
}
