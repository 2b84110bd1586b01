func.func @f() {
  %x = stablehlo.constant dense<[1, 3]> : tensor<2xi32>
  // expected-error @+1 {{expected 2 at [1], but found 3; 1 of 2 elements differ}}
  check.expect_eq_const %x, dense<[1, 2]> : tensor<2xi32>
  return
}

// -----

func.func @f() {
  %x = stablehlo.constant dense<1.0> : tensor<f32>
  // expected-error @+1 {{within 0.0001}}
  check.expect_almost_eq_const %x, dense<1.001> : tensor<f32>
  return
}

// -----

func.func @f() {
  %x = stablehlo.constant dense<0x7FC00000> : tensor<f32>
  // expected-error @+1 {{within 0.0001}}
  check.expect_almost_eq_const %x, dense<1.0> : tensor<f32>
  return
}

// -----

func.func @f() {
  %x = stablehlo.constant dense<0x00000002> : tensor<f32>
  %y = stablehlo.constant dense<0x80000002> : tensor<f32>
  // expected-error @+1 {{within 3 units in the last place}}
  stablehlo.custom_call @check.expect_close(%x, %y) : (tensor<f32>, tensor<f32>) -> ()
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{@no_such_target}}
  stablehlo.custom_call @no_such_target() : () -> ()
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{nest more than 256 deep}}
  func.call @f() : () -> ()
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{memory budget}}
  %0 = stablehlo.iota dim = 0 : tensor<2x1000000000000000xf32>
  return
}

// -----

func.func @f() {
  %x = stablehlo.constant dense<1.0> : tensor<3xf32>
  %n = stablehlo.constant dense<2> : tensor<1xi32>
  %0 = stablehlo.add %n, %n : tensor<1xi32>
  // expected-error @+1 {{cannot reshape [3] to [4]}}
  %1 = stablehlo.dynamic_reshape %x, %0 : (tensor<3xf32>, tensor<1xi32>) -> tensor<?xf32>
  return
}

// -----

func.func private @listen() {
  %token = stablehlo.after_all : !stablehlo.token
  // expected-error @+1 {{waits for tensors that no process will send}}
  %0:2 = "stablehlo.recv"(%token) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>} : (!stablehlo.token) -> (tensor<f32>, !stablehlo.token)
  return
}
func.func @main() {
  "interpreter.run_parallel"() {programs = [[@listen], [@listen], [@listen]]} : () -> ()
  return
}
