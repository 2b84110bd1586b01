// flags: --split-input-file --verify-diagnostics

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs 'n' to be at least 2}}
  tf_device.replicate {n = 1 : i32} {}
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs 'n' to be an i32}}
  tf_device.replicate {n = 2} {}
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{expected 2 operands to replicate, found 1}}
  tf_device.replicate([%a] as %x: tensor<f32>) {n = 2 : i32} {}
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs 2 names of devices for 'A'}}
  tf_device.replicate {n = 2 : i32, devices = {A = ["a"]}} {}
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{has an operand of type tensor<i32>}}
  "tf_device.replicate"(%a, %i) ({ ^bb0(%x: tensor<f32>): tf_device.return }) {n = 2 : i32, operandSegmentSizes = array<i32: 2, 0>} : (tensor<f32>, tensor<i32>) -> ()
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs 2 results, but has 1}}
  %r = "tf_device.replicate"() ({ tf_device.return %a : tensor<f32> }) {n = 2 : i32, operandSegmentSizes = array<i32: 0, 0>} : () -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs at least one region}}
  "tf_device.parallel_execute"() : () -> ()
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{but its regions return}}
  %r = "tf_device.parallel_execute"() ({ tf_device.return %i : tensor<i32> }) : () -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs the attribute 'device'}}
  "tf_device.launch"() ({ tf_device.return }) : () -> ()
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{must end in tf_device.return}}
  "tf_device.cluster"() ({ "tf.Unknown"() : () -> () }) : () -> ()
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{refers to @missing}}
  "tf_device.cluster_func"() {func = @missing} : () -> ()
  return
}
