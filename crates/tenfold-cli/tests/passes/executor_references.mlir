// flags: --split-input-file --tf-references-to-resources --tf-executor-to-functional-conversion

// The identity shares the variable's memory, so the negation sees all the writes.
func.func @written(%x: tensor<2xf32>, %rows: tensor<2xi32>) -> tensor<2xf32> {
  %result = tf_executor.graph {
    %y:2 = tf_executor.island {
      %w = "tf.VariableV2"() {container = "", shape = #tf_type.shape<2>, shared_name = "w"} : () -> tensor<2x!tf_type.f32ref>
      %read = "tf.Identity"(%w) : (tensor<2x!tf_type.f32ref>) -> tensor<2xf32>
      %a = "tf.Assign"(%w, %x) : (tensor<2x!tf_type.f32ref>, tensor<2xf32>) -> tensor<2x!tf_type.f32ref>
      %b = "tf.AssignAdd"(%a, %read) : (tensor<2x!tf_type.f32ref>, tensor<2xf32>) -> tensor<2x!tf_type.f32ref>
      %c = "tf.AssignSub"(%b, %x) : (tensor<2x!tf_type.f32ref>, tensor<2xf32>) -> tensor<2x!tf_type.f32ref>
      %d = "tf.ScatterUpdate"(%c, %rows, %x) : (tensor<2x!tf_type.f32ref>, tensor<2xi32>, tensor<2xf32>) -> tensor<2x!tf_type.f32ref>
      %e = "tf.ScatterAdd"(%d, %rows, %x) : (tensor<2x!tf_type.f32ref>, tensor<2xi32>, tensor<2xf32>) -> tensor<2x!tf_type.f32ref>
      %f = "tf.ScatterSub"(%e, %rows, %x) : (tensor<2x!tf_type.f32ref>, tensor<2xi32>, tensor<2xf32>) -> tensor<2x!tf_type.f32ref>
      %neg = "tf.Neg"(%read) : (tensor<2xf32>) -> tensor<2xf32>
      tf_executor.yield %neg : tensor<2xf32>
    }
    tf_executor.fetch %y#0 : tensor<2xf32>
  }
  return %result : tensor<2xf32>
}

// -----

func.func @only_read() -> tensor<2xf32> {
  %result = tf_executor.graph {
    %w:2 = tf_executor.island wraps "tf.VariableV2"() {_value = dense<[1.0, 2.0]> : tensor<2xf32>, container = "", shape = #tf_type.shape<2>, shared_name = "w"} : () -> tensor<2x!tf_type.f32ref>
    %y:2 = tf_executor.island wraps "tf.Identity"(%w#0) : (tensor<2x!tf_type.f32ref>) -> tensor<2xf32>
    tf_executor.fetch %y#0 : tensor<2xf32>
  }
  return %result : tensor<2xf32>
}
