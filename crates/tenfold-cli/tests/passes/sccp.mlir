// flags: --sccp --canonicalize --inline
// The factor stays 1 in every step, so the branch that would change it is never reached.
func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<i32>, tensor<i32>) {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %r:3 = "tf.While"(%x, %one, %zero) {cond = @test, body = @step, is_stateless = true} : (tensor<f32>, tensor<i32>, tensor<i32>) -> (tensor<f32>, tensor<i32>, tensor<i32>)
  return %r#0, %r#1, %r#2 : tensor<f32>, tensor<i32>, tensor<i32>
}
func.func private @test(%x: tensor<f32>, %factor: tensor<i32>, %count: tensor<i32>) -> tensor<i1> {
  %limit = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
  %less = "tf.Less"(%count, %limit) : (tensor<i32>, tensor<i32>) -> tensor<i1>
  return %less : tensor<i1>
}
func.func private @step(%x: tensor<f32>, %factor: tensor<i32>, %count: tensor<i32>) -> (tensor<f32>, tensor<i32>, tensor<i32>) {
  %next = "tf.If"(%factor, %factor) {then_branch = @square, else_branch = @negate, is_stateless = true} : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %more = "tf.AddV2"(%count, %factor) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %y = "tf.Sin"(%x) : (tensor<f32>) -> tensor<f32>
  return %y, %next, %more : tensor<f32>, tensor<i32>, tensor<i32>
}
func.func private @square(%n: tensor<i32>) -> tensor<i32> {
  %m = "tf.Mul"(%n, %n) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %m : tensor<i32>
}
func.func private @negate(%n: tensor<i32>) -> tensor<i32> {
  %m = "tf.Neg"(%n) : (tensor<i32>) -> tensor<i32>
  return %m : tensor<i32>
}
