// flags: --tf-saved-model-bind-inputs
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {sym_name = "total", type = tensor<i32>, value = dense<40> : tensor<i32>, is_mutable} : () -> ()
  func.func @f(%x: tensor<i32> {tf_saved_model.index_path = ["x"]}, %v: tensor<!tf_type.resource<tensor<i32>>> {tf_saved_model.bound_input = @total}) -> (tensor<i32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["serving_default"]} {
    %r = tf_executor.graph {
      %added = tf_executor.island wraps "tf.AssignAddVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<i32>>>, tensor<i32>) -> ()
      %y, %read = tf_executor.island(%added) wraps "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<i32>>>) -> tensor<i32>
      tf_executor.fetch %y : tensor<i32>
    }
    return %r : tensor<i32>
  }
}
