// flags: --split-input-file --verify-diagnostics
func.func @count(%x: tensor<2x3xf32>, %n: tensor<3xi32>) {
  // expected-error @+1 {{one entry of 'multiples' per axis}}
  %y = "tf.Tile"(%x, %n) : (tensor<2x3xf32>, tensor<3xi32>) -> tensor<*xf32>
  return
}

// -----

func.func @negative(%x: tensor<2xf32>) {
  %n = "tf.Const"() {value = dense<-1> : tensor<1xi32>} : () -> tensor<1xi32>
  // expected-error @+1 {{not to be negative}}
  %y = "tf.Tile"(%x, %n) : (tensor<2xf32>, tensor<1xi32>) -> tensor<*xf32>
  return
}

// -----

func.func @size(%x: tensor<2xf32>) {
  %n = "tf.Const"() {value = dense<3> : tensor<1xi32>} : () -> tensor<1xi32>
  // expected-error @+1 {{gives tensor<6xf32>}}
  %y = "tf.Tile"(%x, %n) : (tensor<2xf32>, tensor<1xi32>) -> tensor<5xf32>
  return
}

// -----

func.func private @branch(tensor<3xf32>) -> tensor<3xf32>
func.func @branches(%p: tensor<i1>, %x: tensor<2xf32>) {
  // expected-error @+1 {{to @branch, which takes}}
  %y = "tf.If"(%p, %x) {then_branch = @branch, else_branch = @branch, is_stateless = true} : (tensor<i1>, tensor<2xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @numbered(%x: tensor<f32>) {
  // expected-error @+1 {{expected}}
  %y#0 = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @early(%x: tensor<f32>) {
  %z = "tf.Neg"(%y) : (tensor<i32>) -> tensor<i32>
  // expected-error @+1 {{is used as tensor<i32>}}
  %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

// The resources are not the body of the declaration.
func.func private @declared()
{-#
  dialect_resources: { builtin: { blob: "0x0400000000000000" } }
#-}
