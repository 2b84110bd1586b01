// An LSTM of one cell, as Keras spells it.
!steps = tensor<?x?x1xf32>
!state = tensor<?x1xf32>
!gates = tensor<?x4xf32>
!int = tensor<i32>
!list = tensor<!tf_type.variant>

func.func @main(%x: !steps) -> !steps {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %none = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %each = "tf.Const"() {value = dense<[-1, 1]> : tensor<2xi32>} : () -> tensor<2xi32>
  %sizes = "tf.Shape"(%x) : (!steps) -> tensor<3xi32>
  %count = "tf.GatherV2"(%sizes, %zero, %zero) : (tensor<3xi32>, !int, !int) -> !int
  %batch = "tf.GatherV2"(%sizes, %one, %zero) : (tensor<3xi32>, !int, !int) -> !int
  %rows = "tf.Pack"(%batch, %one) : (!int, !int) -> tensor<2xi32>
  %first = "tf.Fill"(%rows, %none) : (tensor<2xi32>, tensor<f32>) -> !state
  %list = "tf.TensorListReserve"(%each, %count) {element_dtype = f32} : (tensor<2xi32>, !int) -> !list
  %r:6 = "tf.While"(%zero, %count, %x, %first, %first, %list) {cond = @test, body = @step, is_stateless = true}
      : (!int, !int, !steps, !state, !state, !list) -> (!int, !int, !steps, !state, !state, !list)
  %y = "tf.TensorListStack"(%r#5, %each) : (!list, tensor<2xi32>) -> !steps
  return %y : !steps
}

func.func private @test(%t: !int, %count: !int, %x: !steps, %h: !state, %c: !state, %list: !list) -> tensor<i1> {
  %more = "tf.Less"(%t, %count) : (!int, !int) -> tensor<i1>
  return %more : tensor<i1>
}

func.func private @step(%t: !int, %count: !int, %x: !steps, %h: !state, %c: !state, %list: !list)
    -> (!int, !int, !steps, !state, !state, !list) {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %w = "tf.Const"() {value = dense<[[0.5, -1.0, 2.0, 1.5]]> : tensor<1x4xf32>} : () -> tensor<1x4xf32>
  %u = "tf.Const"() {value = dense<[[-0.7, 0.3, 0.9, -2.0]]> : tensor<1x4xf32>} : () -> tensor<1x4xf32>
  %b = "tf.Const"() {value = dense<[0.1, 1.0, -0.2, 0.4]> : tensor<4xf32>} : () -> tensor<4xf32>
  %row = "tf.GatherV2"(%x, %t, %zero) : (!steps, !int, !int) -> !state
  %0 = "tf.MatMul"(%row, %w) : (!state, tensor<1x4xf32>) -> !gates
  %1 = "tf.MatMul"(%h, %u) : (!state, tensor<1x4xf32>) -> !gates
  %2 = "tf.AddV2"(%0, %1) : (!gates, !gates) -> !gates
  %3 = "tf.BiasAdd"(%2, %b) : (!gates, tensor<4xf32>) -> !gates
  %z:4 = "tf.Split"(%one, %3) : (!int, !gates) -> (!state, !state, !state, !state)
  %input = "tf.Sigmoid"(%z#0) : (!state) -> !state
  %forget = "tf.Sigmoid"(%z#1) : (!state) -> !state
  %new = "tf.Tanh"(%z#2) : (!state) -> !state
  %output = "tf.Sigmoid"(%z#3) : (!state) -> !state
  %kept = "tf.Mul"(%forget, %c) : (!state, !state) -> !state
  %added = "tf.Mul"(%input, %new) : (!state, !state) -> !state
  %cell = "tf.AddV2"(%kept, %added) : (!state, !state) -> !state
  %squashed = "tf.Tanh"(%cell) : (!state) -> !state
  %y = "tf.Mul"(%output, %squashed) : (!state, !state) -> !state
  %longer = "tf.TensorListSetItem"(%list, %t, %y) : (!list, !int, !state) -> !list
  %next = "tf.AddV2"(%t, %one) : (!int, !int) -> !int
  return %next, %count, %x, %y, %cell, %longer : !int, !int, !steps, !state, !state, !list
}
