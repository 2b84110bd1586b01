// flags: --split-input-file --tf-functional-to-executor-conversion --tf-executor-break-up-islands

// The assertions keep their order, and the fetch waits for them.
func.func @f(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  "tf.Assert"(%p, %x) : (tensor<i1>, tensor<f32>) -> ()
  %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  "tf.Assert"(%p, %y) : (tensor<i1>, tensor<f32>) -> ()
  return %y : tensor<f32>
}

// -----

func.func @g(%x: tensor<f32>) -> tensor<f32> {
  %result = tf_executor.graph {
    %z:2 = tf_executor.island {
      %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
      %z = "tf.Abs"(%y) : (tensor<f32>) -> tensor<f32>
      tf_executor.yield %z : tensor<f32>
    }
    tf_executor.fetch %z#0 : tensor<f32>
  }
  return %result : tensor<f32>
}
