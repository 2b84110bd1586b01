//! Plans and packed weights, as calls share them.

use std::sync::OnceLock;

use tenfold::{Options, Tensor, internal};
use tenfold_tf::runtime::Plans;

#[test]
fn the_least_recently_used_plan_is_dropped() {
    let plans = Plans::<OnceLock<usize>>::default();
    let slot = |size| plans.for_shapes(&[tenfold_ir::Tensor::vector(vec![0_u8; size])]);
    (0..32).for_each(|size| slot(size).set(size).unwrap());
    assert_eq!(slot(0).get(), Some(&0));
    slot(32);
    assert_eq!(slot(0).get(), Some(&0));
    assert_eq!(slot(2).get(), Some(&2));
    assert_eq!(slot(1).get(), None);
}

#[test]
fn threads_share_the_weights_and_agree_with_a_lone_call() {
    let load = || Options::new().threads(2).load(crate::DIGITS).unwrap();
    let images = |batch: usize| {
        let pixels = (0..batch * 784).map(|at| (at * 37 % 256) as f32);
        [("image", Tensor::from_vec(&[batch, 28, 28, 1], pixels.collect()).unwrap())]
    };
    let (alone, shared) = (load(), load());
    let expected = Vec::from_iter((1..=4).map(|batch| alone.run(images(batch)).unwrap()));
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (shared, expected) = (&shared, &expected);
            scope.spawn(move || {
                for index in (thread..thread + 20).map(|call| call % 4) {
                    let outputs = shared.run(images(index + 1)).unwrap();
                    assert_eq!(outputs["probabilities"], expected[index]["probabilities"]);
                }
            });
        }
    });
    let packed = |model| internal::memory(model).packed_bytes;
    assert!(packed(&alone) > 0);
    assert_eq!(packed(&shared), packed(&alone));
}

#[test]
fn a_lone_cluster_keeps_the_order_of_its_inputs_and_outputs() {
    let text = r#"func.func @main(%a: $F, %b: $F) -> ($F, $F) {
      %x = "tf.Sub"(%b, %a) : ($F, $F) -> $F
      %y = "tf.Mul"(%x, %a) : ($F, $F) -> $F
      return %y, %x : $F, $F
    }"#;
    let model = Options::new().load_bytes(text.replace("$F", "tensor<f32>")).unwrap();
    for _ in 0..2 {
        let inputs = [("arg0", Tensor::scalar(2.0_f32)), ("arg1", Tensor::scalar(7.0_f32))];
        let outputs = model.run(inputs).unwrap();
        assert_eq!(outputs["result0"], Tensor::scalar(10.0_f32));
        assert_eq!(outputs["result1"], Tensor::scalar(5.0_f32));
    }
}
