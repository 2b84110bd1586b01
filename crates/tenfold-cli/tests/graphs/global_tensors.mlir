// Only @e is exported, only @w is written, and @u is not used.
!h = tensor<!tf_type.resource<tensor<f32>>>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "v", type = tensor<f32>, value = dense<40.0> : tensor<f32>} : () -> ()
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "e", type = tensor<f32>, value = dense<2.0> : tensor<f32>, tf_saved_model.exported_names = ["e"]} : () -> ()
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "u", type = tensor<f32>, value = dense<3.0> : tensor<f32>} : () -> ()
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "w", type = tensor<f32>, value = dense<100.0> : tensor<f32>} : () -> ()
  func.func @f(%x: tensor<f32> {tf_saved_model.index_path = ["x"]},
               %v: !h {tf_saved_model.bound_input = @v}, %e: !h {tf_saved_model.bound_input = @e},
               %u: !h {tf_saved_model.bound_input = @u}, %w: !h {tf_saved_model.bound_input = @w})
      -> (tensor<f32> {tf_saved_model.index_path = ["y"]})
      attributes {tf_saved_model.exported_names = ["f"]} {
    "tf.StatefulPartitionedCall"(%w, %x) {f = @add, config = "", config_proto = "", executor_type = ""} : (!h, tensor<f32>) -> ()
    %a = "tf.ReadVariableOp"(%v) : (!h) -> tensor<f32>
    %b = "tf.ReadVariableOp"(%e) : (!h) -> tensor<f32>
    %c = "tf.ReadVariableOp"(%w) : (!h) -> tensor<f32>
    %y = "tf.AddN"(%a, %b, %c) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
    return %y : tensor<f32>
  }
  func.func private @add(%h: !h, %x: tensor<f32>) {
    "tf.AssignAddVariableOp"(%h, %x) : (!h, tensor<f32>) -> ()
    return
  }
}
