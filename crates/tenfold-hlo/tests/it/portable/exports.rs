use tenfold_hlo::bytecode::{self, Version};
use tenfold_hlo::{jax_export, unsupported_ops};
use tenfold_ir::{DType, Module, Tensor, func};
use tenfold_tensor::Buffer;

use super::{REGISTRY, assert_near, fixture, matrix, run};

fn export(name: &str) -> Module {
    let bytes = fixture(name);
    assert!(jax_export::is_export(&bytes) && !bytecode::is_bytecode(&bytes));
    let module = jax_export::read(&bytes, name, &REGISTRY).unwrap();
    assert_eq!(unsupported_ops(&module, func::find(&module, "main").unwrap()), []);
    module
}

fn counting(length: usize) -> [Tensor; 1] {
    [Tensor::from_fn(DType::F32, &[length], Into::into).unwrap()]
}

#[test]
fn a_sharded_export_runs_at_any_size() {
    let module = export("pairs.jax_exported");
    assert_near(&run(&module, &counting(2)).unwrap()[0], &[1.0], 0.0);
    assert_near(&run(&module, &counting(6)).unwrap()[0], &[1.0, 5.0, 9.0], 0.0);
}

#[test]
fn a_wrong_size_gets_the_exports_own_message() {
    let error = run(&export("pairs.jax_exported"), &counting(5)).unwrap_err();
    assert!(error.message.contains("Division had remainder 1 when computing"), "{error}");
}

#[test]
fn shardings_survive_writing() {
    let module = export("pairs.jax_exported");
    let bytes = Buffer::new(bytecode::write(&module, Version::CURRENT).unwrap());
    let again = bytecode::read(&bytes, "", &REGISTRY).unwrap();
    assert!(again.to_string().contains(r#"#sdy.sharding<@mesh, [{"x"}]>"#), "{again}");
    assert_eq!(run(&again, &counting(4)), run(&module, &counting(4)));
}

#[test]
fn the_cpu_is_chosen_and_dropped_arguments_are_taken() {
    let a = matrix(2, &[4.0, 2.0, 2.0, 10.0]).cast(DType::F32).unwrap();
    let factor = run(&export("platforms.jax_exported"), &[Tensor::vector(vec![0_i32; 3]), a]);
    assert_near(&factor.unwrap()[0], &[2.0, 0.0, 1.0, 3.0], 0.0);
}

#[test]
fn a_cut_or_damaged_export_is_refused_or_usable() {
    let (file, mut rng) = (fixture("pairs.jax_exported"), fastrand::Rng::with_seed(2));
    let read = |bytes: &[u8]| jax_export::read(&Buffer::copy_of(bytes), "cut", &REGISTRY);
    let error = read(&file[..file.len() / 2]).map(drop).unwrap_err();
    assert_eq!(error.to_string(), "the JAX export is corrupt or cut short\n  --> cut");
    for _ in 0..500 {
        let mut bytes = file.to_vec();
        bytes[rng.usize(..file.len())] = rng.u8(..);
        if let Ok(module) = read(&bytes) {
            let _ = run(&module, &counting(4));
        }
    }
}
