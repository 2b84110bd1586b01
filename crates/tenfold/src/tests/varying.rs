//! Programs whose shapes follow from their data.

use crate::internal::profile;
use crate::{Model, Tensor};

/// Two tensors whose lengths vary apart, and a range whose length follows from one of them.
const TWO_FEATURES: &str = r#"
func.func @main(%a: tensor<16xi1>, %b: tensor<16xi1>) -> (tensor<1xi64>, tensor<?xi64>) {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %i = "tf.Where"(%a) : (tensor<16xi1>) -> tensor<?x1xi64>
  %j = "tf.Where"(%b) : (tensor<16xi1>) -> tensor<?x1xi64>
  %x = "tf.Sum"(%i, %zero) : (tensor<?x1xi64>, tensor<i32>) -> tensor<1xi64>
  %k = "tf.Square"(%j) : (tensor<?x1xi64>) -> tensor<?x1xi64>
  %y = "tf.Sum"(%k, %zero) : (tensor<?x1xi64>, tensor<i32>) -> tensor<1xi64>
  %z = "tf.Sub"(%x, %y) : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  %first = "tf.Max"(%x, %zero) : (tensor<1xi64>, tensor<i32>) -> tensor<i64>
  %from = "tf.Const"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %one = "tf.Const"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
  %r = "tf.Range"(%from, %first, %one) : (tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<?xi64>
  return %z, %r : tensor<1xi64>, tensor<?xi64>
}"#;

#[test]
fn answers_stay_right_while_clusters_are_cut_and_regrouped() {
    let model = Model::from_bytes(TWO_FEATURES).unwrap();
    let flags =
        |count: i64| Tensor::from_vec(&[16], (0..16).map(|at| at < count).collect()).unwrap();
    for (a, b) in (0..200).map(|step| (step * 7 % 17, step * 5 % 13)) {
        let outputs = model.run([("arg0", flags(a)), ("arg1", flags(b))]).unwrap();
        let (x, y) = ((0..a).sum::<i64>(), (0..b).map(|at| at * at).sum::<i64>());
        let found = |name| outputs.get(name).unwrap().as_slice::<i64>().unwrap().to_vec();
        assert_eq!((found("result0"), found("result1")), (vec![x - y], Vec::from_iter(0..x)));
    }
    let inputs = [("arg0".to_owned(), flags(3)), ("arg1".to_owned(), flags(4))];
    let steps = profile(model.default_signature().unwrap(), &inputs).unwrap();
    assert_eq!(steps.iter().filter(|step| &*step.kernel == "host tf.Where").count(), 2);
}
